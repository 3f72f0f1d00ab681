// The taps are found with points as the lanes, and applied with channels as the lanes, unless there are few.
#include "cpu/kernels/sampling/channels.h"
#include "cpu/kernels/sampling/grid_colours.h"
#include "cpu/kernels/sampling/image_bands.h"

namespace halfcore::HC_ISA {
namespace {

// Calls body(taps, image, first point) on all threads.
template <bool kWithSlopes, class Body>
HC_INLINE void forAllPoints(const CpuContext& context, const GridSampleParams& params, const Body& body) {
  const int64_t vectors = divideUp(params.points, kLanes);
  const int64_t cost = kLanes * roundUp(params.channels, kLanes) * params.taps();
  parallelRanges(context, params.batch * vectors, cost, [&](int64_t begin, int64_t end) {
    PointTaps taps;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / vectors;
      const int64_t point = item % vectors * kLanes;
      const int64_t first = image * params.points + point;
      taps.find<kWithSlopes>(params, first, least(kLanes, params.points - point));
      body(taps, advance(params.x, image * params.pixels() * params.channels), first);
    }
  });
}

template <DType kDType>
void sample(const PointTaps& taps, const void* image, const Array y, int64_t channelCount) {
  const Array x{const_cast<void*>(image), kDType};
  for (int64_t point = 0; point < taps.count; ++point) {
    forChannels(channelCount, [&](auto channels) HC_LAMBDA {
      Vec sums[channels.kVectors];
      HC_UNROLL
      for (Vec& sum : sums) sum = 0.0f + taps.poison[point];
      for (int tap = 0; tap < taps.taps; ++tap) {
        const int64_t pixel = taps.pixels[tap][point];
        if (pixel >= 0) addWeighted(sums, taps.weights[tap][point], x, pixel * channelCount, channels);
      }
      storeSeveral(y, point * channelCount + channels.first, sums, channels.part);
    });
  }
}

template <DType kDType>
void differentiateGrid(const PointTaps& taps, const void* image, const Array gradient, int64_t channelCount, int axes,
                       float* gradGrid) {
  const Array x{const_cast<void*>(image), kDType};
  for (int64_t point = 0; point < taps.count; ++point) {
    Vec totals[kMostAxes] = {};
    forChannels(channelCount, [&](auto channels) HC_LAMBDA {
      Vec upstream[channels.kVectors], values[channels.kVectors];
      loadSeveral(gradient, point * channelCount + channels.first, upstream, channels.part);
      for (int tap = 0; tap < taps.taps; ++tap) {
        const int64_t pixel = taps.pixels[tap][point];
        if (pixel < 0) continue;
        loadSeveral(x, pixel * channelCount + channels.first, values, channels.part);
        Vec product = upstream[0] * values[0];
        HC_UNROLL
        for (int v = 1; v < channels.kVectors; ++v) product = fma(upstream[v], values[v], product);
        HC_UNROLL
        for (int axis = 0; axis < kMostAxes; ++axis)
          totals[axis] = fma(taps.slopes[axis][tap][point], product, totals[axis]);
      }
    });
    HC_UNROLL
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis < axes) gradGrid[point * axes + axis] = sumOfLanes(totals[axis]).lanes[0] + taps.poison[point];
    }
  }
}

void scatterPoints(const PointTaps& taps, const Array gradient, int64_t channelCount, int64_t begin, int64_t end,
                   float* sums) {
  for (int64_t point = 0; point < taps.count; ++point) {
    forChannels(channelCount, [&](auto channels) HC_LAMBDA {
      Vec upstream[channels.kVectors];
      loadSeveral(gradient, point * channelCount + channels.first, upstream, channels.part);
      for (int tap = 0; tap < taps.taps; ++tap) {
        const int64_t pixel = taps.pixels[tap][point];
        if (pixel >= begin && pixel < end)
          addToPixel(sums + (pixel - begin) * channelCount, taps.weights[tap][point], upstream, channels);
      }
    });
  }
}

}  // namespace

void gridSample(const CpuContext& context, const GridSampleParams& params) {
  context.host.noteKernel(params.gradient.data != nullptr ? "gridSample.backward" : "gridSample.forward");
  const int64_t channels = params.channels;
  if (params.y.data != nullptr) {
    forAllPoints<false>(context, params, [&](const PointTaps& taps, Array image, int64_t first) {
      const Array y = advance(params.y, first * channels);
      if (withColours(channels, [&](auto colours) HC_LAMBDA { colours.sample(taps, image, y); })) return;
      withFloatType(image.dtype, [&](auto dtype) HC_LAMBDA { sample<dtype>(taps, image.data, y, channels); });
    });
  }
  if (params.gradGrid != nullptr) {
    forAllPoints<true>(context, params, [&](const PointTaps& taps, Array image, int64_t first) {
      const Array gradient = advance(params.gradient, first * channels);
      float* gradGrid = params.gradGrid + first * params.axes;
      const auto ofColours = [&](auto colours)
                                 HC_LAMBDA { colours.differentiateGrid(taps, image, gradient, params.axes, gradGrid); };
      if (withColours(channels, ofColours)) return;
      withFloatType(image.dtype, [&](auto dtype) HC_LAMBDA {
        differentiateGrid<dtype>(taps, image.data, gradient, channels, params.axes, gradGrid);
      });
    });
  }
  if (params.gradX.data == nullptr) return;
  // Each band finds every point's taps, so there are only as many as the threads need.
  const int64_t bandPixels = divideUp(params.pixels(), divideUp(context.threads, params.batch));
  scatterByBands(context, params.gradX, params.batch, params.pixels(), channels, bandPixels,
                 [&](int64_t image, int64_t begin, int64_t end, float* sums, int) {
                   PointTaps taps;
                   for (int64_t point = 0; point < params.points; point += kLanes) {
                     const int64_t first = image * params.points + point;
                     taps.find<false>(params, first, least(kLanes, params.points - point));
                     const Array gradient = advance(params.gradient, first * channels);
                     const auto ofColours = [&](auto colours)
                                                HC_LAMBDA { colours.scatter(taps, gradient, begin, end, sums); };
                     if (!withColours(channels, ofColours)) scatterPoints(taps, gradient, channels, begin, end, sums);
                   }
                 });
}

}  // namespace halfcore::HC_ISA
