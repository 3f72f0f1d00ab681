#pragma once

#include "core/families/norm.h"
#include "math/lanes.h"

namespace halfcore::math {

template <class F>
struct Moments {
  F count, mean, m2;
};

// Chan's merge, which never subtracts two large sums. Either side may be empty, with zeros.
template <class F>
HC_INLINE Moments<F> merge(const Moments<F>& a, const Moments<F>& b) {
  const F count = a.count + b.count;
  const F share = select(count > 0.0f, b.count / count, F(0.0f));
  const F delta = b.mean - a.mean;
  return {count, a.mean + delta * share, a.m2 + b.m2 + (delta * share) * (delta * a.count)};
}

// Stays exact in the CUDA files that are compiled with fast division.
HC_INLINE float exactQuotient(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fdiv_rn(a, b);
#else
  return a / b;
#endif
}

HC_INLINE float biasedVariance(const Moments<float>& batch) { return exactQuotient(batch.m2, batch.count); }
HC_INLINE float inverseStd(float variance, float eps) { return exactQuotient(1.0f, sqrt(variance + eps)); }

// Writes a channel's mean and invStd from its batch moments, and moves its running statistics if those are finite.
HC_INLINE void finishChannel(const NormForwardParams& params, int64_t channel, const Moments<float>& batch) {
  params.mean[channel] = batch.mean;
  params.invStd[channel] = inverseStd(biasedVariance(batch), params.eps);
  const float unbiased = exactQuotient(batch.m2, batch.count - 1.0f);
  if (params.runningMean == nullptr || !isFinite(batch.mean) || !isFinite(unbiased)) return;
  const float kept = 1.0f - params.momentum;
  params.runningMean[channel] = fma(params.momentum, batch.mean, kept * params.runningMean[channel]);
  params.runningVar[channel] = fma(params.momentum, unbiased, kept * params.runningVar[channel]);
}

// The same outputs for Statistics::Running.
HC_INLINE void adoptRunningStatistics(const NormForwardParams& params, int64_t channel) {
  params.mean[channel] = params.runningMean[channel];
  params.invStd[channel] = inverseStd(params.runningVar[channel], params.eps);
}

// The activation's input, less the residual; scale = invStd * weight. Backward needs the very bits that forward had.
template <class F>
HC_INLINE F normalise(F x, F mean, F scale, F bias) {
  return fma(x - mean, scale, bias);
}

}  // namespace halfcore::math
