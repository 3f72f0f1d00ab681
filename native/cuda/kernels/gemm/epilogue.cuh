#pragma once

#include "cuda/kernels/epilogue/pack_epilogue.cuh"
#include "cuda/kernels/gemm/problem.h"
#include "cuda/ptx/async_copy.cuh"
#include "cuda/ptx/global_memory.cuh"
#include "cuda/ptx/mma.cuh"

namespace halfcore::cuda {

// What the tensor-core kernels do with their sums.

// A warp's sums for 16 rows and 64 columns, which mma and wgmma lay out alike: a lane's value 4 i + 2 j + k belongs to
// row lane / 4 + 8 j and column 8 i + 2 (lane % 4) + k.
using Fragment = Pack<32>;
constexpr int kFragmentRows = 16;
constexpr int kSlabColumns = 64;

// Fragment number `index` of a thread's sums. Copying it out lets one rolled loop serve them all.
template <int kCount>
HC_DEVICE Fragment fragmentOf(const float (&sums)[kCount], int index) {
  const auto take = [&](int which) {
    return packOf<32>([&](int value) { return sums[(which * 32 + value) % kCount]; });
  };
  if (kCount > 64 && index >= 2) return index == 2 ? take(2) : take(3);
  return kCount == 32 || index == 0 ? take(0) : take(1);
}

// Which 64 columns of which output matrix a fragment or a slab holds.
struct ColumnSpan {
  int64_t matrixOffset;
  int batch, first;
};

HC_DEVICE void applyBiasAndActivation(const TiledGemm& problem, const ColumnSpan& span, Fragment& fragment) {
  if (problem.bias.data != nullptr) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = span.first + half * kWarpSize + laneIndex();
      const float own = column < problem.n ? problem.bias.at(span.batch, column) : 0.0f;
#pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        const float bias = __shfl_sync(kWholeWarp, own, pair / 2 * 8 + laneIndex() % 4 * 2 + pair % 2);
        const int value = half * 16 + pair / 2 * 4 + pair % 2;
        fragment[value] += bias;
        fragment[value + 2] += bias;
      }
    }
  }
  activatePack(problem.activation, fragment);
}

// Called before the main loop, so that the epilogue finds a row's residual and gate in the L2 cache. Takes one line of
// halves at every `step`-th column of the tile from `first`.
template <int kColumns>
HC_DEVICE void prefetchOperands(const TiledGemm& problem, const TileOrder::Tile& tile, int row, int first, int step) {
  const ProductEpilogue& stages = problem.out.epilogue;
  const int64_t start = problem.offsetOf(tile) + problem.out.offsetOfRow(row);
  const int end = min(problem.n, (tile.column + 1) * kColumns);
#pragma unroll 1
  for (int column = tile.column * kColumns + first; column < end; column += step) {
    if (stages.residual != nullptr) ptx::prefetchLine(static_cast<const uint16_t*>(stages.residual) + start + column);
    if (stages.gate != nullptr) ptx::prefetchLine(static_cast<const uint16_t*>(stages.gate) + start + column);
  }
}

// In the functions below, rowOf(r) gives the output's row for row r of the fragment or slab, or -1 if there is none.

// Float32 goes straight from the registers, which fills whole sectors whether the output is transposed or not.
template <class RowOf>
HC_DEVICE void storeFloats(const TiledGemm& problem, const ColumnSpan& span, const Fragment& fragment, RowOf rowOf) {
  const int64_t columnStride = problem.out.columnStride;
  const int firstColumn = span.first + laneIndex() % 4 * 2;
  const int columnsLeft = problem.n - firstColumn;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = rowOf(laneIndex() / 4 + 8 * half);
    if (row < 0) continue;
    float* target = static_cast<float*>(problem.out.array.data) + span.matrixOffset + problem.out.offsetOfRow(row) +
                    firstColumn * columnStride;
    if (problem.alignedOutput) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (8 * i < columnsLeft)
          *reinterpret_cast<float2*>(target + 8 * i) = {fragment[4 * i + 2 * half], fragment[4 * i + 2 * half + 1]};
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i, target += 8 * columnStride) {
        if (8 * i < columnsLeft) target[0] = fragment[4 * i + 2 * half];
        if (8 * i + 1 < columnsLeft) target[columnStride] = fragment[4 * i + 2 * half + 1];
      }
    }
  }
}

// Halves pass through shared memory, as rows of 64 columns under TMA's 128-byte swizzle.
template <DType kDType, int kRows>
class Slab {
 public:
  static constexpr int kRowBytes = kSlabColumns * 2;
  static constexpr int kBytes = kRows * kRowBytes;
  static constexpr int kStrips = 4;

  HC_DEVICE explicit Slab(char* memory) : memory_(memory) {}

  HC_DEVICE void stage(int firstRow, const Fragment& fragment) const {
    uint32_t words[16];
#pragma unroll
    for (int word = 0; word < 16; ++word) words[word] = narrowPair(fragment[2 * word], fragment[2 * word + 1], kDType);
    const int lane = laneIndex();
#if __CUDA_ARCH__ >= 900
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      ptx::storeMatrices(ptx::sharedAddress(chunkAt(firstRow + lane % 16, 2 * quad + lane / 16)), words + 4 * quad);
    }
#else
#pragma unroll
    for (int word = 0; word < 16; ++word) {
      reinterpret_cast<uint32_t*>(chunkAt(firstRow + lane / 4 + word % 2 * 8, word / 2))[lane % 4] = words[word];
    }
#endif
  }

  // One warp copies the rows of one fragment to the output.
  template <class RowOf>
  HC_DEVICE void copyOut(const TiledGemm& problem, const ColumnSpan& span, int firstRow, RowOf rowOf) const {
    uint16_t* matrix = static_cast<uint16_t*>(problem.out.array.data) + span.matrixOffset + span.first;
    const int columnsLeft = problem.n - span.first;
    if (problem.alignedOutput) {
      const int chunk = laneIndex() % 8;
#pragma unroll
      for (int pass = 0; pass < kFragmentRows / 4; ++pass) {
        const int staged = firstRow + 4 * pass + laneIndex() / 8;
        const int row = rowOf(staged);
        if (row < 0 || 8 * chunk >= columnsLeft) continue;
        reinterpret_cast<uint4*>(matrix + problem.out.offsetOfRow(row))[chunk] =
            *reinterpret_cast<const uint4*>(chunkAt(staged, chunk));
      }
      return;
    }
#pragma unroll 1
    for (int staged = firstRow + laneIndex() / 8; staged < firstRow + kFragmentRows; staged += 4) {
      const int row = rowOf(staged);
      if (row >= 0) copyUnalignedRow(staged, matrix + problem.out.offsetOfRow(row), min(columnsLeft, kSlabColumns));
    }
  }

  // The same for `count` rows, through the output's epilogue. A lane keeps to one chunk's channels, and fetches each
  // row's operands while it finishes the row before.
  template <class RowOf>
  HC_DEVICE void copyOutThroughEpilogue(const TiledGemm& problem, const ColumnSpan& span, int firstRow, int count,
                                        RowOf rowOf) const {
    using Epilogue = PackEpilogue<8>;
    constexpr int kRowsAtOnce = 4;
    struct Fetched {
      int64_t index = -1;
      typename Epilogue::Operands operands{};
    };
    const int chunk = laneIndex() % 8;
    const int column = span.first + 8 * chunk;
    if (column >= problem.n) return;
    const Epilogue epilogue =
        Epilogue::from(problem.channelOf(span.batch, column), problem.out.epilogue, {problem.out.array.data, kDType});
    Fetched next;
#pragma unroll 1
    for (int ahead = 0; ahead <= count; ahead += kRowsAtOnce) {
      const Fetched current = next;
      const int staged = firstRow + ahead + laneIndex() / 8;
      const int row = ahead < count ? rowOf(staged) : -1;
      next.index = row >= 0 ? span.matrixOffset + problem.out.offsetOfRow(row) + column : -1;
      if (row >= 0) next.operands = epilogue.fetch(next.index);
      if (current.index < 0) continue;
      epilogue.store(current.index, loadPack<8>({chunkAt(staged - kRowsAtOnce, chunk), kDType}, 0), current.operands);
    }
  }

  // One warp takes the moments of a strip of 16 columns, as they were rounded, over the `count` rows that exist.
  // Sums are of distances from row 0, which is one of them, so they cannot cancel badly.
  template <class Exists>
  HC_DEVICE void measure(const TiledGemm& problem, const ColumnSpan& span, int strip, int part, int count,
                         Exists exists) const {
    const int pair = laneIndex() % 8;
    const int group = laneIndex() / 8;
    const auto pairAt = [&](int row) {
      return widenPair(reinterpret_cast<const uint32_t*>(chunkAt(row, 2 * strip + pair / 4))[pair % 4], kDType);
    };
    const float2 origin = pairAt(0);
    float2 sum{}, squares{};
    const auto add = [&](int row) {
      const float2 value = pairAt(row);
      const float2 distance{value.x - origin.x, value.y - origin.y};
      sum = {sum.x + distance.x, sum.y + distance.y};
      squares = {fmaf(distance.x, distance.x, squares.x), fmaf(distance.y, distance.y, squares.y)};
    };
    // The four groups read rows two apart, which meet in no bank.
    const auto rowAt = [&](int turn) { return turn / 2 * 8 + 2 * group + turn % 2; };
    if (count == kRows) {
#pragma unroll
      for (int turn = 0; turn < kRows / 4; ++turn) add(rowAt(turn));
    } else {
#pragma unroll 1
      for (int turn = 0; turn < kRows / 4; ++turn) {
        if (exists(rowAt(turn))) add(rowAt(turn));
      }
    }

    // Even groups end with the pair's first column, and odd ones with its second.
    const bool second = group % 2 != 0;
    const auto total = [&](float2 own) {
      const float half = (second ? own.y : own.x) + __shfl_xor_sync(kWholeWarp, second ? own.x : own.y, 8);
      return half + __shfl_xor_sync(kWholeWarp, half, 16);
    };
    const float columnSum = total(sum);
    const float columnSquares = total(squares);
    const int column = span.first + 16 * strip + 2 * pair + (second ? 1 : 0);
    if (group >= 2 || column >= problem.n) return;
    const float shift = columnSum / static_cast<float>(count);
    problem.moments.set(part, span.batch * problem.n + column,
                        {static_cast<float>(count), (second ? origin.y : origin.x) + shift,
                         math::relu(columnSquares - columnSum * shift)});
  }

 private:
  // Eight lanes copy a row that may start anywhere: its aligned middle in chunks, and its two ends by elements.
  HC_DEVICE void copyUnalignedRow(int staged, uint16_t* target, int count) const {
    const int lane = laneIndex() % 8;
    const int head = -static_cast<int>(reinterpret_cast<uintptr_t>(target) / 2) & 7;
    const auto wordAt = [&](int word) {
      return reinterpret_cast<const uint32_t*>(chunkAt(staged, word / 4 % 8))[word % 4];
    };
    if (const int first = head + 8 * lane; first + 8 <= count) {
      uint32_t words[5];
#pragma unroll
      for (int at = 0; at < 5; ++at) words[at] = wordAt(first / 2 + at);
      const auto shifted = [&](int at) { return __funnelshift_r(words[at], words[at + 1], head % 2 * 16); };
      *reinterpret_cast<uint4*>(target + first) = {shifted(0), shifted(1), shifted(2), shifted(3)};
    }
    const auto copyElement = [&](int column) { target[column] = wordAt(column / 2) >> column % 2 * 16; };
    if (lane < min(head, count)) copyElement(lane);
    if (const int column = head + max(count - head, 0) / 8 * 8 + lane; column < count) copyElement(column);
  }

  HC_DEVICE char* chunkAt(unsigned row, unsigned chunk) const {
    return memory_ + row * kRowBytes + (chunk ^ row % 8) * kVectorBytes;
  }

  char* memory_;
};

}  // namespace halfcore::cuda
