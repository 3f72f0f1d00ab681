#pragma once

#include "cpu/simd/vector.h"
#include "math/lanes.h"

// exp, log, log1p, tanh and erf are within 3 units in the last place over the whole range, subnormals included.
namespace halfcore::HC_ISA {

constexpr float kInfinity = __builtin_inff();

// Log 2 in two parts. The first has so few digits that its product with an exponent is exact.
constexpr float kLog2High = 0x1.62e4p-1f;
constexpr float kLog2Low = 1.42860682e-6f;

// The highest power's coefficient comes first.
template <class... Rest>
HC_INLINE Vec polynomial(Vec x, Vec sum, Rest... rest) {
  ((sum = fma(sum, x, rest)), ...);
  return sum;
}

HC_INLINE Vec powerOfTwo(Ints exponent) { return fromWords(Words(exponent + 127) << 23); }

// e^x = 2^exponent * (1 + excess)
struct Exponential {
  Ints exponent;
  Vec excess;
};

HC_INLINE Exponential splitExponential(Vec x) {
  const Vec rounder = 0x1.8p23f;  // Adding it leaves the nearest whole number in the low bits.
  const Vec shifted = fma(x, 1.44269504f, rounder);
  const Vec whole = shifted - rounder;
  const Vec r = fma(whole, -kLog2Low, fma(whole, -kLog2High, x));
  const Vec series = polynomial(r, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f);
  return {Ints(wordsOf(shifted) - wordsOf(rounder)), fma(r * r, series, r)};
}

HC_INLINE Vec exp(Vec x) {
  const Exponential split = splitExponential(min(89.0f, max(-104.0f, x)));
  // Two factors reach both the subnormals and infinity.
  const Ints half = split.exponent >> 1;
  return (split.excess + 1.0f) * powerOfTwo(half) * powerOfTwo(split.exponent - half);
}

HC_INLINE Vec tanh(Vec x) {
  const Exponential split = splitExponential(min(20.0f, 2.0f * abs(x)));
  const Vec scale = powerOfTwo(split.exponent);
  const Vec growth = fma(split.excess, scale, scale - 1.0f);  // e^2|x| - 1
  return withSignOf(growth / (growth + 2.0f), x);
}

HC_INLINE Vec log(Vec x) {
  const Mask isSubnormal = x < 0x1p-126f;
  const Words bits = wordsOf(select(isSubnormal, x * 0x1p24f, x));
  const Ints shift = Ints(bits - 0x3f3504f3) >> 23;  // Leaves a mantissa in [sqrt(1/2), sqrt(2)).
  const Vec exponent = toFloats(shift) - select(isSubnormal, Vec(24.0f), Vec(0.0f));
  // log(1 + f) = 2 atanh(s), and 2s = f - s * f, which keeps the rounding of s out of the leading term.
  const Vec f = fromWords(bits - (Words(shift) << 23)) - 1.0f;
  const Vec s = f / (f + 2.0f);
  const Vec tail = s * s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
  const Vec result = fma(exponent, kLog2High, f + fma(s, tail - f, exponent * kLog2Low));
  const Vec special = select(x == 0.0f, Vec(-kInfinity), select(x < 0.0f, Vec(__builtin_nanf("")), x));
  return select(x > 0.0f && x < kInfinity, result, special);
}

HC_INLINE Vec log1p(Vec x) {
  const Vec sum = x + 1.0f;
  const Vec lost = select(sum > 0.0f && sum < kInfinity, (x - (sum - 1.0f)) / sum, Vec(0.0f));
  return select(sum == 1.0f, x, log(sum) + lost);
}

// The polynomials interpolate at Chebyshev points: erf(x) / x in x^2 on [0, 1], and log erfc(1 + t) on [0, 3].
HC_INLINE Vec erf(Vec x) {
  const Vec near = x * polynomial(x * x, 7.87587505e-05f, -0.000801686428f, 0.00518908742f, -0.026854212f, 0.112835947f,
                                  -0.376126267f, 1.12837917f);
  const Vec t = min(3.0f, abs(x) - 1.0f);
  const Vec far = 1.0f - exp(polynomial(t, 1.63715142e-06f, -3.29608314e-05f, 0.000320239567f, -0.00205430096f,
                                        0.010077808f, -0.0415757404f, -0.843104742f, -2.6389677f, -1.84960551f));
  return select(abs(x) >= 1.0f, withSignOf(far, x), near);
}

// The rest are rare in networks, and come from the C library a lane at a time.
template <class Function>
HC_INLINE Vec byLane(Vec a, Vec b, const Function& function) {
  Vec result = 0.0f;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = function(a.lanes[lane], b.lanes[lane]);
  return result;
}

HC_INLINE Vec sin(Vec x) {
  return byLane(x, x, [](float a, float) HC_LAMBDA { return sinf(a); });
}
HC_INLINE Vec cos(Vec x) {
  return byLane(x, x, [](float a, float) HC_LAMBDA { return cosf(a); });
}
HC_INLINE Vec atan(Vec x) {
  return byLane(x, x, [](float a, float) HC_LAMBDA { return atanf(a); });
}
HC_INLINE Vec fmod(Vec x, Vec y) { return byLane(x, y, fmodf); }

HC_INLINE Vec pow(Vec x, Vec y) {
  // The C library may round a square otherwise, and a lane's result must not depend on its neighbours.
  const Mask isSimple = y == 2.0f || y == 1.0f;
  const Vec simple = select(y == 2.0f, x * x, x);
  return bitsOf(!isSimple) == 0 ? simple : select(isSimple, simple, byLane(x, y, powf));
}

}  // namespace halfcore::HC_ISA
