// Square depthwise filters of halves at stride 1. A thread has two channels, and slides a strip of four columns down
// the image. Its filter stays in registers, and each row is loaded and widened once for all the taps that meet it.
#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/conv/depthwise.h"
#include "cuda/kernels/conv/tap_sums.h"
#include "cuda/kernels/norm/partial_moments.h"

namespace halfcore::cuda {
namespace {

constexpr int kStrip = 4;
constexpr int kPair = 2;
// The most that leaves registers enough.
template <int kTaps>
constexpr int kResidentBlocks = kTaps == 3 ? 2 : 1;

// A slide is a strip's way down `rows` rows. Slides go across first, so that a block shares columns in the L1 cache.
struct SlideGrid {
  ColumnTiling pairs;
  int rows;
  Divider across, down;
  int count;

  SlideGrid(const DeviceTraits& device, const Windows& windows, int64_t fewestRows)
      : pairs(windows.channels / kPair, kWarpSize), across(ceilDiv(windows.width.output, kStrip)) {
    // A long slide rereads fewer rows of its neighbour, and a short one leaves more threads.
    constexpr int64_t kThreadsPerMultiprocessor = 1024;
    const int64_t strips = int64_t{windows.images} * windows.height.output * across.divisor() * pairs.columns;
    const int64_t wanted =
        std::clamp(strips / (device.multiprocessors * kThreadsPerMultiprocessor), fewestRows, 4 * fewestRows);
    down = Divider(ceilDiv(windows.height.output, wanted));
    rows = ceilDiv(windows.height.output, down.divisor());
    count = windows.images * down.divisor() * across.divisor();
  }

  int blockRows() const { return ceilDiv(count, pairs.height); }
};

// kCount neighbouring pixels of each row in turn, from a corner that may lie in the padding, which reads as zeros.
template <int kCount>
class RowReader {
 public:
  struct Raw {
    uint32_t words[kCount];
  };

  HC_DEVICE RowReader(const void* data, int image, int height, int width, int pitch, int pair, int top, int left)
      : line_(static_cast<const uint32_t*>(data) + ((int64_t{image} * height + top) * width + left) * pitch + pair),
        linePitch_(int64_t{width} * pitch),
        pitch_(pitch) {
#pragma unroll
    for (int at = 0; at < kCount; ++at) inside_ |= (static_cast<unsigned>(left + at) < width) << at;
  }

  HC_DEVICE Raw next(bool exists) {
    Raw raw{};
    const uint32_t wanted = exists ? inside_ : 0;
    const uint32_t* pixel = line_;
#pragma unroll
    for (int at = 0; at < kCount; ++at, pixel += pitch_) {
      if (wanted >> at & 1) raw.words[at] = *pixel;
    }
    line_ += linePitch_;
    return raw;
  }

 private:
  const uint32_t* line_;
  int64_t linePitch_, pitch_;
  uint32_t inside_ = 0;  // A bit for each column.
};

struct Slide {
  int image, x, firstY, rows, columns;

  // A thread that has no slide gets no rows.
  HC_DEVICE Slide(const SlideGrid& grid, const Windows& windows, const ColumnPlace& place)
      : image(place.blockRow * grid.pairs.height + place.y) {
    const bool exists = place.active && image < grid.count;
    x = peel(image, grid.across) * kStrip;
    firstY = peel(image, grid.down) * grid.rows;
    rows = exists ? max(0, min(grid.rows, windows.height.output - firstY)) : 0;
    columns = min(kStrip, windows.width.output - x);
  }

  // Calls visit(step, inputs) for each row of the image that it reads. At step s, tap t meets the slide's row s - t.
  template <DType kDType, int kTaps, class Visit>
  HC_DEVICE void forEachRow(const Depthwise& problem, int pair, Visit visit) const {
    constexpr int kInputs = kStrip + kTaps - 1;
    const Windows& windows = problem.windows;
    RowReader<kInputs> reader(problem.image.data, image, windows.height.input, windows.width.input,
                              windows.channels / kPair, pair, firstY + windows.height.start, x + windows.width.start);
    const int steps = rows > 0 ? rows + kTaps - 1 : 0;
    const auto fetch = [&](int step) {
      const int row = firstY + windows.height.start + step;
      return reader.next(step < steps && static_cast<unsigned>(row) < windows.height.input);
    };
    auto next = fetch(0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      float2 inputs[kInputs];
#pragma unroll
      for (int at = 0; at < kInputs; ++at) inputs[at] = widenPair(next.words[at], kDType);
      next = fetch(step + 1);
      visit(step, inputs);
    }
  }
};

HC_DEVICE void addProduct(float2& sum, float2 a, float2 b) { sum = {fmaf(a.x, b.x, sum.x), fmaf(a.y, b.y, sum.y)}; }

// Folds the block's threads' values for each channel, and calls use(channel, total). The whole block must call it.
template <class Value, class Merge, class Use>
HC_DEVICE void mergeChannels(const SlideGrid& grid, const ColumnPlace& place, Value first, Value second, Merge merge,
                             Use use) {
  __shared__ Value table[kBlockThreads * kPair];
  __syncthreads();
  table[threadIdx.x * kPair] = first;
  table[threadIdx.x * kPair + 1] = second;
  __syncthreads();
  const int blockChannels = grid.pairs.width.divisor() * kPair;
  const int channel = place.firstColumn * kPair + threadIdx.x;
  if (threadIdx.x >= blockChannels || channel >= grid.pairs.columns * kPair) return;
  Value total = table[threadIdx.x];
#pragma unroll 1
  for (int y = 1; y < grid.pairs.height; ++y) total = merge(total, table[y * blockChannels + threadIdx.x]);
  use(channel, total);
}

// Sums are of distances from the first value, so they cannot cancel badly.
struct ShiftedSums {
  float origin, sum, squares;

  HC_DEVICE void add(float value) {
    sum += value - origin;
    squares = fmaf(value - origin, value - origin, squares);
  }
  HC_DEVICE math::Moments<float> moments(int count) const {
    const float shift = count > 0 ? sum / static_cast<float>(count) : 0.0f;
    return {static_cast<float>(count), origin + shift, math::relu(squares - sum * shift)};
  }
};

// Each sum has the order, and so the bits, of depthwise.cu's.
template <DType kDType, int kTaps>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<kTaps>)
    filterSlides(const Depthwise problem, const SlideGrid grid, const uint32_t* weights, const float* bias,
                 Activation activation, const __grid_constant__ Output out, const PartialMoments moments) {
  const ColumnPlace place(grid.pairs);
  const Slide slide(grid, problem.windows, place);
  const int pair = min(place.column, grid.pairs.columns - 1);
  float2 filter[kTaps * kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps * kTaps; ++tap)
    filter[tap] = widenPair(weights[int64_t{tap} * grid.pairs.columns + pair], kDType);
  const float2 offset = bias != nullptr ? float2{bias[kPair * pair], bias[kPair * pair + 1]} : float2{};
  uint16_t* target = static_cast<uint16_t*>(out.array.data) + slide.image * out.imageStride +
                     slide.firstY * out.lineStride + slide.x * out.rowStride + kPair * pair;

  float2 sums[kTaps][kStrip] = {};  // Row t has met the taps up to t.
  ShiftedSums low{}, high{};
  slide.forEachRow<kDType, kTaps>(problem, pair, [&](int step, const float2* inputs) {
#pragma unroll
    for (int tapY = kTaps - 1; tapY >= 0; --tapY) {
#pragma unroll
      for (int output = 0; output < kStrip; ++output) {
        float2 sum = tapY > 0 ? sums[tapY - 1][output] : float2{};
#pragma unroll
        for (int tapX = 0; tapX < kTaps; ++tapX) addProduct(sum, inputs[output + tapX], filter[tapY * kTaps + tapX]);
        sums[tapY][output] = sum;
      }
    }
    if (step < kTaps - 1) return;
    auto values = packOf<kStrip * kPair>([&](int at) {
      return at % kPair == 0 ? sums[kTaps - 1][at / kPair].x + offset.x : sums[kTaps - 1][at / kPair].y + offset.y;
    });
    activatePack(activation, values);
    uint32_t words[kStrip];
#pragma unroll
    for (int output = 0; output < kStrip; ++output) {
      words[output] = narrowPair(values[kPair * output], values[kPair * output + 1], kDType);
      if (output < slide.columns) *reinterpret_cast<uint32_t*>(target + output * out.rowStride) = words[output];
    }
    target += out.lineStride;
    if (moments.data == nullptr) return;
#pragma unroll
    for (int output = 0; output < kStrip; ++output) {
      const float2 stored = widenPair(words[output], kDType);
      if (output == 0 && step == kTaps - 1) low.origin = stored.x, high.origin = stored.y;
      if (output < slide.columns) low.add(stored.x), high.add(stored.y);
    }
  });
  if (moments.data == nullptr) return;
  using Moments = math::Moments<float>;
  const int count = slide.rows * slide.columns;
  mergeChannels(
      grid, place, low.moments(count), high.moments(count), [](Moments a, Moments b) { return math::merge(a, b); },
      [&](int channel, Moments total) { moments.set(place.blockRow, channel, total); });
}

template <DType kDType, int kTaps>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<kTaps>)
    correlateSlides(const Depthwise problem, const SlideGrid grid, const void* gradient, float* partials) {
  const Windows& windows = problem.windows;
  const ColumnPlace place(grid.pairs);
  const Slide slide(grid, windows, place);
  RowReader<kStrip> reader(gradient, slide.image, windows.height.output, windows.width.output, grid.pairs.columns,
                           place.column, slide.firstY, slide.x);
  float2 sums[kTaps * kTaps] = {};
  float2 recent[kTaps][kStrip] = {};  // The gradient's row that each tap meets.
  auto next = reader.next(slide.rows > 0);
  slide.forEachRow<kDType, kTaps>(problem, place.column, [&](int step, const float2* inputs) {
#pragma unroll
    for (int output = 0; output < kStrip; ++output) {
#pragma unroll
      for (int age = 1; age < kTaps; ++age) recent[kTaps - age][output] = recent[kTaps - age - 1][output];
      recent[0][output] = widenPair(next.words[output], kDType);
    }
    next = reader.next(step + 1 < slide.rows);
    // Outputs that do not exist are skipped, since their zeros would turn an infinite pixel into NaN.
#pragma unroll
    for (int tapY = 0; tapY < kTaps; ++tapY) {
      if (static_cast<unsigned>(step - tapY) >= slide.rows) continue;
#pragma unroll
      for (int output = 0; output < kStrip; ++output) {
        if (output > 0 && output >= slide.columns) continue;
#pragma unroll
        for (int tapX = 0; tapX < kTaps; ++tapX)
          addProduct(sums[tapY * kTaps + tapX], inputs[output + tapX], recent[tapY][output]);
      }
    }
  });
#pragma unroll
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    mergeChannels(grid, place, sums[tap].x, sums[tap].y, Plus{}, [&](int channel, float total) {
      partials[(int64_t{place.blockRow} * kTaps * kTaps + tap) * TapSums::pitchOf(windows.channels) + channel] = total;
    });
  }
}

// Calls body(dtype, taps), with both as constants.
template <class Body>
void withSlidingKernel(CudaContext& context, const char* family, const Depthwise& problem, Body body) {
  const int taps = problem.windows.width.taps;
  context.host().noteKernel((std::string(family) + ".depthwise.sliding" + std::to_string(taps)).c_str());
  withFloatType(problem.image.dtype, [&](auto dtype) {
    if constexpr (isHalf(dtype.value))
      taps == 3 ? body(dtype, std::integral_constant<int, 3>{}) : body(dtype, std::integral_constant<int, 5>{});
  });
}

}  // namespace

bool canSlide(const Depthwise& problem, DType other) {
  const Windows& windows = problem.windows;
  const auto suits = [&](const WindowAxis& axis) {
    return axis.taps == windows.width.taps && (axis.taps == 3 || axis.taps == 5) && axis.stride == 1 &&
           axis.dilation == 1;
  };
  return isHalf(other) && other == problem.image.dtype && windows.channels % kPair == 0 && suits(windows.height) &&
         suits(windows.width);
}

void filterBySliding(CudaContext& context, const char* family, const Depthwise& problem, const void* weights,
                     const float* bias, Activation activation, const Output& out, float* moments) {
  const SlideGrid grid(context.traits(), problem.windows, 16);
  const int64_t parts = moments != nullptr ? grid.blockRows() : 0;
  const Scratch storage(context.host(), PartialMoments::bytesFor(parts, problem.windows.channels));
  const PartialMoments partials{parts > 0 ? storage.as<float>() : nullptr, parts, problem.windows.channels};
  withSlidingKernel(context, family, problem, [&](auto dtype, auto taps) {
    context.launch(filterSlides<dtype.value, taps.value>, grid.pairs.grid(grid.blockRows()), problem, grid,
                   static_cast<const uint32_t*>(weights), bias, activation, out, partials);
  });
  if (moments != nullptr) mergeMoments(context, partials, moments);
}

void correlateBySliding(CudaContext& context, const Depthwise& problem, Array gradient, Array weights) {
  // Longer slides, since each ends by merging every tap's sums.
  const SlideGrid grid(context.traits(), problem.windows, 32);
  const TapSums sums(context, grid.blockRows(), problem.windows.taps(), problem.windows.channels);
  withSlidingKernel(context, "conv.weight", problem, [&](auto dtype, auto taps) {
    context.launch(correlateSlides<dtype.value, taps.value>, grid.pairs.grid(grid.blockRows()), problem, grid,
                   gradient.data, sums.partials());
  });
  sums.finish(static_cast<float*>(weights.data));
}

}  // namespace halfcore::cuda
