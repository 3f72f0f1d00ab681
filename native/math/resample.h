#pragma once

#include "core/families/resample.h"
#include "math/lanes.h"

namespace halfcore::math {

// Every kind of resampling is separable. Along one axis an output reads the inputs [begin, end), and but for Max it is
// their sum, each times its row's weight and its column's.
struct Taps {
  int begin, end;
  float firstWeight, otherWeight;

  HC_INLINE bool contains(int input) const { return input >= begin && input < end; }
  HC_INLINE float weight(int input) const { return input == begin ? firstWeight : otherWeight; }
};

HC_INLINE int clampIndex(int64_t index, int low, int high) {
  return static_cast<int>(index < low ? low : (index > high ? high : index));
}

// Never empty for Max.
HC_INLINE Taps tapsOf(ResampleParams::Kind kind, const ResampleAxis& axis, int output) {
  using Kind = ResampleParams::Kind;
  const int last = axis.input - 1;
  const auto position = static_cast<float>(output);
  if (kind == Kind::Nearest || kind == Kind::NearestExact) {
    const float place = kind == Kind::Nearest ? position : position + 0.5f;
    const int source = clampIndex(static_cast<int>(lesser(place * axis.scale, 2e9f)), 0, last);
    return {source, source + 1, 1.0f, 0.0f};
  }
  if (kind == Kind::Bilinear) {
    const float center = axis.alignCorners ? position * axis.scale : fma(position + 0.5f, axis.scale, -0.5f);
    const int source = clampIndex(static_cast<int>(lesser(center, 2e9f)), 0, last);
    const float fraction = center - static_cast<float>(source);
    if (source == last || fraction <= 0) return {source, source + 1, 1.0f, 0.0f};
    return {source, source + 2, 1.0f - fraction, fraction};
  }
  if (kind == Kind::Adaptive || kind == Kind::AdaptiveMax) {
    const auto begin = static_cast<int>(int64_t{output} * axis.input / axis.output);
    const auto end = static_cast<int>(((int64_t{output} + 1) * axis.input + axis.output - 1) / axis.output);
    const float weight = 1.0f / static_cast<float>(end - begin);
    return {begin, end, weight, weight};
  }
  // The overhang that ceil mode adds beyond the padding never counts towards an average.
  const int start = output * axis.stride - axis.padBefore;
  const int stop = clampIndex(start + axis.kernel, start + 1, axis.input + axis.padAfter);
  const int begin = clampIndex(start, 0, last);
  const int end = clampIndex(stop, 1, axis.input);
  const float weight = 1.0f / static_cast<float>(axis.countsPadding ? stop - start : end - begin);
  return {begin, end, weight, weight};
}

struct OutputRange {
  int begin, end;
};

// Holds every output whose taps contain `input`, and maybe a few more, so that backward can gather without atomics.
HC_INLINE OutputRange readersOf(ResampleParams::Kind kind, const ResampleAxis& axis, int input) {
  using Kind = ResampleParams::Kind;
  if (kind == Kind::Max || kind == Kind::Average) {
    const int padded = input + axis.padBefore;
    return {padded < axis.kernel ? 0 : (padded - axis.kernel) / axis.stride + 1,
            clampIndex(padded / axis.stride + 1, 0, axis.output)};
  }
  if (kind == Kind::Adaptive || kind == Kind::AdaptiveMax) {
    return {static_cast<int>(int64_t{input} * axis.output / axis.input),
            static_cast<int>(((int64_t{input} + 1) * axis.output + axis.input - 1) / axis.input)};
  }
  if (axis.scale == 0) return {0, axis.output};
  const auto position = static_cast<float>(input);
  const float low = (kind != Kind::Bilinear ? position : position - 1.0f) / axis.scale * 0.999999f - 1.0f;
  const float high = (kind != Kind::Bilinear ? position + 1.0f : position + 1.5f) / axis.scale * 1.000001f + 1.0f;
  return {clampIndex(static_cast<int>(lesser(greater(low, 0.0f), 2e9f)), 0, axis.output),
          input == axis.input - 1 ? axis.output : clampIndex(static_cast<int>(lesser(high, 2e9f)), 0, axis.output)};
}

}  // namespace halfcore::math
