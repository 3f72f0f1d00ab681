#pragma once

#include "cpu/simd/vector.h"
#include "math/lanes.h"

// exp, log, log1p, tanh, erf and atan are within 3 units in the last place over the whole range, subnormals included.
namespace halfcore::HC_ISA {

constexpr float kInfinity = __builtin_inff();

// Log 2 in two parts. The first has so few digits that its product with an exponent is exact.
constexpr float kLog2High = 0x1.62e4p-1f;
constexpr float kLog2Low = 1.42860682e-6f;

using math::polynomial;

HC_INLINE Vec powerOfTwo(Ints exponent) { return fromWords(Words(exponent + 127) << 23); }

// e^x = 2^exponent * (1 + excess)
struct Exponential {
  Vec whole;  // The exponent, as a float.
  Ints exponent;
  Vec excess;
};

HC_INLINE Exponential splitExponential(Vec x) {
  const Vec rounder = 0x1.8p23f;  // Adding it leaves the nearest whole number in the low bits.
  const Vec shifted = fma(x, 1.44269504f, rounder);
  const Vec whole = shifted - rounder;
  const Vec r = fma(whole, -kLog2Low, fma(whole, -kLog2High, x));
  const Vec series = polynomial(r, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f);
  return {whole, Ints(wordsOf(shifted) - wordsOf(rounder)), fma(r * r, series, r)};
}

HC_INLINE Vec exp(Vec x) {
  const Exponential split = splitExponential(min(89.0f, max(-104.0f, x)));
#ifdef HC_AVX512
  return scaleByPowerOfTwo((split.excess + 1.0f).lanes, split.whole.lanes);
#else
  // Two factors reach both the subnormals and infinity.
  const Ints half = split.exponent >> 1;
  return (split.excess + 1.0f) * powerOfTwo(half) * powerOfTwo(split.exponent - half);
#endif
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

// What is rare in networks comes from the C library, a lane at a time.
template <class Function>
HC_INLINE Vec byLane(Vec a, Vec b, const Function& function) {
  Vec result = 0.0f;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = function(a.lanes[lane], b.lanes[lane]);
  return result;
}

HC_INLINE Vec fmod(Vec x, Vec y) { return byLane(x, y, fmodf); }

// sin(x + kQuarters * pi / 2). Pi / 2 is taken off in parts so short that their products are exact (Cody and Waite).
template <uint32_t kQuarters>
HC_INLINE Vec shiftedSine(Vec x) {
  const Vec rounder = 0x1.8p23f;
  const Vec shifted = fma(x, 0.636619772f, rounder);
  const Vec n = shifted - rounder;
  const Vec r = fma(n, -0x1.68c234p-39f, fma(n, -0x1.444p-24f, fma(n, -0x1.fb4p-12f, fma(n, -0x1.92p+0f, x))));
  const Vec z = r * r;
  const Vec sine = r * polynomial(z, 2.7243409e-06f, -0.000198400361f, 0.00833333191f, -0.166666672f, 1.0f);
  const Vec cosine = polynomial(z, 2.45421543e-05f, -0.00138882746f, 0.0416666642f, -0.5f, 1.0f);
  const Words quadrant = wordsOf(shifted) + kQuarters;
  const Vec result =
      fromWords(wordsOf(select(isEqual(quadrant & 1, allWords(0)), sine, cosine)) ^ (quadrant & 2) << 30);
  const Mask isFar = abs(x) > 8192.0f;
  if (bitsOf(isFar) == 0) return result;
  return select(isFar, byLane(x, x, [](float a, float) HC_LAMBDA { return kQuarters == 0 ? sinf(a) : cosf(a); }),
                result);
}

HC_INLINE Vec sin(Vec x) { return select(x == 0.0f, x, shiftedSine<0>(x)); }
HC_INLINE Vec cos(Vec x) { return shiftedSine<1>(x); }

constexpr float kHalfPi = 1.57079637f;

// For t from 0 to 1, or its complement to a right angle.
HC_INLINE Vec angleOf(Vec t, Mask isComplement) {
  const Vec z = t * t;
  const Vec angle = fma(t * z,
                        polynomial(z, -0.00238699722f, 0.0135077713f, -0.0358715393f, 0.0625016913f, -0.0865688026f,
                                   0.110337645f, -0.142785683f, 0.199997395f, -0.333333313f),
                        t);
  return select(isComplement, kHalfPi - angle, angle);
}

HC_INLINE Vec atan(Vec x) {
  return withSignOf(angleOf(select(abs(x) > 1.0f, 1.0f / abs(x), abs(x)), abs(x) > 1.0f), x);
}

HC_INLINE Vec atan2(Vec y, Vec x) {
  const Mask isSteep = abs(y) > abs(x);
  const Vec ratio = select(isSteep, abs(x), abs(y)) / select(isSteep, abs(y), abs(x));
  // Two zeros, or two infinities, would give NaN.
  const Vec angle = angleOf(select(abs(x) == abs(y), select(x == 0.0f, 0.0f, Vec(1.0f)), ratio), isSteep);
  return withSignOf(select(withSignOf(1.0f, x) < 0.0f, 2 * kHalfPi - angle, angle), y);
}

// 2^(y log2 x), for a normal x above 0 and a finite y. Doubles leave nothing but the last rounding, so that a power
// which a float can hold, such as 10^3, is exact.
HC_INLINE Vec powerOfPositive(Vec x, Vec y) {
  using Doubles = double __attribute__((vector_size(2 * sizeof(Floats))));
  using Longs = uint64_t __attribute__((vector_size(2 * sizeof(Floats))));
  const Ints shift = Ints(wordsOf(x) - 0x3f3504f3) >> 23;  // As in log.
  const Doubles mantissa = __builtin_convertvector(Floats(wordsOf(x) - (Words(shift) << 23)), Doubles);
  const Doubles s = (mantissa - 1.0) / (mantissa + 1.0);
  const Doubles z = s * s;
  const Doubles z2 = z * z;
  const Doubles atanhOverS =
      (1.0 + z * (1.0 / 3)) + z2 * ((1.0 / 5 + z * (1.0 / 7)) + z2 * ((1.0 / 9 + z * (1.0 / 11)) + z2 * (1.0 / 13)));
  const Doubles exponent = __builtin_convertvector(y.lanes, Doubles) *
                           (__builtin_convertvector(toFloats(shift).lanes, Doubles) + s * (2 / M_LN2) * atanhOverS);

  const Doubles shifted = exponent + 0x1.8p52;  // Leaves the nearest whole number in the low bits.
  const Doubles r = (exponent - (shifted - 0x1.8p52)) * M_LN2;
  const Doubles r2 = r * r;
  const Doubles high = (1.0 / 24 + r * (1.0 / 120)) + r2 * ((1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320));
  const Doubles series = (1.0 + r) + r2 * ((0.5 + r * (1.0 / 6)) + r2 * high);
  const Vec power = __builtin_convertvector(Doubles(Longs(series) + (Longs(shifted) << 52)), Floats);
  const Vec rough = __builtin_convertvector(exponent, Floats);
  return select(abs(rough) < 200.0f, power, select(rough > 0.0f, Vec(kInfinity), Vec(0.0f)));
}

// A lane's result never depends on which way its neighbours go.
HC_INLINE Vec pow(Vec x, Vec y) {
  const Mask isSimple = y == 2.0f || y == 1.0f;
  Vec result = select(y == 2.0f, x * x, x);
  if (bitsOf(!isSimple) == 0) return result;
  const Mask isRoot = (abs(y) == 0.5f || y == 1.5f) && x >= 0.0f;
  if (bitsOf(isRoot) != 0) {
    const Vec root = sqrt(abs(x));
    result = select(isRoot, select(y < 0.0f, 1.0f / root, select(y == 0.5f, root, abs(x) * root)), result);
  }
  if (bitsOf(!(isSimple || isRoot)) == 0) return result;

  const Vec size = select(x == 0.0f, select(y > 0.0f, 0.0f, Vec(kInfinity)), powerOfPositive(abs(x), y));
  const Mask isWhole = rint(y) == y;
  const Vec withSign = select(isWhole && !(rint(0.5f * y) == 0.5f * y), withSignOf(size, x), size);
  result = select(isSimple || isRoot, result, select(x < 0.0f && !isWhole, __builtin_nanf(""), withSign));
  const Mask isNormal = abs(x) >= 0x1p-126f && abs(x) < kInfinity;
  const Mask isDone = isSimple || isRoot || ((isNormal || (x == 0.0f && !(y == 0.0f))) && math::isFinite(y));
  return bitsOf(!isDone) == 0 ? result : select(isDone, result, byLane(x, y, powf));
}

}  // namespace halfcore::HC_ISA
