#pragma once

#include "math/activation.h"

namespace halfcore::math {

// Losses of a logit x against a target t in [0, 1], written so that no saturated sigmoid is subtracted from 1.

template <class F>
HC_INLINE F binaryCrossEntropy(F x, F t) {
  return select(x > 0.0f, x * (1.0f - t), -x * t) + log1pOfFraction(exp(-abs(x)));
}

template <class F>
struct Sigmoids {
  F positive, negative;  // sigmoid(x) and sigmoid(-x)

  HC_INLINE explicit Sigmoids(F x) : positive(x), negative(x) {
    const F tail = exp(-abs(x));
    const F major = 1.0f / (1.0f + tail);
    positive = select(x > 0.0f, major, tail * major);
    negative = select(x > 0.0f, tail * major, major);
  }
  // The probability given to the wrong answer.
  HC_INLINE F miss(F t) const { return negative * t + positive * (1.0f - t); }
  // sigmoid(x) - t
  HC_INLINE F excess(F t) const { return positive * (1.0f - t) - negative * t; }
};

// A negative alpha weighs both classes by 1.
template <class F>
HC_INLINE F focalWeight(F t, float alpha) {
  return alpha < 0 ? F(1.0f) : alpha * t + (1.0f - alpha) * (1.0f - t);
}

template <class F>
HC_INLINE F focalFactor(F miss, float gamma) {
  if (gamma == 2.0f) return miss * miss;
  return gamma == 1.5f ? miss * sqrt(miss) : pow(miss, F(gamma));
}

template <class F>
HC_INLINE F focalLoss(F x, F t, float alpha, float gamma) {
  return focalWeight(t, alpha) * focalFactor(Sigmoids<F>(x).miss(t), gamma) * binaryCrossEntropy(x, t);
}

// The loss's derivative by x, or by t.
template <bool kByTarget, class F>
HC_INLINE F focalSlope(F x, F t, float alpha, float gamma) {
  const Sigmoids<F> p(x);
  const F miss = p.miss(t);
  const F entropy = binaryCrossEntropy(x, t);
  // Dividing by `miss` here spares miss^(gamma - 1), which is infinite at 0 for gamma < 1.
  const F entropyOverMiss = select(miss > 0.0f, entropy / miss, F(0.0f));
  const F missSlope = kByTarget ? p.negative - p.positive : p.positive * p.negative * (1.0f - 2.0f * t);
  const F entropySlope = kByTarget ? -x : p.excess(t);
  const float weightSlope = kByTarget && alpha >= 0 ? 2.0f * alpha - 1.0f : 0.0f;
  return focalFactor(miss, gamma) *
         (focalWeight(t, alpha) * (gamma * missSlope * entropyOverMiss + entropySlope) + weightSlope * entropy);
}

template <class F>
HC_INLINE F sign(F x) {
  return select(x > 0.0f, F(1.0f), select(x < 0.0f, F(-1.0f), x * 0.0f));
}

template <class F>
HC_INLINE F smoothL1(F difference, float beta) {
  return select(abs(difference) < beta, 0.5f * difference * difference / beta, abs(difference) - 0.5f * beta);
}

template <class F>
HC_INLINE F smoothL1Slope(F difference, float beta) {
  return select(abs(difference) < beta, difference / beta, sign(difference));
}

}  // namespace halfcore::math
