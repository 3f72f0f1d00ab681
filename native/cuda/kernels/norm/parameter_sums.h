#pragma once

#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {

// The sums that blocks leave for the gradients of a norm's bias and weight: two tables of [parts, channels].
struct ParameterSums {
  float* data;
  int64_t parts, channels;

  static size_t bytesFor(int64_t parts, int64_t channels) { return 2 * parts * channels * sizeof(float); }
  HC_INLINE float* ofBias(int64_t part) const { return data + part * channels; }
  HC_INLINE float* ofWeight(int64_t part) const { return ofBias(parts + part); }

  void finish(CudaContext& context, const SampleNormGradients& norm) const {
    if (norm.gradBias == nullptr) return;
    const Lines lines{1, parts, channels};
    reduce(context, {ReduceParams::Kind::Sum, lines, {ofBias(0)}, {norm.gradBias}, nullptr, 1});
    reduce(context, {ReduceParams::Kind::Sum, lines, {ofWeight(0)}, {norm.gradWeight}, nullptr, 1});
  }
};

}  // namespace halfcore::cuda
