#pragma once

#include "cuda/kernels/gemm/epilogue.cuh"
#include "cuda/kernels/gemm/gemm.h"
#include "cuda/kernels/gemm/pipeline.cuh"
#include "cuda/kernels/gemm/split_fixup.cuh"

namespace halfcore::cuda {

// Four warps share a tile of 128 x kColumns. Each takes 64 columns, and 64 or 32 rows.
template <int kColumns>
struct WarpTile {
  static constexpr int kWarps = kGemmThreads / kWarpSize;
  static constexpr int kSlabs = kColumns / kSlabColumns;
  static constexpr int kRows = kTileRows * kSlabs / kWarps;
  static constexpr int kFragments = kRows / kFragmentRows;
#if __CUDA_ARCH__ >= 800
  static constexpr int kResidentBlocks = kSlabs == 1 ? 3 : 2;
#else
  static constexpr int kResidentBlocks = 2;
#endif

  HC_DEVICE static int warp() { return threadIdx.x / kWarpSize; }
  HC_DEVICE static int firstRow() { return threadIdx.x / kWarpSize / kSlabs * kRows; }
  HC_DEVICE static int slab() { return threadIdx.x / kWarpSize % kSlabs; }
};

// A warp's registers for 16 of k: kCount fragments of 16 x 16, each as four 8 x 8 matrices. For a, the second matrix
// lies 8 rows on and the third 8 along k; for b, the second lies 8 along k and the third 8 columns on.
template <class Layout, int kCount, bool kIsA>
struct OperandFragments {
  uint32_t words[kCount][4];

  HC_DEVICE void load(const char* tile, int first, int halfStep) {
    const unsigned lane = laneIndex();
    const int across = kIsA ? lane / 8 % 2 : lane / 16;
    const int along = kIsA ? lane / 16 : lane / 8 % 2;
    const uint32_t start = ptx::sharedAddress(tile);
#pragma unroll
    for (int fragment = 0; fragment < kCount; ++fragment) {
      if constexpr (Layout::kAlongK) {
        const int offset = Layout::offsetOf(first + 8 * across + lane % 8, 2 * halfStep + along);
        ptx::loadMatrices<false>(words[fragment], start + offset + 16 * fragment * Layout::kLineBytes);
      } else {
        const int offset = Layout::offsetOf(8 * along + lane % 8, first / 8 + 2 * fragment + across);
        ptx::loadMatrices<true>(words[fragment], start + offset + 16 * halfStep * Layout::kLineBytes);
      }
    }
  }
};

template <DType kDType, int kColumns, class Form>
HC_DEVICE void accumulateWithMma(const TiledGemm& problem, const TileOrder::Tile& tile, char* shared, float* sums) {
  using Ring = Pipeline<kDType, kColumns, Form>;
  using Warp = WarpTile<kColumns>;
  OperandFragments<typename Ring::LayoutA, Warp::kFragments, true> a[2];
  OperandFragments<typename Ring::LayoutB, kSlabColumns / 16, false> b[2];
  Ring ring(problem, tile, shared);

  const auto load = [&](int half) {
    a[half].load(ring.tileA(), Warp::firstRow(), half);
    b[half].load(ring.tileB(), Warp::slab() * kSlabColumns, half);
  };
  const auto multiply = [&](int half) {
#pragma unroll
    for (int row = 0; row < Warp::kFragments; ++row) {
#pragma unroll
      for (int column = 0; column < 8; ++column) {
        const uint32_t* words = b[half].words[column / 2] + column % 2 * 2;
        ptx::multiplyAdd<kDType>(sums + 32 * row + 4 * column, a[half].words[row], words[0], words[1]);
      }
    }
  };

#if __CUDA_ARCH__ >= 800
  // Each half of a step is loaded while the one before it is multiplied.
  load(0);
#pragma unroll 1
  while (ring.stepsLeft() > 0) {
    load(1);
    multiply(0);
    ring.advance();
    if (ring.stepsLeft() > 0) load(0);
    multiply(1);
  }
#else
  // The registers that would hold the second half hold the next tile instead.
#pragma unroll 1
  while (ring.stepsLeft() > 0) {
    load(0);
    multiply(0);
    load(1);
    multiply(1);
    ring.advance();
  }
#endif
}

// The last `advance` has left the ring's memory free for staging.
template <DType kDType, int kColumns, class Form, int kCount>
HC_DEVICE void finishMmaTile(const TiledGemm& problem, const TileOrder::Tile& tile, char* shared,
                             float (&sums)[kCount]) {
  using Warp = WarpTile<kColumns>;
  using TileSlab = Slab<kDType, kTileRows>;
  const bool hasEpilogue = kCanFinish<Form> && problem.hasEpilogue;
  if constexpr (kCanFinish<Form> && kColumns == kFixupColumns) {
    static_assert(kGemmThreads == kFixupThreads);
    auto& verdict = *reinterpret_cast<bool*>(shared + TileSlab::kBytes);
    if (problem.fixup.partials != nullptr &&
        !addSplitsIfLast(problem, tile, 0, 1, sums, verdict, [] { __syncthreads(); }))
      return;
  }
  const int firstRow = tile.row * kTileRows;
  const int rows = min(kTileRows, problem.m - firstRow);
  const auto rowOf = [&](int row) { return row < rows ? firstRow + row : -1; };
  const auto spanOf = [&](int slab) {
    return ColumnSpan{problem.offsetOf(tile), tile.batch, tile.column * kColumns + slab * kSlabColumns};
  };
  const ColumnSpan span = spanOf(Warp::slab());
  const TileSlab slab(shared + Warp::slab() * TileSlab::kBytes);

#pragma unroll 1
  for (int index = 0; index < Warp::kFragments; ++index) {
    const int top = Warp::firstRow() + index * kFragmentRows;
    if (top >= rows) break;
    Fragment fragment = fragmentOf(sums, index);
    applyBiasAndActivation(problem, span, fragment);
    if (problem.out.array.dtype == DType::Float32) {
      storeFloats(problem, span, fragment, [&](int row) { return rowOf(top + row); });
    } else {
      slab.stage(top, fragment);
      __syncwarp();
      if (!hasEpilogue) slab.copyOut(problem, span, top, rowOf);
    }
  }
  if (hasEpilogue) return slab.copyOutThroughEpilogue(problem, span, Warp::firstRow(), Warp::kRows, rowOf);

  if (problem.moments.data == nullptr) return;
  __syncthreads();
#pragma unroll 1
  for (int index = 0; index < Warp::kSlabs; ++index) {
    static_assert(TileSlab::kStrips == Warp::kWarps);
    TileSlab(shared + index * TileSlab::kBytes)
        .measure(problem, spanOf(index), Warp::warp(), tile.row, rows, [&](int row) { return row < rows; });
  }
}

template <DType kDType, int kColumns, class Form>
__global__ void __launch_bounds__(kGemmThreads, WarpTile<kColumns>::kResidentBlocks)
    gemmMma(const __grid_constant__ TiledGemm problem) {
  if constexpr (ptx::kHasMma<kDType>) {
    extern __shared__ __align__(128) char ringMemory[];
    float sums[WarpTile<kColumns>::kFragments * 32] = {};
    const TileOrder::Tile tile = problem.tiles[blockIdx.x];
    static_assert(kGemmThreads == kTileRows);
    if (const int row = tile.row * kTileRows + threadIdx.x; kCanFinish<Form> && problem.hasEpilogue && row < problem.m)
      prefetchOperands<kColumns>(problem, tile, row, 0, kSlabColumns);
    accumulateWithMma<kDType, kColumns, Form>(problem, tile, ringMemory, sums);
    // The shuffle makes the compiler work the tile out again, and not hold it in registers through the main loop.
    finishMmaTile<kDType, kColumns, Form>(problem, problem.tiles[__shfl_sync(kWholeWarp, blockIdx.x, 0)], ringMemory,
                                          sums);
  } else {
    __trap();
  }
}

template <DType kDType, int kColumns>
GemmKernel<TiledGemm> mmaKernelOfWidth(const DeviceTraits& device, const Gemm& problem) {
  GemmKernel<TiledGemm> kernel{};
  withOperandForm(problem, [&]<class Form>(Form) {
    using Ring = Pipeline<kDType, kColumns, Form>;
    static_assert(Ring::stagesOn(75) * Ring::kStageBytes >=
                      kTileRows * kColumns * sizeOf(kDType) + (kColumns == kFixupColumns ? 1 : 0),
                  "the ring must hold the output, and the fix-up's verdict");
    kernel = {gemmMma<kDType, kColumns, Form>, kGemmThreads, Ring::stagesOn(device.capability) * Ring::kStageBytes};
  });
  return kernel;
}

template <DType kDType>
GemmKernel<TiledGemm> mmaKernel(const DeviceTraits& device, const Gemm& problem, const TileKind& tile) {
  return (tile.columns == 128 ? mmaKernelOfWidth<kDType, 128> : mmaKernelOfWidth<kDType, 64>)(device, problem);
}

}  // namespace halfcore::cuda
