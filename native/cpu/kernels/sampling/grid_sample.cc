// The taps are found with points as the lanes, and applied with channels as the lanes.
#include "cpu/kernels/sampling/channels.h"
#include "cpu/kernels/sampling/image_bands.h"
#include "math/sampling.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int kMostTaps = 16;
constexpr int kMostAxes = 3;

// The taps of a vector of one image's points.
struct PointTaps {
  int64_t count;
  int taps;
  Ints pixels[kMostTaps];  // Negative outside the image.
  Floats weights[kMostTaps];
  Floats slopes[kMostAxes][kMostTaps];
  Floats poison;

  // `first` counts the points of all images.
  template <bool kWithSlopes>
  HC_INLINE void find(const GridSampleParams& params, int64_t first, int64_t points) {
    count = points;
    poison = Floats{};
    math::GridTap<Vec> along[kMostAxes][4];
    along[2][0] = {0.0f, 1.0f, 0.0f};
    for (int axis = 0; axis < params.axes; ++axis) {
      Floats coordinates{};
      for (int64_t point = 0; point < points; ++point)
        coordinates[point] = params.grid[(first + point) * params.axes + axis];
      const math::GridPlace<Vec> place(params, axis, coordinates);
      poison = (place.poison() + poison).lanes;
      for (int tap = 0; tap < params.tapsAlong(axis); ++tap) along[axis][tap] = place.tap(tap);
    }
    taps = 0;
    const auto whole = [](const math::GridTap<Vec>& tap)
                           HC_LAMBDA { return __builtin_convertvector(tap.pixel.lanes, Ints); };
    for (int k = 0; k < params.tapsAlong(2); ++k) {
      for (int j = 0; j < params.tapsAlong(1); ++j) {
        for (int i = 0; i < params.tapsAlong(0); ++i, ++taps) {
          const math::GridTap<Vec>&x = along[0][i], &y = along[1][j], &z = along[2][k];
          const Ints outside = (whole(x) | whole(y) | whole(z)) >> 31;
          pixels[taps] = ((whole(z) * params.height + whole(y)) * params.width + whole(x)) | outside;
          weights[taps] = (x.weight * y.weight * z.weight).lanes;
          if (!kWithSlopes) continue;
          slopes[0][taps] = (x.slope * y.weight * z.weight).lanes;
          slopes[1][taps] = (x.weight * y.slope * z.weight).lanes;
          slopes[2][taps] = (x.weight * y.weight * z.slope).lanes;
        }
      }
    }
  }
};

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
  // A load must wait for a masked store that overlaps it, as those of a colour image's neighbouring pixels would.
  constexpr int64_t kFewChannels = 4;
  for (int64_t point = 0; point < taps.count; ++point) {
    forChannels(channelCount, [&](auto channels) HC_LAMBDA {
      Vec upstream[channels.kVectors];
      loadSeveral(gradient, point * channelCount + channels.first, upstream, channels.part);
      for (int tap = 0; tap < taps.taps; ++tap) {
        const int64_t pixel = taps.pixels[tap][point];
        if (pixel < begin || pixel >= end) continue;
        float* target = sums + (pixel - begin) * channelCount;
        if (channels.kVectors > 1 || channelCount > kFewChannels) {
          addToPixel(target, taps.weights[tap][point], upstream, channels);
          continue;
        }
        HC_UNROLL
        for (int c = 0; c < kFewChannels; ++c) {
          if (c < channelCount) target[c] += taps.weights[tap][point] * upstream[0].lanes[c];
        }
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
      withFloatType(image.dtype, [&](auto dtype) HC_LAMBDA {
        sample<dtype>(taps, image.data, advance(params.y, first * channels), channels);
      });
    });
  }
  if (params.gradGrid != nullptr) {
    forAllPoints<true>(context, params, [&](const PointTaps& taps, Array image, int64_t first) {
      withFloatType(image.dtype, [&](auto dtype) HC_LAMBDA {
        differentiateGrid<dtype>(taps, image.data, advance(params.gradient, first * channels), channels, params.axes,
                                 params.gradGrid + first * params.axes);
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
                     scatterPoints(taps, advance(params.gradient, first * channels), channels, begin, end, sums);
                   }
                 });
}

}  // namespace halfcore::HC_ISA
