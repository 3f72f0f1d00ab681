// True float32: each thread keeps 8 x 8 sums, fed by the same ring as the mma kernel.
#include "cuda/kernels/epilogue/pack_epilogue.cuh"
#include "cuda/kernels/gemm/gemm.h"
#include "cuda/kernels/gemm/pipeline.cuh"

namespace halfcore::cuda {
namespace {

constexpr int kColumns = 64;
constexpr int kOwned = 8;  // Rows, and columns, of one thread.
constexpr int kThreadsAcross = kColumns / kOwned;
constexpr int kThreadsDown = kTileRows / kOwned;
static_assert(kThreadsAcross * kThreadsDown == kGemmThreads);

// The sums leave through shared memory, half of the rows at a time. The odd pitch lets it be read either way.
constexpr int kStagedRows = kTileRows / 2;
constexpr int kStagedPitch = kColumns + 1;

// A thread's rows of a, or columns of b, for four of k. They are chosen so that every read takes 16 bytes and
// neighbouring threads use different banks. The first four lie in the first half of the tile.
template <class Layout, int kThreads>
struct Slices {
  float values[kOwned][4];

  HC_DEVICE static int positionOf(int thread, int owned) {
    return Layout::kAlongK ? thread + owned * kThreads : (thread + owned / 4 * kThreads) * 4 + owned % 4;
  }

  HC_DEVICE void load(const char* tile, int thread, int quarter) {
#pragma unroll
    for (int read = 0; read < kOwned; ++read) {
      const int offset = Layout::kAlongK ? Layout::offsetOf(thread, quarter) + read * kThreads * Layout::kLineBytes
                                         : Layout::offsetOf(4 * quarter + read % 4, thread + read / 4 * kThreads);
      const Pack<4> chunk = loadPack<4>(floatArray(reinterpret_cast<const float*>(tile + offset)), 0);
#pragma unroll
      for (int lane = 0; lane < 4; ++lane)
        (Layout::kAlongK ? values[read][lane] : values[read / 4 * 4 + lane][read % 4]) = chunk[lane];
    }
  }
};

// Neighbouring threads write neighbouring addresses, whether the output is transposed or not.
HC_DEVICE void writeStagedRows(const TiledGemm& problem, const TileOrder::Tile& tile, int firstRow,
                               const float* staged) {
  static_assert(kStagedRows == kColumns);
  const bool transposed = problem.out.columnStride != 1;
  const int along = threadIdx.x % kColumns;
#pragma unroll 1
  for (int line = threadIdx.x / kColumns; line < kStagedRows; line += kGemmThreads / kColumns) {
    const int stagedRow = transposed ? along : line;
    const int stagedColumn = transposed ? line : along;
    const int row = firstRow + stagedRow;
    const int column = tile.column * kColumns + stagedColumn;
    if (row >= problem.m || column >= problem.n) break;
    float value = staged[stagedRow * kStagedPitch + stagedColumn];
    if (problem.bias.data != nullptr) value += problem.bias.at(tile.batch, column);
    const int64_t offset = problem.offsetOf(tile) + problem.out.offsetOfRow(row) + column * problem.out.columnStride;
    storePack<1>(problem.out.array, offset, {math::activate(problem.activation, value)});
  }
}

// The same through the output's epilogue, for which a thread takes 8 columns.
HC_DEVICE void writeThroughEpilogue(const TiledGemm& problem, const TileOrder::Tile& tile, int firstRow,
                                    const float* staged) {
  constexpr int kWidth = 8;
  constexpr int kPacks = kColumns / kWidth;
  const int stagedColumn = threadIdx.x % kPacks * kWidth;
  const int column = tile.column * kColumns + stagedColumn;
  if (column >= problem.n) return;
  const auto epilogue =
      PackEpilogue<kWidth>::from(problem.channelOf(tile.batch, column), problem.out.epilogue, problem.out.array);
  const int rows = min(kStagedRows, problem.m - firstRow);
#pragma unroll 1
  for (int row = threadIdx.x / kPacks; row < rows; row += kGemmThreads / kPacks) {
    Pack<kWidth> sums = packOf<kWidth>([&](int lane) { return staged[row * kStagedPitch + stagedColumn + lane]; });
    if (problem.bias.data != nullptr)
      addPack(sums, packOf<kWidth>([&](int lane) { return problem.bias.at(tile.batch, column + lane); }));
    activatePack(problem.activation, sums);
    epilogue.storeSums(problem.offsetOf(tile) + problem.out.offsetOfRow(firstRow + row) + column, sums);
  }
}

#if __CUDA_ARCH__ >= 800
constexpr int kResidentBlocks = 3;
#else
constexpr int kResidentBlocks = 2;  // The next tile waits in registers.
#endif

template <class Form>
__global__ void __launch_bounds__(kGemmThreads, kResidentBlocks) gemmSimt(const __grid_constant__ TiledGemm problem) {
  using Ring = Pipeline<DType::Float32, kColumns, Form>;
  static_assert(Ring::stagesOn(75) * Ring::kStageBytes >= kStagedRows * kStagedPitch * sizeof(float));
  extern __shared__ __align__(128) char ringMemory[];
  const TileOrder::Tile tile = problem.tiles[blockIdx.x];
  const int down = threadIdx.x / kThreadsAcross;
  const int across = threadIdx.x % kThreadsAcross;
  Slices<typename Ring::LayoutA, kThreadsDown> a;
  Slices<typename Ring::LayoutB, kThreadsAcross> b;
  float sums[kOwned][kOwned] = {};

  Ring ring(problem, tile, ringMemory);
#pragma unroll 1
  while (ring.stepsLeft() > 0) {
#pragma unroll 2
    for (int quarter = 0; quarter < 4; ++quarter) {
      a.load(ring.tileA(), down, quarter);
      b.load(ring.tileB(), across, quarter);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int cell = 0; cell < kOwned * kOwned; ++cell) {
          float& sum = sums[cell / kOwned][cell % kOwned];
          sum = fmaf(a.values[cell / kOwned][k], b.values[cell % kOwned][k], sum);
        }
      }
    }
    ring.advance();
  }

  auto* staged = reinterpret_cast<float*>(ringMemory);
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    if (half > 0) __syncthreads();
#pragma unroll
    for (int cell = 0; cell < kOwned / 2 * kOwned; ++cell) {
      float& sum = sums[cell / kOwned][cell % kOwned];
      staged[a.positionOf(down, cell / kOwned) * kStagedPitch + b.positionOf(across, cell % kOwned)] = sum;
      // The second half moves up, which lets one rolled loop serve both.
      sum = sums[kOwned / 2 + cell / kOwned][cell % kOwned];
    }
    __syncthreads();
    const int firstRow = tile.row * kTileRows + half * kStagedRows;
    if (kCanFinish<Form> && problem.hasEpilogue) {
      writeThroughEpilogue(problem, tile, firstRow, staged);
    } else {
      writeStagedRows(problem, tile, firstRow, staged);
    }
  }
}

}  // namespace

GemmKernel<TiledGemm> simtKernel(const DeviceTraits& device, const Gemm& problem) {
  GemmKernel<TiledGemm> kernel{};
  withOperandForm(problem, [&]<class Form>(Form) {
    using Ring = Pipeline<DType::Float32, kColumns, Form>;
    kernel = {gemmSimt<Form>, kGemmThreads, Ring::stagesOn(device.capability) * Ring::kStageBytes};
  });
  return kernel;
}

}  // namespace halfcore::cuda
