#include "cpu/kernels/gemm/tile.h"

#include "cpu/simd/functions.h"
#include "math/activation.h"

namespace halfcore::HC_ISA {
namespace {

// Goes through a product's upcoming memory at the pace that ends with its last step. Each tile keeps to one range.
class Prefetcher {
 public:
  const char* next;
  int64_t step;

  HC_INLINE Prefetcher(const PanelProduct& product, int64_t allSteps)
      : next(reinterpret_cast<const char*>(product.panel)),
        end_(next),
        waiting_(product.upcoming),
        last_(waiting_ + kMostUpcoming) {
    int64_t bytes = 0;
    for (const Upcoming& range : product.upcoming) bytes += range.bytes;
    step = least(kCacheLine, divideUp(bytes, allSteps));
  }

  HC_INLINE void startTile() {
    for (; next >= end_ && waiting_ < last_; ++waiting_) {
      if (waiting_->bytes == 0) continue;
      next = static_cast<const char*>(waiting_->data);
      end_ = next + waiting_->bytes;
    }
  }

 private:
  const char* end_;
  const Upcoming *waiting_, *last_;
};

template <int kRows, int kVectors>
struct Tile {
  Vec sums[kRows][kVectors];

  // Calls body(sum, row, column).
  template <class Body>
  HC_INLINE void forEach(const Body& body) {
    HC_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HC_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) body(sums[row][vector], row, vector * kLanes);
    }
  }
};

template <bool kPairs, int kRows, int kVectors>
HC_INLINE void sumSteps(Tile<kRows, kVectors>& tile, const PanelProduct& product, int64_t firstRow, Prefetcher& ahead) {
  const LeftBlock& left = product.left;
  const char* rows[kRows];
  HC_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = left.data + left.rowOffsets[firstRow + row];
  const float* panel = product.panel;
  const char* next = ahead.next;
  for (int64_t segment = 0; segment < left.segments; ++segment) {
    int64_t offset = left.segmentOffsets[segment];
    const int64_t end = offset + left.steps * left.stepBytes;
    do {
      Vec right[kVectors];
      HC_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) right[vector] = load(panel + vector * kLanes);
      __builtin_prefetch(next, 0, 2);
      HC_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float word;
        __builtin_memcpy(&word, rows[row] + offset, sizeof word);
        HC_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          tile.sums[row][vector] = accumulate<kPairs>(word, right[vector], tile.sums[row][vector]);
        }
      }
      next += ahead.step;
      panel += product.pitch;
      offset += left.stepBytes;
    } while (offset != end);
  }
  ahead.next = next;
}

// The general end of a tile, from memory: any activation, and any number of columns.
__attribute__((noinline)) void finishRows(const PanelProduct& product, const float* sums, int64_t firstRow, int rows) {
  const Output output = product.output;
  for (int row = 0; row < rows; ++row) {
    const int64_t start = output.rowOffsets[firstRow + row];
    forEachVector(product.columns, [&](int64_t column, auto lanes) HC_LAMBDA {
      Vec value = load(sums + row * kPanelWidth + column);
      if (output.bias != nullptr) value = value + load(output.bias + column, lanes);
      store(output.array, start + column, math::activate(output.activation, value), lanes);
    });
  }
}

// The usual end of a whole tile, from registers.
template <bool kPairs, int kRows, int kVectors>
HC_INLINE void finishTile(Tile<kRows, kVectors>& tile, const Output output, int64_t firstRow) {
  if (output.bias != nullptr) {
    tile.forEach([&](Vec& sum, int, int column) HC_LAMBDA { sum = sum + load(output.bias + column); });
  }
  if (output.activation.kind == Activation::Kind::Relu) {
    tile.forEach([](Vec& sum, int, int) HC_LAMBDA { sum = max(0.0f, sum); });
  }
  int64_t starts[kRows];
  HC_UNROLL
  for (int row = 0; row < kRows; ++row) starts[row] = output.rowOffsets[firstRow + row];
  const auto storeAs = [&](DType dtype) HC_LAMBDA {
    tile.forEach([&](Vec& sum, int row, int column)
                     HC_LAMBDA { store(output.array.data, dtype, starts[row] + column, sum); });
  };
  if (output.array.dtype == DType::Float32) return storeAs(DType::Float32);
#ifdef HC_AVX512
  if (kPairs) {
    auto* shorts = static_cast<uint16_t*>(output.array.data);
    return tile.forEach([&](Vec& sum, int row, int column) HC_LAMBDA {
      storeShorts(shorts + starts[row] + column, narrowFlushing(sum.lanes), Whole{});
    });
  }
#endif
  output.array.dtype == DType::Float16 ? storeAs(DType::Float16) : storeAs(DType::BFloat16);
}

void prefetchOutput(const PanelProduct& product, int64_t firstRow, int rows) {
  const int64_t bytes = product.columns * sizeOf(product.output.array.dtype);
  for (int row = 0; row < rows; ++row) {
    const auto* start =
        static_cast<const char*>(advance(product.output.array, product.output.rowOffsets[firstRow + row]).data);
    for (int64_t offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(start + offset, 1);
    if (product.output.epilogue != nullptr) product.output.epilogue->prefetchFor(start, bytes);
  }
}

template <bool kPairs, int kRows, int kVectors>
void multiplyTile(const PanelProduct& product, int64_t firstRow, Prefetcher& ahead) {
  Tile<kRows, kVectors> tile;
  tile.forEach([](Vec& sum, int, int) HC_LAMBDA { sum = 0.0f; });
  sumSteps<kPairs>(tile, product, firstRow, ahead);

  if (!product.isFirst) {
    const float* totals = product.totals + firstRow * kPanelWidth;
    tile.forEach([&](Vec& sum, int row, int column)
                     HC_LAMBDA { sum = sum + load(totals + row * kPanelWidth + column); });
  }
  if constexpr (kRows == kTileRows) {
    if (product.isLast && product.columns == kVectors * kLanes &&
        product.output.activation.kind <= Activation::Kind::Relu) {
      return finishTile<kPairs>(tile, product.output, firstRow);
    }
  }
  alignas(kCacheLine) float spilled[kRows * kPanelWidth];
  float* sums = product.isLast ? spilled : product.totals + firstRow * kPanelWidth;
  tile.forEach([&](Vec& sum, int row, int column) HC_LAMBDA { store(sums + row * kPanelWidth + column, sum); });
  if (product.isLast) finishRows(product, spilled, firstRow, kRows);
}

using TileKernel = void (*)(const PanelProduct&, int64_t, Prefetcher&);

template <bool kPairs, int kVectors = kTileVectors>
const TileKernel* kernelsByRows(int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return kernelsByRows<kPairs, kVectors - 1>(vectors);
  }
  static constexpr TileKernel kKernels[kTileRows] = {
      multiplyTile<kPairs, 1, kVectors>, multiplyTile<kPairs, 2, kVectors>, multiplyTile<kPairs, 3, kVectors>,
      multiplyTile<kPairs, 4, kVectors>, multiplyTile<kPairs, 5, kVectors>, multiplyTile<kPairs, 6, kVectors>};
  return kKernels;
}

}  // namespace

void multiplyPanel(const PanelProduct& product) {
  const int64_t vectors = divideUp(product.columns, kLanes);
  const TileKernel* kernels = product.pairs ? kernelsByRows<kHasPairs>(vectors) : kernelsByRows<false>(vectors);
  const LeftBlock& left = product.left;
  const Output& output = product.output;
  const int64_t allSteps = most(1, divideUp(left.rows, kTileRows) * left.segments * left.steps);
  Prefetcher ahead(product, allSteps);
  for (int64_t row = 0; row < left.rows;) {
    // A tile of one or two rows has too few sums to keep the multipliers busy, so the last two tiles share the rest.
    const int64_t rest = left.rows - row;
    const int rows = static_cast<int>(rest > kTileRows && rest <= kTileRows + 2 ? 4 : least(rest, kTileRows));
    if (product.isLast) prefetchOutput(product, row, rows);
    ahead.startTile();
    kernels[rows - 1](product, row, ahead);
    if (product.isLast && output.epilogue != nullptr) {
      output.epilogue->apply({output.array.data, output.rowOffsets + row, rows, output.firstChannel, product.columns});
    }
    row += rows;
  }
}

}  // namespace halfcore::HC_ISA
