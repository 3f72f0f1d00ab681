#pragma once

#include "core/families/map.h"
#include "math/losses.h"

namespace halfcore::math {

// Has the sign of the divisor.
template <class F>
HC_INLINE F floorRemainder(F a, F b) {
  const F rest = fmod(a, b);
  return select((rest < 0.0f && b > 0.0f) || (rest > 0.0f && b < 0.0f), rest + b, rest);
}

// floor(a / b) would be one too high where the quotient rounds up to a whole number.
template <class F>
HC_INLINE F floorQuotient(F a, F b) {
  const F rest = fmod(a, b);
  const F whole = rint((a - rest) / b);
  const F lowered = select((rest < 0.0f && b > 0.0f) || (rest > 0.0f && b < 0.0f), whole - 1.0f, whole);
  return select(b == 0.0f, a / b, lowered);
}

// x / (x^2 + y^2), with no square that overflows or vanishes. 0 at the origin.
template <class F>
HC_INLINE F angleSlope(F y, F x) {
  const F size = greater(abs(x), abs(y));
  const F across = x / size;
  const F up = y / size;
  return select(size == 0.0f, F(0.0f), across / (across * across + up * up) / size);
}

// Every elementwise formula, as X(name, inputs, expression). The inputs are a, b and c, and k holds the coefficients.
// In a gradient, a is the upstream gradient. TypeScript finds a formula by its name.
// clang-format off
#define HC_FORMULAS(X) \
  X(copy, 1, a) \
  X(add, 2, a + b) \
  X(sub, 2, a - b) \
  X(mul, 2, a * b) \
  X(div, 2, a / b) \
  X(floorDiv, 2, floorQuotient(a, b)) \
  X(remainder, 2, floorRemainder(a, b)) \
  X(pow, 2, pow(a, b)) \
  X(minimum, 2, lesser(a, b)) \
  X(maximum, 2, greater(a, b)) \
  X(clamp, 3, lesser(greater(a, b), c)) \
  X(where, 3, select(a == 0.0f, c, b)) \
  X(mulAdd, 3, a * b + c) \
  X(fma, 3, fma(a, b, c)) \
  X(subMul, 3, (a - b) * c) \
  X(lerp, 3, select(isFinite(b - a), a + (b - a) * c, a * (F(1.0f) - c) + b * c)) \
  X(maskedScale, 2, select(b == 0.0f, F(0.0f), a * k.alpha)) \
  X(neg, 1, -a) \
  X(abs, 1, abs(a)) \
  X(sign, 1, select(a > 0.0f, F(1.0f), select(a < 0.0f, F(-1.0f), F(0.0f)))) \
  X(square, 1, a * a) \
  X(sqrt, 1, sqrt(a)) \
  X(rsqrt, 1, 1.0f / sqrt(a)) \
  X(exp, 1, exp(a)) \
  X(log, 1, log(a)) \
  X(log1p, 1, log1p(a)) \
  X(sin, 1, sin(a)) \
  X(cos, 1, cos(a)) \
  X(atan, 1, atan(a)) \
  X(atan2, 2, atan2(a, b)) \
  X(erf, 1, erf(a)) \
  X(floor, 1, floor(a)) \
  X(ceil, 1, ceil(a)) \
  X(round, 1, rint(a)) \
  X(eq, 2, select(a == b, F(1.0f), F(0.0f))) \
  X(ne, 2, select(a == b, F(0.0f), F(1.0f))) \
  X(lt, 2, select(a < b, F(1.0f), F(0.0f))) \
  X(le, 2, select(a <= b, F(1.0f), F(0.0f))) \
  X(logicalAnd, 2, select(a == 0.0f || b == 0.0f, F(0.0f), F(1.0f))) \
  X(logicalOr, 2, select(a == 0.0f && b == 0.0f, F(0.0f), F(1.0f))) \
  X(isFinite, 1, select(isFinite(a), F(1.0f), F(0.0f))) \
  X(relu, 1, relu(a)) \
  X(leakyRelu, 1, leakyRelu(a, k.alpha)) \
  X(sigmoid, 1, sigmoid(a)) \
  X(tanh, 1, tanh(a)) \
  X(silu, 1, silu(a)) \
  X(gelu, 1, gelu(a)) \
  X(tanhGelu, 1, a * sigmoid(tanhGeluLogit(a))) \
  X(relu6, 1, relu6(a)) \
  X(hardsigmoid, 1, hardsigmoid(a)) \
  X(hardswish, 1, hardswish(a)) \
  X(mish, 1, mish(a)) \
  X(elu, 1, select(a > 0.0f, a, k.alpha * expm1OfNegative(a))) \
  X(softplus, 1, softplus(a)) \
  X(binaryCrossEntropy, 2, binaryCrossEntropy(a, b)) \
  X(focalLoss, 2, focalLoss(a, b, k.alpha, k.beta)) \
  X(smoothL1, 2, smoothL1(a - b, k.beta)) \
  X(squaredError, 2, (a - b) * (a - b)) \
  X(divisorGradient, 3, -a * (b / c / c)) \
  X(modulusGradient, 3, -a * floorQuotient(b, c)) \
  X(baseGradient, 3, select(c == 0.0f, F(0.0f), a * c * pow(b, c - 1.0f))) \
  X(exponentGradient, 3, select(b == 0.0f && c >= 0.0f, F(0.0f), a * pow(b, c) * log(b))) \
  X(greaterGradient, 3, select(b < c, F(0.0f), select(b == c, 0.5f * a, a))) \
  X(clampGradient, 2, select(b >= k.alpha && b <= k.beta, a, F(0.0f))) \
  X(absGradient, 2, a * sign(b)) \
  X(squareGradient, 2, 2.0f * a * b) \
  X(sqrtGradient, 2, 0.5f * a / sqrt(b)) \
  X(rsqrtGradient, 2, -0.5f * a / b / sqrt(b)) \
  X(expGradient, 3, a * exp(b - c)) \
  X(log1pGradient, 2, a / (1.0f + b)) \
  X(sinGradient, 2, a * cos(b)) \
  X(cosGradient, 2, -a * sin(b)) \
  X(atanGradient, 2, a / (1.0f + b * b)) \
  X(atan2Gradient, 3, a * k.alpha * angleSlope(b, c)) \
  X(erfGradient, 2, a * 1.12837917f * exp(-b * b)) \
  X(reluGradient, 2, select(b <= 0.0f, F(0.0f), a)) \
  X(leakyReluGradient, 2, select(b > 0.0f, a, a * k.alpha)) \
  X(sigmoidGradient, 2, a * sigmoidSlope(b)) \
  X(tanhGradient, 2, a * (4.0f * sigmoidSlope(2.0f * b))) \
  X(siluGradient, 2, a * siluSlope(b)) \
  X(geluGradient, 2, a * geluSlope(b)) \
  X(tanhGeluGradient, 2, a * tanhGeluSlope(b)) \
  X(relu6Gradient, 2, relu6Gradient(a, b)) \
  X(hardsigmoidGradient, 2, select(abs(b) < 3.0f, a * (1.0f / 6), F(0.0f))) \
  X(hardswishGradient, 2, hardswishGradient(a, b)) \
  X(mishGradient, 2, a * mishSlope(b)) \
  X(eluGradient, 2, select(b > 0.0f, a, a * k.alpha * exp(b))) \
  X(softplusGradient, 2, a * sigmoid(b)) \
  X(binaryCrossEntropyGradient, 3, a * Sigmoids<F>(b).excess(c)) \
  X(focalLossGradient, 3, a * focalSlope<false>(b, c, k.alpha, k.beta)) \
  X(focalTargetGradient, 3, a * focalSlope<true>(b, c, k.alpha, k.beta)) \
  X(smoothL1Gradient, 3, a * smoothL1Slope(b - c, k.beta)) \
  X(squaredErrorGradient, 3, 2.0f * a * (b - c))

// The formulas that also have an exact form over int64. Storing to int32 wraps. Division by zero gives 0.
#define HC_INTEGER_FORMULAS(X) \
  X(copy, a) \
  X(add, wrapped(unwrapped(a) + unwrapped(b))) \
  X(sub, wrapped(unwrapped(a) - unwrapped(b))) \
  X(mul, wrapped(unwrapped(a) * unwrapped(b))) \
  X(floorDiv, integerQuotient(a, b)) \
  X(remainder, b == 0 ? 0 : wrapped(unwrapped(a) - unwrapped(integerQuotient(a, b)) * unwrapped(b))) \
  X(minimum, a < b ? a : b) \
  X(maximum, a > b ? a : b) \
  X(clamp, (a > b ? a : b) < c ? (a > b ? a : b) : c) \
  X(where, a != 0 ? b : c) \
  X(neg, wrapped(-unwrapped(a))) \
  X(abs, a < 0 ? wrapped(-unwrapped(a)) : a) \
  X(sign, (a > 0) - (a < 0)) \
  X(square, wrapped(unwrapped(a) * unwrapped(a))) \
  X(eq, a == b) \
  X(ne, a != b) \
  X(lt, a < b) \
  X(le, a <= b) \
  X(logicalAnd, a != 0 && b != 0) \
  X(logicalOr, a != 0 || b != 0)

enum class Formula {
#define HC_NAME(name, inputs, expression) name,
  HC_FORMULAS(HC_NAME)
#undef HC_NAME
};
// clang-format on

// FormulaOf<Formula::add>::apply(a, b, c, k). Inputs past kArity are ignored.
template <Formula>
struct FormulaOf;

#define HC_DEFINE(name, inputs, expression)                                                                      \
  template <>                                                                                                    \
  struct FormulaOf<Formula::name> {                                                                              \
    static constexpr int kArity = inputs;                                                                        \
    template <class F>                                                                                           \
    HC_INLINE static F apply(F a, [[maybe_unused]] F b, [[maybe_unused]] F c, [[maybe_unused]] Coefficients k) { \
      return expression;                                                                                         \
    }                                                                                                            \
  };
HC_FORMULAS(HC_DEFINE)
#undef HC_DEFINE

// Unsigned arithmetic wraps, where signed overflow is undefined.
HC_INLINE uint64_t unwrapped(int64_t value) { return static_cast<uint64_t>(value); }
HC_INLINE int64_t wrapped(uint64_t value) { return static_cast<int64_t>(value); }

HC_INLINE int64_t integerQuotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return wrapped(-unwrapped(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// The addon admits only the formulas of HC_INTEGER_FORMULAS.
HC_INLINE int64_t applyInteger(Formula formula, int64_t a, int64_t b, int64_t c) {
  switch (formula) {
#define HC_CASE(name, expression) \
  case Formula::name:             \
    return expression;
    HC_INTEGER_FORMULAS(HC_CASE)
#undef HC_CASE
    default:
      return 0;
  }
}

}  // namespace halfcore::math
