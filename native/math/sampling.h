#pragma once

#include "core/families/sampling.h"
#include "math/lanes.h"

namespace halfcore::math {

template <class F>
HC_INLINE F clamped(F x, float low, float high) {
  return select(x < low, F(low), select(x > high, F(high), x));
}

// One pixel that a grid's point reads along one axis.
template <class F>
struct GridTap {
  F pixel;  // -1 outside the image.
  F weight;
  F slope;  // Of the weight, by the point's coordinate.
};

// A grid's point along one axis.
template <class F>
class GridPlace {
 public:
  HC_INLINE GridPlace(const GridSampleParams& params, int axis, F coordinate)
      : params_(params), last_(static_cast<float>(params.sizeAlong(axis) - 1)) {
    const float halfSpan = 0.5f * (params.alignCorners ? last_ : last_ + 1);
    slope_ = halfSpan;
    position_ = fma(coordinate, slope_, F(0.5f * last_));
    // Bicubic pads each tap, and the others the point.
    if (params.mode != Mode::Bicubic) position_ = padded(position_, slope_);
    // Further out, every tap is as far outside, and a finite position keeps the weights finite.
    if (params.padding != Padding::Reflection) position_ = clamped(position_, -4.0f, last_ + 4);
  }

  // 0, or NaN if the place is lost. Every tap is then outside.
  HC_INLINE F poison() const { return position_ * 0.0f; }

  HC_INLINE GridTap<F> tap(int number) const {
    const F base = floor(position_);
    const F fraction = position_ - base;
    if (params_.mode == Mode::Nearest) return {inside(rint(position_)), 1.0f, 0.0f};
    if (params_.mode == Mode::Bilinear) {
      if (number == 0) return {inside(base), 1.0f - fraction, -slope_};
      return {inside(base + 1.0f), fraction, slope_};
    }
    // Keys' cubic, with a = -0.75.
    const auto offset = static_cast<float>(number - 1);
    const F d = abs(fraction - offset);
    const bool isNear = number == 1 || number == 2;
    const F weight = isNear ? (1.25f * d - 2.25f) * d * d + 1.0f : -0.75f * (d - 1.0f) * (d - 2.0f) * (d - 2.0f);
    const F slope = isNear ? (3.75f * d - 4.5f) * d : (7.5f - 2.25f * d) * d - 6.0f;
    F unused = 0.0f;
    return {inside(padded(base + offset, unused)), weight, (number < 2 ? slope : -slope) * slope_};
  }

 private:
  using Mode = GridSampleParams::Mode;
  using Padding = GridSampleParams::Padding;

  HC_INLINE F inside(F pixel) const { return select(pixel >= 0.0f && pixel <= last_, pixel, F(-1.0f)); }

  HC_INLINE F padded(F position, F& slope) const {
    if (params_.padding == Padding::Zeros) return position;
    const float edge = params_.alignCorners ? 0.0f : -0.5f;
    const float span = last_ - 2 * edge;
    if (params_.padding == Padding::Reflection && span > 0) {
      const F phase = (position - edge) - 2 * span * floor((position - edge) / (2 * span));
      slope = select(phase > span, -slope, slope);
      position = select(phase > span, 2 * span - phase, phase) + edge;
    }
    slope = select(position <= 0.0f || position >= last_, F(0.0f), slope);
    return clamped(position, 0.0f, last_);
  }

  const GridSampleParams& params_;
  float last_;
  F position_, slope_;
};

struct PixelRange {
  int begin, end;

  HC_INLINE bool contains(int pixel) const { return pixel >= begin && pixel < end; }
};

// A box along one axis. A bin's mean of bilinear samples is separable: each pixel counts by its row's weight times its
// column's. So a pixel is read once, however many samples touch it, and backward can gather.
class RoiAxis {
 public:
  // `axis` is 0 across and 1 down.
  HC_INLINE RoiAxis(const RoiAlignParams& params, const float* roi, int axis)
      : size_(axis == 0 ? params.width : params.height) {
    const float shift = params.aligned ? -0.5f : 0.0f;
    start_ = fma(roi[1 + axis], params.spatialScale, shift);
    const float length = fma(roi[3 + axis], params.spatialScale, shift) - start_;
    isFinite_ = math::isFinite(length);
    binSize_ = (params.aligned || length > 1 ? length : 1.0f) /
               static_cast<float>(axis == 0 ? params.binsAcross : params.binsDown);
    samples_ = params.samplingRatio > 0 ? params.samplingRatio : wholeWithin(ceil(binSize_), kMostSamples);
    share_ = 1.0f / static_cast<float>(samples_ > 0 ? samples_ : 1);
    spacing_ = binSize_ / static_cast<float>(samples_ > 0 ? samples_ : 1);
  }

  HC_INLINE bool isFinite() const { return isFinite_; }

  // Holds every pixel that has weight in bins [begin, end).
  HC_INLINE PixelRange pixelsOf(int begin, int end) const {
    const float first = sampleAt(begin, 0);
    const float last = sampleAt(end - 1, samples_ - 1);
    return {wholeWithin(lesser(first, last), size_ - 1), wholeWithin(greater(greater(first, last), 0.0f) + 2, size_)};
  }

  HC_INLINE float weightOf(int bin, int pixel) const {
    constexpr int kFewSamples = 4;
    const auto place = static_cast<float>(pixel);
    PixelRange near{0, samples_};
    if (samples_ > kFewSamples && abs(spacing_) > 0x1p-10f) {
      const float centre = (place - sampleAt(bin, 0)) / spacing_;
      const float reach = 1 / abs(spacing_) + 1;
      near = {wholeWithin(centre - reach, samples_), wholeWithin(centre + reach + 1, samples_)};
    }
    const auto size = static_cast<float>(size_);
    float total = 0;
    for (int sample = near.begin; sample < near.end; ++sample) {
      // A sample within one pixel of the image counts as if on its edge, and one further out as zero.
      const float position = sampleAt(bin, sample);
      if (position >= -1 && position <= size)
        total += greater(1 - abs(clamped(position, 0.0f, size - 1) - place), 0.0f);
    }
    return total * share_;
  }

 private:
  static constexpr int kMostSamples = 1 << 24;

  // Rounded down, into [0, limit]. NaN gives 0.
  HC_INLINE static int wholeWithin(float x, int limit) {
    return x > 0 ? static_cast<int>(lesser(x, static_cast<float>(limit))) : 0;
  }

  HC_INLINE float sampleAt(int bin, int sample) const {
    return fma(static_cast<float>(sample) + 0.5f, spacing_, fma(static_cast<float>(bin), binSize_, start_));
  }

  int size_, samples_;
  float start_, binSize_, spacing_, share_;
  bool isFinite_;
};

struct Roi {
  static constexpr int kPadding = -1, kBadImage = -2;

  int image;
  RoiAxis across, down;

  HC_INLINE Roi(const RoiAlignParams& params, int64_t box)
      : image(imageOf(params, box)), across(params, params.rois + 5 * box, 0), down(params, params.rois + 5 * box, 1) {}

  HC_INLINE static int imageOf(const RoiAlignParams& params, int64_t box) {
    const float index = params.rois[5 * box];
    return index >= kPadding && index < static_cast<float>(params.batch) && index == floor(index)
               ? static_cast<int>(index)
               : kBadImage;
  }

  HC_INLINE bool readsImage() const { return image >= 0 && across.isFinite() && down.isFinite(); }
  // The result where it does not.
  HC_INLINE float filler() const { return image < 0 ? 0.0f : NAN; }
};

}  // namespace halfcore::math
