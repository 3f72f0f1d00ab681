#pragma once

#include "cpu/kernels/sampling/point_taps.h"

namespace halfcore::HC_ISA {

// gridSample of a photo, a mask or a flow field, whose channels would leave most lanes empty. The lanes stay points.
template <int kChannels>
class Colours {
 public:
  static void sample(const PointTaps& taps, Array image, Array y) {
    Vec sums[kChannels];
    HC_UNROLL
    for (Vec& sum : sums) sum = 0.0f + Vec(taps.poison);
    forEachTap(taps, image, [&](int tap, int channel, Vec value) HC_LAMBDA {
      sums[channel] = fma(taps.weights[tap], value, sums[channel]);
    });
    withFloatType(y.dtype, [&](auto dtype) HC_LAMBDA {
      Planes<dtype> planes;
      HC_UNROLL
      for (int channel = 0; channel < kChannels; ++channel) store(planes.bits[channel], dtype, 0, sums[channel]);
      for (int64_t point = 0; point < taps.count; ++point) planes.write(point, y.data);
    });
  }

  static void differentiateGrid(const PointTaps& taps, Array image, Array gradient, int axes, float* gradGrid) {
    Vec upstream[kChannels], totals[] = {0.0f, 0.0f, 0.0f}, product = 0.0f;
    loadPoints(gradient, taps.count, upstream);
    forEachTap(taps, image, [&](int tap, int channel, Vec value) HC_LAMBDA {
      product = channel == 0 ? upstream[0] * value : fma(upstream[channel], value, product);
      if (channel + 1 < kChannels) return;
      product = select(isInside(taps, tap), product, 0.0f);
      HC_UNROLL
      for (int axis = 0; axis < kMostAxes; ++axis) totals[axis] = fma(taps.slopes[axis][tap], product, totals[axis]);
    });
    Floats slopes[kMostAxes];
    HC_UNROLL
    for (int axis = 0; axis < kMostAxes; ++axis) slopes[axis] = totals[axis].lanes + taps.poison;
    for (int64_t point = 0; point < taps.count; ++point) {
      HC_UNROLL
      for (int axis = 0; axis < kMostAxes; ++axis) {
        if (axis < axes) gradGrid[point * axes + axis] = slopes[axis][point];
      }
    }
  }

  // `sums` holds pixels [begin, end).
  static void scatter(const PointTaps& taps, Array gradient, int64_t begin, int64_t end, float* sums) {
    Vec upstream[kChannels];
    loadPoints(gradient, taps.count, upstream);
    for (int tap = 0; tap < taps.taps; ++tap) {
      Floats terms[kChannels];
      HC_UNROLL
      for (int channel = 0; channel < kChannels; ++channel)
        terms[channel] = upstream[channel].lanes * taps.weights[tap];
      for (int64_t point = 0; point < taps.count; ++point) {
        const int64_t pixel = taps.pixels[tap][point];
        if (pixel < begin || pixel >= end) continue;
        HC_UNROLL
        for (int channel = 0; channel < kChannels; ++channel)
          sums[(pixel - begin) * kChannels + channel] += terms[channel][point];
      }
    }
  }

 private:
  // A vector's worth of pixels as they are stored, channel by channel.
  template <DType kDType>
  struct Planes {
    static constexpr int kBytes = kDType == DType::Float32 ? 4 : 2;
    alignas(sizeof(Floats)) char bits[kChannels][kLanes * kBytes];

    HC_INLINE void read(int64_t lane, const void* pixels, int64_t pixel) {
      HC_UNROLL
      for (int channel = 0; channel < kChannels; ++channel)
        __builtin_memcpy(bits[channel] + lane * kBytes,
                         static_cast<const char*>(pixels) + (pixel * kChannels + channel) * kBytes, kBytes);
    }
    HC_INLINE void write(int64_t lane, void* pixels) const {
      HC_UNROLL
      for (int channel = 0; channel < kChannels; ++channel)
        __builtin_memcpy(static_cast<char*>(pixels) + (lane * kChannels + channel) * kBytes,
                         bits[channel] + lane * kBytes, kBytes);
    }
    HC_INLINE Vec operator[](int channel) const { return load(bits[channel], kDType, 0); }
  };

  HC_INLINE static Mask isInside(const PointTaps& taps, int tap) { return toFloats(taps.pixels[tap]) >= 0.0f; }

  // Calls body(tap, channel, values), with zeros outside the image.
  template <class Body>
  HC_INLINE static void forEachTap(const PointTaps& taps, Array image, const Body& body) {
    withFloatType(image.dtype, [&](auto dtype) HC_LAMBDA {
      // All are gathered first: a vector's load would wait for the stores just before it.
      Planes<dtype> planes[kMostTaps];
      for (int tap = 0; tap < taps.taps; ++tap) {
        const Ints pixels = taps.pixels[tap] & ~(taps.pixels[tap] >> 31);
        HC_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) planes[tap].read(lane, image.data, pixels[lane]);
      }
      for (int tap = 0; tap < taps.taps; ++tap) {
        HC_UNROLL
        for (int channel = 0; channel < kChannels; ++channel)
          body(tap, channel, select(isInside(taps, tap), planes[tap][channel], 0.0f));
      }
    });
  }

  HC_INLINE static void loadPoints(Array points, int64_t count, Vec (&values)[kChannels]) {
    withFloatType(points.dtype, [&](auto dtype) HC_LAMBDA {
      Planes<dtype> planes;
      HC_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) planes.read(lane, points.data, least(lane, count - 1));
      HC_UNROLL
      for (int channel = 0; channel < kChannels; ++channel) values[channel] = planes[channel];
    });
  }
};

// Calls body(Colours<channels>), and returns true, if the channels are that few.
template <class Body>
HC_INLINE bool withColours(int64_t channels, const Body& body) {
  if (channels == 1) body(Colours<1>{});
  if (channels == 2) body(Colours<2>{});
  if (channels == 3) body(Colours<3>{});
  return channels <= 3;
}

}  // namespace halfcore::HC_ISA
