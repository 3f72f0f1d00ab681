#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/inline.h"

namespace halfcore::math {

// Formulas are generic in their lane type F: `float`, served by this file, or a CPU vector. A vector is constructed
// from a float, has + - * / and comparisons that also take a float on either side, masks with && || !, and overloads of
// the functions below in its own namespace.

HC_INLINE float select(bool condition, float a, float b) { return condition ? a : b; }
HC_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }
HC_INLINE float abs(float x) { return fabsf(x); }
HC_INLINE float sqrt(float x) { return sqrtf(x); }
HC_INLINE float floor(float x) { return floorf(x); }
HC_INLINE float ceil(float x) { return ceilf(x); }
HC_INLINE float rint(float x) { return rintf(x); }
HC_INLINE float exp(float x) { return expf(x); }
HC_INLINE float log(float x) { return logf(x); }
HC_INLINE float log1p(float x) { return log1pf(x); }
HC_INLINE float tanh(float x) { return tanhf(x); }
HC_INLINE float erf(float x) { return erff(x); }
HC_INLINE float sin(float x) { return sinf(x); }
HC_INLINE float cos(float x) { return cosf(x); }
HC_INLINE float atan(float x) { return atanf(x); }
HC_INLINE float atan2(float y, float x) { return atan2f(y, x); }
HC_INLINE float pow(float x, float y) { return powf(x, y); }
HC_INLINE float fmod(float x, float y) { return fmodf(x, y); }

constexpr float kLargestFloat = 3.402823466e38f;

template <class F>
HC_INLINE auto isNan(F x) {
  return !(x == x);  // NOLINT(misc-redundant-expression)
}

template <class F>
HC_INLINE auto isFinite(F x) {
  return abs(x) <= kLargestFloat;
}

// A NaN on either side wins.
template <class F>
HC_INLINE F greater(F a, F b) {
  return select(a > b || isNan(a), a, b);
}

template <class F>
HC_INLINE F lesser(F a, F b) {
  return select(a < b || isNan(a), a, b);
}

// The highest power's coefficient comes first.
template <class F, class... Rest>
HC_INLINE F polynomial(F x, float highest, Rest... rest) {
  F sum = highest;
  ((sum = fma(sum, x, F(rest))), ...);
  return sum;
}

template <class To, class From>
HC_INLINE To bitCast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace halfcore::math
