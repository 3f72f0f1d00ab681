#pragma once

#include "core/families/activation.h"
#include "math/lanes.h"

namespace halfcore::math {

// NaN stays NaN, so that an overflow reaches the gradient scaler.
template <class F>
HC_INLINE F relu(F x) {
  return select(x < 0.0f, F(0.0f), x);
}

template <class F>
HC_INLINE F leakyRelu(F x, float slope) {
  return select(x > 0.0f, x, x * slope);
}

template <class F>
HC_INLINE F sigmoid(F x) {
  return 1.0f / (1.0f + exp(-x));
}

// sigmoid(x) * sigmoid(-x), which keeps its digits where 1 - sigmoid(x) has none.
template <class F>
HC_INLINE F sigmoidSlope(F x) {
  const F tail = exp(-abs(x));
  return tail / ((1.0f + tail) * (1.0f + tail));
}

template <class F>
HC_INLINE F silu(F x) {
  return x / (1.0f + exp(-x));
}

template <class F>
HC_INLINE F siluSlope(F x) {
  const F tail = exp(-abs(x));
  const F major = 1.0f / (1.0f + tail);
  return select(x > 0.0f, major, tail * major) + x * (tail * major * major);
}

// log(1 + t) for t from 0 to 1. This polynomial and the next interpolate at Chebyshev points.
template <class F>
HC_INLINE F log1pOfFraction(F t) {
  return fma(t * t,
             polynomial(t, -0.00446621142f, 0.0252240542f, -0.0667577237f, 0.115618452f, -0.158475652f, 0.19854106f,
                        -0.249865264f, 0.333328426f, -0.49999997f),
             t);
}

template <class F>
HC_INLINE F softplus(F x) {
  return relu(x) + log1pOfFraction(exp(-abs(x)));
}

// The tail is the density times Mills' ratio, which keeps its digits far out, and shares its exp with the slope.
template <class F>
HC_INLINE F normalCdf(F x) {
  const F t = 1.0f / fma(abs(x), F(0.35f), F(1.0f));
  const F tail = exp(-0.5f * x * x) * t *
                 polynomial(t, -0.0296795219f, 0.146545827f, -0.260961235f, 0.165050998f, -0.0270466078f, 0.107114591f,
                            0.119444914f, 0.139912292f, 0.13961871f);
  return select(x > 0.0f, 1.0f - tail, tail);
}

template <class F>
HC_INLINE F geluSlope(F x) {
  return normalCdf(x) + x * 0.39894228f * exp(-0.5f * x * x);
}

template <class F>
HC_INLINE F gelu(F x) {
  return x * normalCdf(x);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u, which keeps its digits in the left tail.
template <class F>
HC_INLINE F tanhGeluLogit(F x) {
  return x * (1.59576912f + 0.0713548163f * x * x);
}

template <class F>
HC_INLINE F tanhGeluSlope(F x) {
  const F logit = tanhGeluLogit(x);
  const F bend = sigmoidSlope(logit);
  return sigmoid(logit) + select(bend == 0.0f, bend, bend * x * (1.59576912f + 0.214064449f * x * x));
}

template <class F>
HC_INLINE F relu6(F x) {
  return select(x > 6.0f, F(6.0f), relu(x));
}

template <class F>
HC_INLINE F relu6Gradient(F gradient, F x) {
  return select(x <= 0.0f || x >= 6.0f, F(0.0f), gradient);
}

template <class F>
HC_INLINE F hardsigmoid(F x) {
  return relu6(x + 3.0f) * (1.0f / 6);
}

template <class F>
HC_INLINE F hardswish(F x) {
  return x * hardsigmoid(x);
}

template <class F>
HC_INLINE F hardswishGradient(F gradient, F x) {
  return select(x <= -3.0f, F(0.0f), select(x >= 3.0f, gradient, gradient * fma(x, F(1.0f / 3), F(0.5f))));
}

// tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). It is 1 long before n could overflow.
constexpr float kMishSaturation = 20.0f;

template <class F>
HC_INLINE F mish(F x) {
  const F growth = exp(select(x > kMishSaturation, F(kMishSaturation), x));
  const F n = growth * (growth + 2.0f);
  return x * (n / (n + 2.0f));
}

template <class F>
HC_INLINE F mishSlope(F x) {
  const F bounded = select(x > kMishSaturation, F(kMishSaturation), x);
  const F growth = exp(bounded);
  const F n = growth * (growth + 2.0f);
  const F share = 1.0f / (n + 2.0f);
  return n * share + bounded * (4.0f * growth * share) * ((growth + 1.0f) * share);
}

// e^x - 1, which keeps its digits near 0.
template <class F>
HC_INLINE F expm1OfNegative(F x) {
  const F t = tanh(0.5f * x);
  return 2.0f * t / (1.0f - t);
}

// For the kinds that suit products.
template <class F>
HC_INLINE F activate(Activation activation, F x) {
  if (activation.kind == Activation::Kind::None) return x;
  if (activation.kind == Activation::Kind::Relu) return relu(x);
  return activation.kind == Activation::Kind::LeakyRelu ? leakyRelu(x, activation.slope) : silu(x);
}

template <class F>
HC_INLINE F activateAnyKind(Activation activation, F x) {
  if (activation.suitsProducts()) return activate(activation, x);
  if (activation.kind == Activation::Kind::Relu6) return relu6(x);
  if (activation.kind == Activation::Kind::Hardswish) return hardswish(x);
  return activation.kind == Activation::Kind::Mish ? mish(x) : gelu(x);
}

// For Relu and LeakyRelu, whose slope depends only on whether the input was positive.
template <class F, class Mask>
HC_INLINE F maskedGradient(Activation activation, F gradient, Mask positive) {
  return select(positive, gradient, activation.kind == Activation::Kind::Relu ? F(0.0f) : gradient * activation.slope);
}

template <class F>
HC_INLINE F activationGradient(Activation activation, F gradient, F x) {
  if (activation.kind == Activation::Kind::None) return gradient;
  if (activation.kind == Activation::Kind::Silu) return gradient * siluSlope(x);
  if (activation.kind == Activation::Kind::Relu6) return relu6Gradient(gradient, x);
  if (activation.kind == Activation::Kind::Hardswish) return hardswishGradient(gradient, x);
  if (activation.kind == Activation::Kind::Mish) return gradient * mishSlope(x);
  if (activation.kind == Activation::Kind::Gelu) return gradient * geluSlope(x);
  return maskedGradient(activation, gradient, x > 0.0f);
}

// The gradient of an activation that is an op of its own. That ReLU lets the gradient of a NaN through.
template <class F>
HC_INLINE F separateGradient(Activation activation, F gradient, F x) {
  if (activation.kind == Activation::Kind::Relu) return select(x <= 0.0f, F(0.0f), gradient);
  return activationGradient(activation, gradient, x);
}

}  // namespace halfcore::math
