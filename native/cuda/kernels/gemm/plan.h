#pragma once

#include <string>

#include "core/host.h"
#include "cuda/device_traits.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

enum class Engine {
  Simt,   // Float32 multiply-adds.
  Mma,    // Tensor cores, fed by cp.async, or by plain loads on sm_75.
  Wgmma,  // Hopper's tensor cores, fed by TMA.
};

constexpr int kTileRows = 128;  // Of every engine.

struct TileKind {
  Engine engine;
  int columns;
  int clusterSize = 1;      // Blocks, one above the other, that share their loads of b.
  bool takesTurns = false;  // Each wgmma consumer has whole tiles, and stores one while the other multiplies.
};

// A worker is a block, or a cluster of them.
struct GemmPlan {
  TileKind tile;
  StepSplits splits;               // Their partial sums are added afterwards, in order.
  int64_t tilesDown, tilesAcross;  // A cluster's tiles count as one.
  int64_t blocks;
  int soloWorkers;  // With a tail: the first workers, which take one even split each. The others share the tails.

  bool isSplit() const { return splits.count() > 1; }
  // Such as "wgmma.128x128.turns.cluster.split.tail".
  std::string name() const;
};

// The dtype in which a card multiplies: sm_75 has no tensor cores for bfloat16, and widens it first.
DType arithmeticType(DType dtype, const DeviceTraits& device);

// The cheapest plan by a model of the card. It reads no memory and no address, only the problem's shape.
GemmPlan planGemm(const Gemm& problem, DeviceTraits device, const PlanRequest& request);

}  // namespace halfcore::cuda
