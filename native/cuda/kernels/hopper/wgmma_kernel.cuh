#pragma once

#include "cuda/kernels/gemm/epilogue.cuh"
#include "cuda/kernels/hopper/hopper_gemm.h"
#include "cuda/ptx/barrier.cuh"
#include "cuda/ptx/tma.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace halfcore::cuda {

// A block stays on its multiprocessor and takes one tile after another. Its first warpgroup holds the producers: three
// threads, in warps of their own, that keep a ring of stages filled by TMA. The other two warpgroups, the consumers,
// each multiply one patch of 64 rows and store it, while the producers are already loading the next tile.

constexpr int kConsumers = kTileRows / kPatchSize;
constexpr int kProducers = kConsumers + 1;  // One for each consumer's a, and one for b.
constexpr int kHopperThreads = (1 + kConsumers) * ptx::kWarpgroupThreads;
constexpr int kWarpsPerGroup = ptx::kWarpgroupThreads / kWarpSize;
constexpr int kProducerRegisters = 56;
constexpr int kConsumerRegisters = 224;
static_assert(kProducerRegisters + kConsumers * kConsumerRegisters <= 504, "setmaxnreg would wait for ever");

constexpr int kBoxLineBytes = kPatchSize * 2;
struct alignas(1024) Box {  // The swizzle repeats every 1024 bytes.
  char bytes[kPatchSize * kBoxLineBytes];
};

template <int kColumns>
struct HopperShared {
  static constexpr int kSlabs = kColumns / kSlabColumns;
  struct Stage {
    Box a[kConsumers], b[kSlabs];
  };
  static constexpr int kStages = 192 * 1024 / sizeof(Stage);

  Stage stages[kStages];
  Box staging[kConsumers][2];
  uint64_t filled[kStages], emptied[kStages];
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
};

template <DType kDType, int kColumns, bool kAAlongK, bool kBAlongK>
class HopperBlock {
 public:
  using Shared = HopperShared<kColumns>;

  HC_DEVICE HopperBlock(const HopperGemm& gemm, Shared& shared)
      : gemm_(gemm), problem_(gemm.problem), shared_(shared), rank_(blockIdx.x & (gemm.clusterSize - 1)) {}

  HC_DEVICE void initBarriers() const {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < Shared::kStages; ++stage) {
        ptx::initBarrier(&shared_.filled[stage], kProducers);
        ptx::initBarrier(&shared_.emptied[stage], kConsumers * kWarpsPerGroup * gemm_.clusterSize);
      }
      ptx::publishBarriers();
    }
    __syncthreads();
    if (gemm_.clusterSize > 1) ptx::awaitClusterBarriers();
  }

  HC_DEVICE void produce(int producer) {
    const bool loadsB = producer == kConsumers;
    forEachTile([&](const TileOrder::Tile& tile) {
      const Point rows = gemm_.patches.rows.originOf(patchOf(tile, producer));
      const int first = tile.split * problem_.stepsPerSplit;
      const int end = first + problem_.stepsOf(tile.split);
#pragma unroll 1
      for (int step = first; step < end; ++step, cursor_.advance()) {
        const Point depth = gemm_.patches.depth.originOf(step);
        ptx::waitForPhase(&shared_.emptied[cursor_.stage], cursor_.parity ^ 1);
        ptx::arriveExpectingBytes(&shared_.filled[cursor_.stage], (loadsB ? Shared::kSlabs : 1) * sizeof(Box));
        if (loadsB) {
          loadB(tile, depth);
        } else {
          loadA(tile, producer, kAAlongK ? rows : depth, kAAlongK ? depth : rows);
        }
      }
    });
    // The block must stay until the other one's consumers have made their last arrivals on its barriers.
    if (gemm_.clusterSize == 1) return;
#pragma unroll 1
    for (int stage = 0; stage < Shared::kStages; ++stage, cursor_.advance()) {
      ptx::waitForPhase(&shared_.emptied[cursor_.stage], cursor_.parity ^ 1);
    }
  }

  HC_DEVICE void consume(int consumer) {
    float sums[kColumns / 2] = {};
    forEachTile([&](const TileOrder::Tile& tile) {
      accumulate(consumer, problem_.stepsOf(tile.split), sums);
      if (patchOf(tile, consumer) < gemm_.patches.rows.count) finish(tile, consumer, sums);
    });
    if (leadsWarpgroup()) ptx::waitForStoreSources();
  }

 private:
  HC_DEVICE static bool leadsWarpgroup() { return threadIdx.x % ptx::kWarpgroupThreads == 0; }

  template <class Visit>
  HC_DEVICE void forEachTile(Visit visit) const {
    const int clusterShift = gemm_.clusterSize - 1;  // A cluster has one block or two.
#pragma unroll 1
    for (int index = blockIdx.x >> clusterShift; index < problem_.tiles.count(); index += gridDim.x >> clusterShift) {
      visit(problem_.tiles[index]);
    }
  }

  // May lie past the last patch. It is then multiplied like any other, to keep the ring turning, and dropped.
  HC_DEVICE int patchOf(const TileOrder::Tile& tile, int consumer) const {
    return (tile.row * gemm_.clusterSize + rank_) * kConsumers + consumer;
  }

  HC_DEVICE void loadA(const TileOrder::Tile& tile, int consumer, const Point& pixel, const Point& element) const {
    const Windows& windows = gemm_.patches.windows;
    const auto [tapY, tapX] = problem_.tapsAcross.divide(element.y);
    const int y = windows.height.start + tapY * windows.height.dilation;
    const int x = windows.width.start + tapX * windows.width.dilation;
    // A stride of 1 or 2, less one, is both the mask that gives the phase and the shift that divides by it.
    const int oddY = windows.height.stride - 1;
    const int oddX = windows.width.stride - 1;
    const int image = pixel.image + (problem_.a.batchStride != 0 ? tile.batch : 0);
    ptx::loadBox(&shared_.stages[cursor_.stage].a[consumer], gemm_.a[y & oddY][x & oddX],
                 {element.x, pixel.x + (x >> oddX), pixel.y + (y >> oddY), image}, &shared_.filled[cursor_.stage]);
  }

  // In a cluster, each block loads every other box of b for both.
  HC_DEVICE void loadB(const TileOrder::Tile& tile, const Point& depth) const {
    const int image = depth.image + (problem_.b.batchStride != 0 ? tile.batch : 0);
#pragma unroll
    for (int slab = 0; slab < Shared::kSlabs; ++slab) {
      const int column = tile.column * kColumns + slab * kSlabColumns;
      const int4 at = kBAlongK ? int4{depth.x, depth.y, column, image} : int4{column, depth.x, depth.y, image};
      Box* target = &shared_.stages[cursor_.stage].b[slab];
      if (Shared::kSlabs == 1 || gemm_.clusterSize == 1) {
        ptx::loadBox(target, gemm_.b, at, &shared_.filled[cursor_.stage]);
      } else if (slab % 2 == rank_) {
        ptx::multicastBox(target, gemm_.b, at, &shared_.filled[cursor_.stage], 0b11);
      }
    }
  }

  // Each warp tells the producers of every block that writes to the stage.
  HC_DEVICE void release(int stage) const {
    if (laneIndex() < gemm_.clusterSize) ptx::arriveInBlock(&shared_.emptied[stage], laneIndex());
  }

  // One step's wgmmas stay in flight while the next step's are issued, so a stage is released one step late.
  HC_DEVICE void accumulate(int consumer, int steps, float (&sums)[kColumns / 2]) {
    constexpr int kDepth = 16;
    constexpr int kAdvanceAlong = kDepth * 2 / 16;
    constexpr int kAdvanceAcross = kDepth * kBoxLineBytes / 16;
    int previous = 0;
    ptx::pinRegisters(sums);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, cursor_.advance()) {
      const auto& stage = shared_.stages[cursor_.stage];
      const uint64_t a = ptx::describeOperand(&stage.a[consumer], kAAlongK ? kVectorBytes : sizeof(Box));
      const uint64_t b = ptx::describeOperand(stage.b, kBAlongK ? kVectorBytes : sizeof(Box));
      ptx::waitForPhase(&shared_.filled[cursor_.stage], cursor_.parity);
      ptx::beginWarpgroupBatch();
#pragma unroll
      for (int part = 0; part < kPatchSize / kDepth; ++part) {
        ptx::warpgroupMultiply<kDType, !kAAlongK, !kBAlongK>(
            sums, a + part * (kAAlongK ? kAdvanceAlong : kAdvanceAcross),
            b + part * (kBAlongK ? kAdvanceAlong : kAdvanceAcross), step > 0 || part > 0);
      }
      ptx::commitWarpgroupBatch();
      ptx::waitForWarpgroupBatches<1>();
      if (step > 0) release(previous);
      previous = cursor_.stage;
    }
    ptx::waitForWarpgroupBatches<0>();
    ptx::pinRegisters(sums);
    release(previous);
  }

  HC_DEVICE void finish(const TileOrder::Tile& tile, int consumer, const float (&sums)[kColumns / 2]) {
    const int patch = patchOf(tile, consumer);
    const Point origin = gemm_.patches.rows.originOf(patch);
    const int warp = threadIdx.x / kWarpSize % kWarpsPerGroup;
    const int top = warp * kFragmentRows;
    const auto rowOf = [&](int row) { return gemm_.patches.rows.positionOf(origin, row); };
    const uint64_t existing = __ballot_sync(kWholeWarp, rowOf(laneIndex()) >= 0) |
                              uint64_t{__ballot_sync(kWholeWarp, rowOf(kWarpSize + laneIndex()) >= 0)} << 32;
    const bool storesHalves = problem_.out.array.dtype != DType::Float32;
    const bool onlyRounds =
        storesHalves && problem_.bias.data == nullptr && problem_.activation.kind == Activation::Kind::None;

#pragma unroll 1
    for (int index = 0; index < Shared::kSlabs; ++index) {
      const ColumnSpan span{problem_.offsetOf(tile), tile.batch, tile.column * kColumns + index * kSlabColumns};
      if (span.first >= problem_.n) break;
      Box& box = shared_.staging[consumer][stagingTurn_ ^= 1];
      const Slab<kDType, kPatchSize> slab(box.bytes);
      if (onlyRounds) {
        // With a copy of the code for each slab, the sums need not be moved first.
#pragma unroll
        for (int which = 0; which < Shared::kSlabs; ++which) {
          if (which == index) slab.stage(top, fragmentOf(sums, which));
        }
      } else {
        Fragment fragment = fragmentOf(sums, index);
        applyBiasAndActivation(problem_, span, fragment);
        if (!storesHalves) {
          storeFloats(problem_, span, fragment, [&](int row) { return rowOf(top + row); });
          continue;
        }
        slab.stage(top, fragment);
      }

      // The two boxes take turns. One barrier says both that this box is written and that the other is free again.
      ptx::fenceAsyncProxy();
      if (leadsWarpgroup()) ptx::waitForStoreSources();
      ptx::syncThreadsAt<ptx::kWarpgroupThreads>(1 + consumer);
      if (!gemm_.storesByTma) {
        slab.copyOut(problem_, span, top, rowOf);
      } else if (leadsWarpgroup()) {
        ptx::storeBox(gemm_.out, {span.first, origin.x, origin.y, origin.image + tile.batch}, &box);
      }
      if (problem_.moments.data != nullptr) {
        slab.measure(problem_, span, warp, patch, __popcll(existing),
                     [&](int row) { return (existing >> row & 1) != 0; });
      }
    }
    __syncwarp();
  }

  const HopperGemm& gemm_;
  const TiledGemm& problem_;
  Shared& shared_;
  int rank_;
  RingCursor<Shared::kStages> cursor_;
  int stagingTurn_ = 0;
};

template <DType kDType, int kColumns, bool kAAlongK, bool kBAlongK>
__global__ void __launch_bounds__(kHopperThreads, 1) gemmWgmma(const __grid_constant__ HopperGemm gemm) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char hopperMemory[];
  if (ptx::sharedAddress(hopperMemory) % alignof(Box) != 0) __trap();
  HopperBlock<kDType, kColumns, kAAlongK, kBAlongK> block(gemm,
                                                          *reinterpret_cast<HopperShared<kColumns>*>(hopperMemory));
  block.initBarriers();

  // The shuffle shows the compiler that the number is the same across a warp.
  const int warpgroup = __shfl_sync(kWholeWarp, threadIdx.x / ptx::kWarpgroupThreads, 0);
  if (warpgroup == 0) {
    ptx::lowerRegisterLimit<kProducerRegisters>();
    const int warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarpSize, 0);
    if (warp < kProducers && laneIndex() == 0) block.produce(warp);
  } else {
    ptx::raiseRegisterLimit<kConsumerRegisters>();
    block.consume(warpgroup - 1);
  }
#else
  __trap();
#endif
}

template <DType kDType, int kColumns>
void launchWgmmaTile(Context& context, const HopperGemm& gemm, const GemmPlan& plan) {
  static_assert(sizeof(HopperShared<kColumns>) <= 227 * 1024);
  const bool a = gemm.problem.a.alongK;
  const auto kernel = gemm.problem.b.alongK
                          ? (a ? gemmWgmma<kDType, kColumns, true, true> : gemmWgmma<kDType, kColumns, false, true>)
                          : (a ? gemmWgmma<kDType, kColumns, true, false> : gemmWgmma<kDType, kColumns, false, false>);
  context.launch(kernel, {plan.blocks, kHopperThreads, sizeof(HopperShared<kColumns>), plan.clusterSize}, gemm);
}

template <DType kDType>
void launchWgmmaKernel(Context& context, const HopperGemm& gemm, const GemmPlan& plan) {
  if (plan.tileColumns == 256) return launchWgmmaTile<kDType, 256>(context, gemm, plan);
  if (plan.tileColumns == 128) return launchWgmmaTile<kDType, 128>(context, gemm, plan);
  launchWgmmaTile<kDType, 64>(context, gemm, plan);
}

}  // namespace halfcore::cuda
