#pragma once

#include "cuda/kernels/common/arrivals.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/gemm/plan.h"

namespace halfcore::cuda {

constexpr int kFixupThreads = 128;  // A block of the mma kernel, or a consumer of the wgmma kernel.

// For a plan that adds its splits in the product's own kernel. Each of a tile's `teams` stores its sums as they lie in
// its registers. The team of whichever split comes last gets true, and the total in `sums`.
template <int kCount, class Synchronise>
HC_DEVICE bool addSplitsIfLast(const TiledGemm& problem, const TileOrder::Tile& tile, int team, int teams,
                               float (&sums)[kCount], bool& verdict, Synchronise synchronise) {
  constexpr int kWidth = 4;
  constexpr int kSplitLength = kCount * kFixupThreads;
  const int thread = threadIdx.x % kFixupThreads;
  const int splits = problem.splits.count();
  const int share = problem.tiles.placeInSplit(tile) * teams + team;
  float* partials = problem.fixup.partials + int64_t{share} * splits * kSplitLength + thread * kWidth;

  // The compiler would split the first of these plain stores into four. The intrinsic keeps it whole.
  float* own = partials + tile.split * kSplitLength;
#pragma unroll
  for (int first = 0; first < kCount; first += kWidth) {
    __stcg(reinterpret_cast<float4*>(own + first * kFixupThreads),
           {sums[first], sums[first + 1], sums[first + 2], sums[first + 3]});
  }
  if (!teamArrivesLast(problem.fixup.arrivals + share, splits, thread == 0, verdict, synchronise)) return false;

#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll 1
  for (int split = 0; split < splits; ++split, partials += kSplitLength) {
#pragma unroll
    for (int first = 0; first < kCount; first += kWidth) {
      const Pack<kWidth> part = loadPack<kWidth>(floatArray(partials), first * kFixupThreads);
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) sums[first + lane] += part[lane];
    }
  }
  return true;
}

}  // namespace halfcore::cuda
