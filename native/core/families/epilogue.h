#pragma once

#include "core/families/activation.h"
#include "core/view.h"

namespace halfcore {

// The launches that would follow a product, applied to its [rows, channels] result before that is stored. It has their
// bits, and never changes how the product is summed. It starts from the result as rounded to the output's dtype, and
// "round" is to that dtype too. Each stage is optional:
//
//   value = math::normalise(value, normMean, normScale, normBias or 0), rounded if roundsNorm
//   value = value + residual, rounded if roundsSum
//   mask = value > 0
//   value = activation(value), rounded
//   value = gate <= 0 ? 0 : value, which is a ReLU's gradient
//
// A data gradient may instead follow the sum with the first stages of a norm's backward:
//
//   value = 0 where the bit of gateMask is clear
//   unscaled = value
//   value = value * gradientScale, rounded
struct ProductEpilogue {
  bool roundsNorm, roundsSum;
  Activation activation;
  const float* normMean;  // [channels], as are the next two.
  const float* normScale;
  const float* normBias;
  const void* residual;  // Both are like the output: dense, aligned and of its dtype.
  const void* gate;
  uint8_t* mask;               // As NormForwardParams::mask. Only where the channels are a multiple of 8.
  const uint8_t* gateMask;     // Likewise.
  const float* gradientScale;  // [channels]
  void* unscaled;              // Like the output. Only with gradientScale.

  HC_INLINE bool isEmpty() const {
    return normMean == nullptr && residual == nullptr && gate == nullptr && mask == nullptr && gateMask == nullptr &&
           gradientScale == nullptr && activation.kind == Activation::Kind::None;
  }
};

}  // namespace halfcore
