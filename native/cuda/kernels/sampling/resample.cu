#include "cuda/kernels/common/blocked_sum.cuh"
#include "cuda/kernels/sampling/pixel_grid.cuh"

namespace halfcore::cuda {
namespace {

using Kind = ResampleParams::Kind;

template <int kWidth>
struct WeightedSum {
  Pack<kWidth> sum{};

  HC_DEVICE void add(const Pack<kWidth>& term, float weight) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) sum[lane] += term[lane] * weight;
  }
  HC_DEVICE Pack<kWidth> total() const { return sum; }
};

// A single channel has the registers for a blocked sum, so long windows go one channel at a time.
template <>
struct WeightedSum<1> {
  BlockedSum sum;

  HC_DEVICE void add(const Pack<1>& term, float weight) { sum.add(term[0] * weight); }
  HC_DEVICE Pack<1> total() const { return {sum.total()}; }
};

// Lets the compiler leave the other kinds out of a maximum's kernel.
template <bool kMax>
HC_DEVICE Kind kindOf(const ResampleParams& params) {
  return kMax ? (params.kind == Kind::Max ? Kind::Max : Kind::AdaptiveMax) : params.kind;
}

template <int kWidth, bool kMax>
__global__ void __launch_bounds__(kBlockThreads) resampleForward(const ResampleParams params, const PixelGrid grid) {
  if (itemIndex() >= grid.count) return;
  const Pixel<kWidth> pixel(grid);
  const Kind kind = kindOf<kMax>(params);
  const math::Taps rows = math::tapsOf(kind, params.height, pixel.row);
  const math::Taps columns = math::tapsOf(kind, params.width, pixel.column);
  Pack<kWidth> result = packOf<kWidth>([](int) { return -INFINITY; });
  WeightedSum<kWidth> sum;
  uint32_t winners[kWidth] = {};

#pragma unroll 1
  for (int row = rows.begin; row < rows.end; ++row) {
    WeightedSum<kWidth> rowSum;
#pragma unroll 1
    for (int column = columns.begin; column < columns.end; ++column) {
      const Pack<kWidth> tap = loadPack<kWidth>(params.x, pixel.inX(params, row, column));
      if constexpr (kMax) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          if (tap[lane] <= result[lane] || math::isNan(result[lane])) continue;
          result[lane] = tap[lane];
          winners[lane] = (row - rows.begin) * params.width.kernel + (column - columns.begin);
        }
      } else {
        rowSum.add(tap, columns.weight(column));
      }
    }
    if constexpr (!kMax) sum.add(rowSum.total(), rows.weight(row));
  }
  storePack(params.y, itemIndex() * kWidth, kMax ? result : sum.total());
  if (kMax && params.winners.data != nullptr) storeWinners(params.winners, itemIndex() * kWidth, winners);
}

// Gathers from the outputs that read each input, which needs no atomics.
template <int kWidth, bool kMax>
__global__ void __launch_bounds__(kBlockThreads) resampleBackward(const ResampleParams params, const PixelGrid grid) {
  if (itemIndex() >= grid.count) return;
  const Pixel<kWidth> pixel(grid);
  const Kind kind = kindOf<kMax>(params);
  const math::OutputRange readerRows = math::readersOf(kind, params.height, pixel.row);
  const math::OutputRange readerColumns = math::readersOf(kind, params.width, pixel.column);
  Pack<kWidth> result{};
  WeightedSum<kWidth> sum;

#pragma unroll 1
  for (int row = readerRows.begin; row < readerRows.end; ++row) {
    const math::Taps rows = math::tapsOf(kind, params.height, row);
    if (!rows.contains(pixel.row)) continue;
    WeightedSum<kWidth> rowSum;
#pragma unroll 1
    for (int column = readerColumns.begin; column < readerColumns.end; ++column) {
      const math::Taps columns = math::tapsOf(kind, params.width, column);
      if (!columns.contains(pixel.column)) continue;
      const int64_t index = pixel.inY(params, row, column);
      const RawPack<kWidth> raw = fetchPack<kWidth>(params.y, index);
      if constexpr (kMax) {
        uint32_t winners[kWidth];
        loadWinners(params.winners, index, winners);
        const Pack<kWidth> gradient = widenPack(raw, params.y.dtype);
        const uint32_t self = (pixel.row - rows.begin) * params.width.kernel + (pixel.column - columns.begin);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) result[lane] += winners[lane] == self ? gradient[lane] : 0.0f;
      } else {
        rowSum.add(widenPack(raw, params.y.dtype), columns.weight(pixel.column));
      }
    }
    if constexpr (!kMax) sum.add(rowSum.total(), rows.weight(pixel.row));
  }
  storePack(params.x, itemIndex() * kWidth, kMax ? result : sum.total());
}

template <int kWidth>
PixelKernel generalKernel(const ResampleParams& params) {
  if (params.takesMaximum()) return params.backward ? resampleBackward<kWidth, true> : resampleForward<kWidth, true>;
  return params.backward ? resampleBackward<kWidth, false> : resampleForward<kWidth, false>;
}

template <int kWidth>
void resampleInPacks(CudaContext& context, const ResampleParams& params) {
  const auto sizeOf = [&](const ResampleAxis& axis) { return params.backward ? axis.input : axis.output; };
  launchByImages<kWidth>(context, params, generalKernel<kWidth>(params), sizeOf(params.height), sizeOf(params.width));
}

// Whether one sum has more terms along this axis than a block holds.
bool hasLongSum(const ResampleParams& params, const ResampleAxis& axis) {
  if (params.takesMaximum()) return false;
  if (params.kind == Kind::Average) return axis.kernel / (params.backward ? axis.stride : 1) > BlockedSum::kBlockLength;
  if (params.backward) return axis.output / axis.input > BlockedSum::kBlockLength;
  return params.kind == Kind::Adaptive && axis.input / axis.output > BlockedSum::kBlockLength;
}

}  // namespace

void resample(CudaContext& context, const ResampleParams& params) {
  if (tryPoolByCells(context, params)) return;
  const bool isScalar =
      params.channels % 4 != 0 || hasLongSum(params, params.height) || hasLongSum(params, params.width);
  context.host().noteKernel(isScalar ? "resample.scalar" : "resample.vector");
  if (isScalar) return resampleInPacks<1>(context, params);
  if (params.channels % 8 == 0 && isHalf(params.x.dtype)) return resampleInPacks<8>(context, params);
  resampleInPacks<4>(context, params);
}

}  // namespace halfcore::cuda
