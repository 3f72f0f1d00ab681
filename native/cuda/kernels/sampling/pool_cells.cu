// Pooling by 2 × 2 or 3 × 3 windows at stride 2, which is most pooling. Its taps are unrolled, and going backward a
// thread takes a *cell* of 2 × 2 pixels of the padded image, which share their readers.
#include "cuda/kernels/sampling/pixel_grid.cuh"

namespace halfcore::cuda {
namespace {

using Kind = ResampleParams::Kind;

constexpr int kPoolStride = 2;

// A winner's code counts from the window's first tap inside the image.
template <int kSide>
HC_DEVICE int clippedTaps(const ResampleParams& params, int row, int column) {
  return max(0, params.height.padBefore - row * kPoolStride) * kSide +
         max(0, params.width.padBefore - column * kPoolStride);
}

HC_DEVICE float averageWeight(const ResampleParams& params, int row, int column) {
  return math::tapsOf(Kind::Average, params.height, row).firstWeight *
         math::tapsOf(Kind::Average, params.width, column).firstWeight;
}

// Calls visit(down, across, index in x) for those of the kSide × kSide pixels from a cell's corner that exist.
template <int kSide, class Visit>
HC_DEVICE void forEachPixelFrom(const ResampleParams& params, const Pixel<8>& cell, Visit visit) {
  const int top = cell.row * kPoolStride - params.height.padBefore,
            left = cell.column * kPoolStride - params.width.padBefore;
  const int64_t corner = cell.inX(params, top, left);
#pragma unroll
  for (int down = 0; down < kSide; ++down) {
    if (static_cast<unsigned>(top + down) >= params.height.input) continue;
#pragma unroll
    for (int across = 0; across < kSide; ++across) {
      if (static_cast<unsigned>(left + across) < params.width.input)
        visit(down, across, corner + (int64_t{down} * params.width.input + across) * params.channels);
    }
  }
}

template <int kSide, bool kMax>
__global__ void __launch_bounds__(kBlockThreads) poolForward(const ResampleParams params, const PixelGrid grid) {
  if (itemIndex() >= grid.count) return;
  const Pixel<8> pixel(grid);
  const int clipped = clippedTaps<kSide>(params, pixel.row, pixel.column);
  const float weight = kMax ? 0.0f : averageWeight(params, pixel.row, pixel.column);
  Pack<8> result = packOf<8>([](int) { return kMax ? -INFINITY : 0.0f; });
  uint32_t winners[8] = {};
  forEachPixelFrom<kSide>(params, pixel, [&](int down, int across, int64_t index) {
    const Pack<8> tap = loadPack<8>(params.x, index);
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) {
      const bool holds = tap[lane] <= result[lane] | math::isNan(result[lane]);
      result[lane] = kMax ? (holds ? result[lane] : tap[lane]) : fmaf(tap[lane], weight, result[lane]);
      winners[lane] = holds ? winners[lane] : down * kSide + across - clipped;
    }
  });
  storePack(params.y, itemIndex() * 8, result);
  if (kMax && params.winners.data != nullptr)
    storeWinners({params.winners.data, DType::UInt8}, itemIndex() * 8, winners);
}

template <int kSide, bool kMax>
__global__ void __launch_bounds__(kBlockThreads) poolBackward(const ResampleParams params, const PixelGrid grid) {
  if (itemIndex() >= grid.count) return;
  const Pixel<8> cell(grid);
  Pack<8> sums[kPoolStride][kPoolStride] = {};
  // A window of three also reaches the first pixels of the next cell.
#pragma unroll
  for (int up = kSide - kPoolStride; up >= 0; --up) {
#pragma unroll
    for (int back = kSide - kPoolStride; back >= 0; --back) {
      const int row = cell.row - up, column = cell.column - back;
      if (static_cast<unsigned>(row) >= params.height.output || static_cast<unsigned>(column) >= params.width.output)
        continue;
      const int64_t index = cell.inY(params, row, column);
      const Pack<8> gradient = loadPack<8>(params.y, index);
      uint32_t winners[8] = {};
      if (kMax) loadWinners({params.winners.data, DType::UInt8}, index, winners);
      const int clipped = clippedTaps<kSide>(params, row, column);
      const float weight = kMax ? 0.0f : averageWeight(params, row, column);
#pragma unroll
      for (int y = up * kPoolStride; y < min(kSide, (up + 1) * kPoolStride); ++y) {
#pragma unroll
        for (int x = back * kPoolStride; x < min(kSide, (back + 1) * kPoolStride); ++x) {
          Pack<8>& sum = sums[y % kPoolStride][x % kPoolStride];
#pragma unroll
          for (int lane = 0; lane < 8; ++lane) {
            if (!kMax) sum[lane] = fmaf(gradient[lane], weight, sum[lane]);
            if (kMax && winners[lane] == y * kSide + x - clipped) sum[lane] += gradient[lane];
          }
        }
      }
    }
  }
  forEachPixelFrom<kPoolStride>(
      params, cell, [&](int down, int across, int64_t index) { storePack(params.x, index, sums[down][across]); });
}

template <int kSide>
PixelKernel poolKernel(const ResampleParams& params) {
  if (params.takesMaximum()) return params.backward ? poolBackward<kSide, true> : poolForward<kSide, true>;
  return params.backward ? poolBackward<kSide, false> : poolForward<kSide, false>;
}

}  // namespace

bool tryPoolByCells(CudaContext& context, const ResampleParams& params) {
  const int side = params.height.kernel;
  const bool suits = (params.kind == Kind::Max || params.kind == Kind::Average) && (side == 2 || side == 3) &&
                     params.width.kernel == side && params.height.stride == kPoolStride &&
                     params.width.stride == kPoolStride && params.channels % 8 == 0 && isHalf(params.x.dtype);
  if (!suits) return false;
  const auto sizeOf = [&](const ResampleAxis& axis) {
    return params.backward ? ceilDiv(axis.padBefore + axis.input, kPoolStride) : axis.output;
  };
  context.host().noteKernel("resample.cells");
  launchByImages<8>(context, params, side == 2 ? poolKernel<2>(params) : poolKernel<3>(params), sizeOf(params.height),
                    sizeOf(params.width));
  return true;
}

}  // namespace halfcore::cuda
