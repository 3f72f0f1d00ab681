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

template <class F>
HC_INLINE F softplus(F x) {
  return relu(x) + log1p(exp(-abs(x)));
}

template <class F>
HC_INLINE F normalCdf(F x) {
  return 0.5f + 0.5f * erf(x * 0.70710678f);
}

template <class F>
HC_INLINE F geluSlope(F x) {
  return normalCdf(x) + x * 0.39894228f * exp(-0.5f * x * x);
}

template <class F>
HC_INLINE F activate(Activation activation, F x) {
  if (activation.kind == Activation::Kind::None) return x;
  if (activation.kind == Activation::Kind::Relu) return relu(x);
  return activation.kind == Activation::Kind::LeakyRelu ? leakyRelu(x, activation.slope) : silu(x);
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
  return maskedGradient(activation, gradient, x > 0.0f);
}

// The gradient of an activation that is an op of its own. That ReLU lets the gradient of a NaN through.
template <class F>
HC_INLINE F separateGradient(Activation activation, F gradient, F x) {
  if (activation.kind == Activation::Kind::Relu) return select(x <= 0.0f, F(0.0f), gradient);
  return activationGradient(activation, gradient, x);
}

}  // namespace halfcore::math
