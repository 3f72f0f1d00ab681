#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cuda/device_traits.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

enum class Engine {
  Simt,   // Float32 multiply-adds.
  Mma,    // Tensor cores, fed by cp.async, or by plain loads on sm_75.
  Wgmma,  // Hopper's tensor cores, fed by TMA.
};

constexpr int kTileRows = 128;  // Of every engine.
// The tensor-core kernels of this width can add a tile's splits themselves. Wider ones are for larger problems.
constexpr int kFixupColumns = 64;

struct TileKind {
  Engine engine;
  int columns;
  int clusterSize = 1;      // Blocks, one above the other, that share their loads of b.
  bool isPingPong = false;  // Each wgmma consumer has whole tiles, and stores one while the other multiplies.

  bool operator==(const TileKind&) const = default;
};

// A worker is a block, or a cluster of them.
struct GemmPlan {
  TileKind tile;
  StepSplits splits;               // Their partial sums are added afterwards, in order.
  int64_t tilesDown, tilesAcross;  // A cluster's tiles count as one.
  int64_t blocks;
  // With stream-K, the first workers take one even split each, and the spare ones share the tails of all the sums.
  int evenSplitWorkers;

  bool operator==(const GemmPlan&) const = default;
  bool isSplit() const { return splits.count() > 1; }
  // Such as "wgmma.128x128.pingpong.cluster.split.streamk".
  std::string name() const;
  // Tells a problem's plans apart: the name and, if k is split, the number of even splits, as in "mma.128x64.split/9".
  std::string label() const;
};

bool isPlanName(const std::string& name);

// The dtype in which a card multiplies: sm_75 has no tensor cores for bfloat16, and widens it first.
DType arithmeticType(DType dtype, const DeviceTraits& device);

// A problem's plans, ranked by a model of the card. It reads no memory and no address, only the problem's shape.
class GemmPlanner {
 public:
  // How many blocks of a tile's kernel the whole card runs at once.
  using Residency = std::function<int(const TileKind&)>;

  GemmPlanner(const Gemm& problem, const DeviceTraits& device, int multiprocessors, Residency residency)
      : problem_(problem), device_(device), multiprocessors_(multiprocessors), residency_(std::move(residency)) {}

  GemmPlan cheapest() const;
  // By engine, and then cheapest first, so the first is `cheapest`.
  std::vector<GemmPlan> all() const;
  // The cheapest of that name. If there is none, the error lists the names.
  GemmPlan named(const std::string& name) const;
  std::optional<GemmPlan> labelled(const std::string& label) const;
  bool canUse(Engine engine) const;
  bool isSkipped(const std::string& name) const;

 private:
  struct CostedPlan {
    GemmPlan plan;
    double cycles;
  };

  // Those that can take the problem, fastest first.
  std::vector<Engine> engines() const;
  std::vector<CostedPlan> plansOf(Engine engine) const;

  const Gemm& problem_;
  const DeviceTraits& device_;
  int multiprocessors_;
  Residency residency_;
};

}  // namespace halfcore::cuda
