#pragma once

#include "cuda/kernels/gemm/loaders.cuh"
#include "cuda/kernels/gemm/plan.h"
#include "cuda/ptx/async_copy.cuh"

namespace halfcore::cuda {

// Moves one operand's tiles to shared memory. `start` begins a tile, and `land` ends the one before.
#if __CUDA_ARCH__ >= 800

template <class Loader>
class TileCopier {
 public:
  HC_DEVICE explicit TileCopier(const Loader& loader) : loader_(loader) {}

  HC_DEVICE void start(char* tile) {
    loader_.next([&](int pass, Chunk chunk) {
      ptx::copyAsync(ptx::sharedAddress(tile) + Loader::Layout::ownOffset(pass), chunk.source, chunk.bytes);
    });
  }

 private:
  Loader loader_;
};

#else

// Without cp.async, a tile waits in registers while the one before it is multiplied.
template <class Loader>
class TileCopier {
 public:
  HC_DEVICE explicit TileCopier(const Loader& loader) : loader_(loader) {}

  HC_DEVICE void start(char*) {
    loader_.next([&](int pass, Chunk chunk) {
      chunks_[pass] = chunk.bytes > 0 ? __ldg(reinterpret_cast<const uint4*>(chunk.source)) : uint4{};
      // A thread's chunks are of one tap, so those that exist are equally long.
      bytes_ = pass == 0 ? chunk.bytes : max(bytes_, chunk.bytes);
    });
  }

  HC_DEVICE void land(char* tile) {
    if (Loader::kHasPartialChunks && bytes_ % kVectorBytes != 0) clearTails();
#pragma unroll
    for (int pass = 0; pass < Layout::kPasses; ++pass)
      *reinterpret_cast<uint4*>(tile + Layout::ownOffset(pass)) = chunks_[pass];
  }

 private:
  using Layout = typename Loader::Layout;

  HC_DEVICE void clearTails() {
    const auto keep = [&](int offset) { return bytes_ >= offset + 4 ? 0xffffffff : (bytes_ > offset ? 0xffffu : 0u); };
#pragma unroll
    for (uint4& chunk : chunks_) chunk = {chunk.x & keep(0), chunk.y & keep(4), chunk.z & keep(8), chunk.w & keep(12)};
  }

  Loader loader_;
  uint4 chunks_[Layout::kPasses];
  int bytes_;
};

#endif

// A ring of stages in shared memory, each holding one step of a and of b, that is refilled as the block goes round.
template <DType kDType, int kColumns, class Form>
class Pipeline {
  using LoaderA = typename Form::template LoaderA<kDType, kTileRows>;
  using LoaderB = typename Form::template LoaderB<kDType, kColumns>;

 public:
  using LayoutA = typename LoaderA::Layout;
  using LayoutB = typename LoaderB::Layout;
  static constexpr int kStageBytes = LayoutA::kBytes + LayoutB::kBytes;

  // 48 KiB lets two blocks share any card's multiprocessor, but for sm_75's, which needs no deep ring.
  HC_INLINE static constexpr int stagesOn(int capability) { return capability >= 80 ? 48 * 1024 / kStageBytes : 2; }

  // Returns once the first step can be read.
  HC_DEVICE Pipeline(const TiledGemm& problem, const TileOrder::Tile& tile, char* shared)
      : copierA_(LoaderA(problem, problem.a, {tile.batch, tile.row * kTileRows, problem.m, firstK(problem, tile)})),
        copierB_(LoaderB(problem, problem.b, {tile.batch, tile.column * kColumns, problem.n, firstK(problem, tile)})),
        shared_(shared),
        unstarted_(problem.splits.stepsOf(tile.split)) {
#if __CUDA_ARCH__ >= 800
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) start(stage * kStageBytes);
    ptx::waitForCopies<kStages - 1>();
#else
    start(0);
    land(0);
    start(0);
#endif
    __syncthreads();
  }

  // The current step counts. The loaders are always a whole ring ahead.
  HC_DEVICE int stepsLeft() const { return unstarted_ + kStages; }
  HC_DEVICE const char* tileA() const { return shared_ + current_; }
  HC_DEVICE const char* tileB() const { return tileA() + LayoutA::kBytes; }

  // Call when this thread has read all that it needs of the current step. Returns once the next can be read.
  HC_DEVICE void advance() {
    const int freed = current_;
    current_ = current_ == (kStages - 1) * kStageBytes ? 0 : current_ + kStageBytes;
#if __CUDA_ARCH__ >= 800
    ptx::waitForCopies<kStages - 2>();
#else
    // The stores wait for their global loads. Without a branch here, ptxas hoists them above the step's multiplies.
    if (stepsLeft() > 1) land(current_);
#endif
    __syncthreads();
    start(freed);
  }

 private:
#ifdef __CUDA_ARCH__
  static constexpr int kStages = stagesOn(__CUDA_ARCH__ / 10);
#else
  static constexpr int kStages = 0;
#endif

  HC_DEVICE static int firstK(const TiledGemm& problem, const TileOrder::Tile& tile) {
    return problem.splits.firstOf(tile.split) * LayoutA::kDepth;
  }

  HC_DEVICE void start(int stage) {
    if (unstarted_-- > 0) {
      copierA_.start(shared_ + stage);
      copierB_.start(shared_ + stage + LayoutA::kBytes);
    }
#if __CUDA_ARCH__ >= 800
    ptx::commitCopies();  // Even an empty group, so that the count to wait for never changes.
#endif
  }

#if __CUDA_ARCH__ < 800
  HC_DEVICE void land(int stage) {
    copierA_.land(shared_ + stage);
    copierB_.land(shared_ + stage + LayoutA::kBytes);
  }
#endif

  TileCopier<LoaderA> copierA_;
  TileCopier<LoaderB> copierB_;
  char* shared_;
  int current_ = 0;
  int unstarted_;
};

}  // namespace halfcore::cuda
