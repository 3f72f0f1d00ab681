#pragma once

#include "cuda/kernels/gemm/split_fixup.cuh"
#include "cuda/kernels/hopper/ring.cuh"
#include "cuda/ptx/tma.cuh"

namespace halfcore::cuda {

// One warpgroup, which multiplies and stores. It has one patch of every tile or, in a ping-pong, the whole of
// every other tile. The tensor cores then work for one while the other stores.
template <class Form>
class HopperConsumer {
  using Shared = HopperShared<Form>;
  static constexpr int kOwnPatches = kPatchesInTile / Form::kConsumersOfTile;
  static constexpr int kSumsOfPatch = Form::kColumns / 2;
  using Sums = float[kOwnPatches * kSumsOfPatch];
  static_assert(kPatchesInTile == kConsumers && kOwnPatches * kSumsOfPatch <= 128, "the sums must fit the registers");

 public:
  HC_DEVICE HopperConsumer(const HopperGemm& gemm, Shared& shared, int number)
      : gemm_(gemm), problem_(gemm.problem), shared_(shared), tiles_(gemm), number_(number) {}

  HC_DEVICE void run() {
    Sums sums = {};
    tiles_.forEach([&](const TileOrder::Tile& tile) {
      const int steps = problem_.splits.stepsOf(tile.split);
      const uint32_t ordinal = tilesSeen_++;
      if (Form::kPingPong && ordinal % kConsumers != number_) return cursor_.skip(steps);
      if (hasEpilogue()) prefetch(tile);
      if constexpr (Form::kPingPong) awaitTurn(ordinal);
      accumulate(steps, sums);
      if (!holdsWholeSums(tile, sums)) return;
#pragma unroll 1
      for (int own = 0; own < kOwnPatches; ++own) {
        const int patch = tiles_.patchOf(tile, firstPatch() + own);
        if (patch < gemm_.patches.rows.count) finish(tile, patch, sums, own * Form::kSlabs);
      }
    });
    if (leadsWarpgroup()) ptx::waitForStoreSources();
  }

 private:
  HC_DEVICE static bool leadsWarpgroup() { return threadIdx.x % ptx::kWarpgroupThreads == 0; }
  HC_DEVICE int firstPatch() const { return Form::kPingPong ? 0 : number_; }
  HC_DEVICE bool hasEpilogue() const { return kCanFinish<Form> && problem_.hasEpilogue; }
  HC_DEVICE void synchronise() const { ptx::syncThreadsAt<ptx::kWarpgroupThreads>(1 + number_); }

  // Without the wait, this consumer could reach a stage a whole lap early, where the parity of the lap before last
  // looks like its own.
  HC_DEVICE void awaitTurn(uint32_t ordinal) const {
    if (ordinal > 0) ptx::waitForPhase(&shared_.turnOf[number_], (ordinal - 1) / kConsumers % 2);
  }

  HC_DEVICE void passTurn() const {
    if (laneIndex() == 0) ptx::arrive(&shared_.turnOf[1 - number_]);
  }

  // Each warp tells the producers of every block that writes to the stage.
  HC_DEVICE void release(int stage) const {
    if (laneIndex() < gemm_.clusterSize) ptx::arriveInBlock(&shared_.empty[stage], laneIndex());
  }

  // One step's wgmmas stay in flight while the next step's are issued, so a stage is released one step late.
  HC_DEVICE void accumulate(int steps, Sums& sums) {
    constexpr int kDepth = 16;
    constexpr int kAdvanceAlong = kDepth * 2 / 16;
    constexpr int kAdvanceAcross = kDepth * kBoxLineBytes / 16;
    constexpr int kAdvanceOfA = Form::kAAlongK ? kAdvanceAlong : kAdvanceAcross;
    constexpr int kAdvanceOfB = Form::kBAlongK ? kAdvanceAlong : kAdvanceAcross;
    constexpr int kToNextPatch = sizeof(TmaBox) / 16;
    int previous = 0;
    ptx::pinRegisters(sums);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, cursor_.advance()) {
      const auto& stage = shared_.stages[cursor_.stage];
      const uint64_t a = ptx::describeOperand(&stage.a[firstPatch()], Form::kAAlongK ? kVectorBytes : sizeof(TmaBox));
      const uint64_t b = ptx::describeOperand(stage.b, Form::kBAlongK ? kVectorBytes : sizeof(TmaBox));
      ptx::waitForPhase(&shared_.full[cursor_.stage], cursor_.parity);
      ptx::beginWarpgroupBatch();
#pragma unroll
      for (int part = 0; part < kPatchSize / kDepth; ++part) {
#pragma unroll
        for (int own = 0; own < kOwnPatches; ++own) {
          ptx::warpgroupMultiply<Form::kDType, Form::kColumns, !Form::kAAlongK, !Form::kBAlongK>(
              sums + own * kSumsOfPatch, a + own * kToNextPatch + part * kAdvanceOfA, b + part * kAdvanceOfB,
              step > 0 || part > 0);
        }
      }
      ptx::commitWarpgroupBatch();
      ptx::waitForWarpgroupBatches<1>();
      if (step > 0) release(previous);
      previous = cursor_.stage;
    }
    if constexpr (Form::kPingPong) passTurn();
    ptx::waitForWarpgroupBatches<0>();
    ptx::pinRegisters(sums);
    release(previous);
  }

  HC_DEVICE void prefetch(const TileOrder::Tile& tile) const {
    constexpr int kThreadsOfRow = ptx::kWarpgroupThreads / (kOwnPatches * kPatchSize);
    const int thread = threadIdx.x % ptx::kWarpgroupThreads;
    const int ownRow = thread / kThreadsOfRow;
    const PatchGrid& rows = gemm_.patches.rows;
    const int patch = tiles_.patchOf(tile, firstPatch() + ownRow / kPatchSize);
    const int row = rows.positionOf(rows.originOf(patch), ownRow % kPatchSize);
    if (row >= 0)
      prefetchOperands<Form::kColumns>(problem_, tile, row, thread % kThreadsOfRow * kSlabColumns,
                                       kThreadsOfRow * kSlabColumns);
    __syncwarp();
  }

  // False if another split of the tile will finish it.
  HC_DEVICE bool holdsWholeSums(const TileOrder::Tile& tile, Sums& sums) const {
    if constexpr (kCanFinish<Form> && Form::kColumns == kFixupColumns) {
      static_assert(ptx::kWarpgroupThreads == kFixupThreads);
      if (problem_.fixup.partials == nullptr) return true;
      return tiles_.patchOf(tile, firstPatch()) < gemm_.patches.rows.count &&
             addSplitsIfLast(
                 problem_, tile, firstPatch(), Form::kConsumersOfTile, sums, shared_.addsSplits[number_],
                 [&] { synchronise(); });
    } else {
      return true;
    }
  }

  HC_DEVICE void finish(const TileOrder::Tile& tile, int patch, const Sums& sums, int firstFragment) {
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
    for (int index = 0; index < Form::kSlabs; ++index) {
      const ColumnSpan span{problem_.offsetOf(tile), tile.batch, tile.column * Form::kColumns + index * kSlabColumns};
      if (span.first >= problem_.n) break;
      TmaBox& box = shared_.staging[number_][stagingTurn_ ^= 1];
      const Slab<Form::kDType, kPatchSize> slab(box.bytes);
      if (onlyRounds) {
        // With a copy of the code for each fragment, the sums need not be moved first.
#pragma unroll
        for (int which = 0; which < kOwnPatches * Form::kSlabs; ++which) {
          if (which == firstFragment + index) slab.stage(top, fragmentOf(sums, which));
        }
      } else {
        Fragment fragment = fragmentOf(sums, firstFragment + index);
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
      synchronise();
      if (hasEpilogue()) {
        slab.copyOutThroughEpilogue(problem_, span, top, kFragmentRows, rowOf);
      } else if (!gemm_.storesByTma) {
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
  BlockTiles tiles_;
  int number_;
  RingCursor<Shared::kStages> cursor_;
  uint32_t tilesSeen_ = 0;
  int stagingTurn_ = 0;
};

}  // namespace halfcore::cuda
