#pragma once

#include <string>

#include "cuda/device_traits.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

enum class Engine {
  Simt,   // Float32 multiply-adds.
  Mma,    // Tensor cores, fed by cp.async, or by plain loads on sm_75.
  Wgmma,  // Hopper's tensor cores, fed by TMA.
};

constexpr int kTileRows = 128;  // Of every engine.

struct GemmPlan {
  Engine engine;
  int tileColumns;
  int clusterSize;  // Blocks, one above the other, that share their loads of b.
  int splits;       // Of k. Their partial sums are added afterwards, in order.
  int steps, stepsPerSplit;
  int64_t tilesDown, tilesAcross;  // A cluster's tiles count as one.
  int64_t blocks;

  // Such as "wgmma.128x256.cluster.split".
  std::string name() const;
};

// The dtype in which a card multiplies: sm_75 has no tensor cores for bfloat16, and widens it first.
DType arithmeticType(DType dtype, const DeviceTraits& device);

// The cheapest plan by a model of the card. It reads no memory and no address, only the problem's shape.
GemmPlan planGemm(const Gemm& problem, const DeviceTraits& device);

}  // namespace halfcore::cuda
