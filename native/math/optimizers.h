#pragma once

#include "core/families/update.h"
#include "math/lanes.h"

namespace halfcore::math {

// A replayed step reads from the device what a schedule changes.
HC_INLINE UpdateRule scheduled(UpdateRule rule, const ScheduledNumbers& numbers) {
  if (numbers.rate != nullptr) rule.lr = *numbers.rate;
  if (numbers.momentum != nullptr) rule.momentum = rule.oneMinusBeta1 = *numbers.momentum;
  return rule;
}

// What the formulas need of a tensor's step count, the first step being 1.
struct StepFactors {
  bool isFirst;
  float stepSize;          // lr / (1 - beta1^step)
  float secondCorrection;  // 1 / sqrt(1 - beta2^step)
};

HC_INLINE StepFactors stepFactors(const UpdateRule& rule, int32_t step) {
  if (rule.kind == UpdateRule::Kind::Sgd) return {step == 1, rule.lr, 1.0f};
  const auto steps = static_cast<float>(step);
  return {step == 1, rule.lr / -expm1f(steps * log1p(-rule.oneMinusBeta1)),
          1.0f / sqrt(-expm1f(steps * log1p(-rule.oneMinusBeta2)))};
}

// Each returns the new value and updates the state. Without momentum, `velocity` is left alone.
template <class F>
HC_INLINE F sgdStep(const UpdateRule& rule, const StepFactors& factors, F value, F gradient, F& velocity) {
  if (rule.weightDecay != 0) gradient = gradient + rule.weightDecay * value;
  if (rule.momentum != 0) {
    velocity = factors.isFirst ? gradient : rule.momentum * velocity + (1.0f - rule.dampening) * gradient;
    gradient = rule.nesterov ? gradient + rule.momentum * velocity : velocity;
  }
  return value - rule.lr * gradient;
}

template <class F>
HC_INLINE F adamStep(const UpdateRule& rule, const StepFactors& factors, F value, F gradient, F& first, F& second) {
  if (rule.kind == UpdateRule::Kind::AdamW) {
    value = value - (rule.lr * rule.weightDecay) * value;
  } else if (rule.weightDecay != 0) {
    gradient = gradient + rule.weightDecay * value;
  }
  first = first + rule.oneMinusBeta1 * (gradient - first);
  second = second + rule.oneMinusBeta2 * (gradient * gradient - second);
  return value - factors.stepSize * first / (sqrt(second) * factors.secondCorrection + rule.eps);
}

}  // namespace halfcore::math
