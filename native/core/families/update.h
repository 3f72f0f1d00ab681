#pragma once

#include "core/view.h"

namespace halfcore {

// The families of an optimizer step. Each covers many dense, aligned tensors in few launches. The lists are in host
// memory.

constexpr int32_t kNoOverflow = INT32_MAX;

struct UpdateTensor {
  int64_t count;
  float* value;   // The parameter, or its master copy.
  Array rounded;  // Optional: the 16-bit parameter, which gets the new value too.
  const float* gradient;
  float* first;    // SGD's momentum, absent without it; Adam's first moment.
  float* second;   // Adam's second moment.
  int32_t* steps;  // One number: the steps taken, which goes up by one before the formula reads it.
};

// The formulas are in math/optimizers.h.
struct UpdateRule {
  enum class Kind { Sgd, Adam, AdamW };
  Kind kind;
  float lr, weightDecay;
  float momentum, dampening;
  bool nesterov;
  float oneMinusBeta1, oneMinusBeta2, eps;  // Float32 holds 0.001 far better than 0.999.
};

// Each is optional, and one number.
struct ScheduledNumbers {
  const float* rate;      // In place of `lr`.
  const float* momentum;  // In place of SGD's `momentum`, or of Adam's `oneMinusBeta1`.
};

struct UpdateParams {
  UpdateRule rule;
  const UpdateTensor* tensors;
  int64_t tensorCount;
  ScheduledNumbers scheduled;
  const int32_t* firstOverflow;  // Optional. Unless it holds kNoOverflow, nothing at all is changed.
};

struct FloatSpan {
  float* data;
  int64_t count;
};

// Multiplies each tensor in place by *factor.
struct RescaleParams {
  const FloatSpan* tensors;
  int64_t tensorCount;
  const float* factor;
  // Optional. Lowered to the position in the list of any tensor that now holds a value that is not finite.
  int32_t* firstOverflow;
};

// *out = the square root of the sum of every element's square.
struct TotalNormParams {
  const FloatSpan* tensors;
  int64_t tensorCount;
  float* out;
};

}  // namespace halfcore
