#pragma once

#include "cuda/kernels/gemm/epilogue.cuh"
#include "cuda/kernels/hopper/hopper_gemm.h"
#include "cuda/ptx/barrier.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace halfcore::cuda {

// What the Hopper kernel's producers and consumers share: the ring of stages, and the order of the block's tiles.

constexpr int kPatchesInTile = kTileRows / kPatchSize;
constexpr int kProducers = kPatchesInTile + 1;  // One for each patch of a, and one for b.
constexpr int kConsumers = 2;
constexpr int kWarpsPerGroup = ptx::kWarpgroupThreads / kWarpSize;

// One build of the kernel.
template <DType kType, int kTileColumns, bool kIsPingPong, bool kAlongKOfA, bool kAlongKOfB>
struct HopperForm {
  static constexpr DType kDType = kType;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kSlabs = kColumns / kSlabColumns;
  static constexpr bool kPingPong = kIsPingPong;
  static constexpr bool kAAlongK = kAlongKOfA;
  static constexpr bool kBAlongK = kAlongKOfB;
  static constexpr int kConsumersOfTile = kPingPong ? 1 : kConsumers;
};

constexpr int kBoxLineBytes = kPatchSize * 2;
struct alignas(1024) TmaBox {  // The swizzle repeats every 1024 bytes.
  char bytes[kPatchSize * kBoxLineBytes];
};

template <class Form>
struct HopperShared {
  struct Stage {
    TmaBox a[kPatchesInTile], b[Form::kSlabs];
  };
  static constexpr int kStages = 192 * 1024 / sizeof(Stage);

  Stage stages[kStages];
  TmaBox staging[kConsumers][2];
  uint64_t full[kStages], empty[kStages];  // Barriers: a stage is loaded; it has been read.
  uint64_t turnOf[kConsumers];             // Barriers that order a ping-pong's main loops.
  bool addsSplits[kConsumers];             // The verdicts of a fix-up.

  HC_DEVICE void initBarriers(int clusterSize) {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < kStages; ++stage) {
        ptx::initBarrier(&full[stage], kProducers);
        ptx::initBarrier(&empty[stage], Form::kConsumersOfTile * kWarpsPerGroup * clusterSize);
      }
      if constexpr (Form::kPingPong) {
        for (uint64_t& turn : turnOf) ptx::initBarrier(&turn, kWarpsPerGroup);
      }
      ptx::publishBarriers();
    }
    __syncthreads();
    if (clusterSize > 1) ptx::awaitClusterBarriers();
  }
};

// A place in the ring, and the parity of the lap.
template <int kStages>
struct RingCursor {
  int stage = 0, parity = 0;

  HC_DEVICE void advance() {
    if (++stage < kStages) return;
    stage = 0;
    parity ^= 1;
  }

  HC_DEVICE void skip(int steps) {
    const unsigned place = stage + steps;
    stage = place % kStages;
    parity ^= place / kStages % 2;
  }
};

// The tiles of this block. Both blocks of a cluster have the same ones, and the one of rank 1 takes their lower half.
class BlockTiles {
 public:
  HC_DEVICE explicit BlockTiles(const HopperGemm& gemm) : gemm_(gemm) {}

  HC_DEVICE int rank() const { return blockIdx.x & clusterShift(); }

  template <class Visit>
  HC_DEVICE void forEach(Visit visit) const {
    const uint32_t count = gemm_.problem.tiles.count();
    const int worker = blockIdx.x >> clusterShift();
    const uint32_t stride =
        worker < gemm_.evenSplitWorkers ? count : (gridDim.x >> clusterShift()) - gemm_.evenSplitWorkers;
#pragma unroll 1
    for (uint32_t index = worker; index < count; index += stride) visit(gemm_.problem.tiles[index]);
  }

  // May lie past the last patch. It is then multiplied like any other, to keep the ring turning, and dropped.
  HC_DEVICE int patchOf(const TileOrder::Tile& tile, int inTile) const {
    return (tile.row * gemm_.clusterSize + rank()) * kPatchesInTile + inTile;
  }

 private:
  HC_DEVICE int clusterShift() const { return gemm_.clusterSize - 1; }  // A cluster has one block or two.

  const HopperGemm& gemm_;
};

}  // namespace halfcore::cuda
