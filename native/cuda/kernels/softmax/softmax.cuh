#pragma once

#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {

// Returns false, and queues nothing, unless the lines are rows that fit a block's registers.
bool trySoftmaxOfRows(CudaContext& context, const SoftmaxParams& params);

// One line's target in a cross entropy: `onLabel` at its label, and `everywhere` times each class's weight.
struct SmoothedLabel {
  int64_t label;
  bool counts;
  float onLabel, everywhere;

  // One thread of the line `reports` a label that is out of range.
  HC_DEVICE SmoothedLabel(const SoftmaxParams& params, int64_t line, bool exists, bool reports, RangeFault* fault)
      : label(exists ? math::loadInteger(params.labels.data, params.labels.dtype, line) : params.ignoreIndex),
        counts(label != params.ignoreIndex && label >= 0 && label < params.lines.length),
        onLabel((1.0f - params.smoothing) * weightOf(params, counts ? label : 0)),
        everywhere(params.smoothing / static_cast<float>(params.lines.length)) {
    if (!counts && label != params.ignoreIndex && reports) fault->raise(RangeFault::kLabel, label, params.lines.length);
  }

  HC_DEVICE static float weightOf(const SoftmaxParams& params, int64_t position) {
    return params.weights != nullptr ? params.weights[position] : 1.0f;
  }

  // sumOfWeights() is called only if it is needed.
  template <class Sum>
  HC_DEVICE float total(const SoftmaxParams& params, Sum sumOfWeights) const {
    if (params.weights == nullptr) return 1.0f;
    return params.smoothing != 0 ? onLabel + everywhere * sumOfWeights() : onLabel;
  }
};

}  // namespace halfcore::cuda
