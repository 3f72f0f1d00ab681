#pragma once

#include "cpu/kernels/gemm/pack.h"
#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {

// Bounds the terms of each running sum.
constexpr int64_t kMostBandRows = 256;

// Each band of rows has its own sums for the gradients of a norm's weight and bias.
class ParameterSums {
 public:
  HC_INLINE ParameterSums(const CpuContext& context, int64_t bands, int64_t channels)
      : bands_(bands), channels_(channels), memory_(context.host, 2 * bands * channels * kWordBytes) {}
  HC_INLINE ~ParameterSums() = default;

  HC_INLINE float* ofBias(int64_t band) const { return memory_.as<float>() + band * channels_; }
  HC_INLINE float* ofWeight(int64_t band) const { return ofBias(bands_ + band); }

  HC_INLINE void clear(int64_t band) const {
    zeroWords(ofBias(band), channels_);
    zeroWords(ofWeight(band), channels_);
  }

  template <class Lanes>
  HC_INLINE static void add(float* biases, float* weights, int64_t channel, Vec gradient, Vec normalised, Lanes lanes) {
    store(biases + channel, load(biases + channel, lanes) + gradient, lanes);
    store(weights + channel, fma(gradient, normalised, load(weights + channel, lanes)), lanes);
  }

  HC_INLINE void finish(const CpuContext& context, const SampleNormGradients& norm) const {
    if (norm.gradBias == nullptr) return;
    const Lines lines{1, bands_, channels_};
    reduce(context, {ReduceParams::Kind::Sum, lines, {ofBias(0)}, {norm.gradBias}, nullptr, 1});
    reduce(context, {ReduceParams::Kind::Sum, lines, {ofWeight(0)}, {norm.gradWeight}, nullptr, 1});
  }

 private:
  int64_t bands_, channels_;
  Scratch memory_;
};

template <class Lanes>
HC_INLINE Vec loadOr(const float* optional, int64_t channel, float otherwise, Lanes lanes) {
  return optional != nullptr ? load(optional + channel, lanes) : otherwise;
}

}  // namespace halfcore::HC_ISA
