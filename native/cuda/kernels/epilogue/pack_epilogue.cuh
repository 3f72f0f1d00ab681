#pragma once

#include "core/families/epilogue.h"
#include "cuda/kernels/common/pack.cuh"
#include "math/moments.h"

namespace halfcore::cuda {

// A ProductEpilogue, for a thread that keeps to the same channels. Every branch is uniform. A file that includes this
// must be compiled with the fast division, as the norm's and the maps' SiLU is.
template <int kWidth>
class PackEpilogue {
 public:
  using Values = Pack<kWidth>;
  struct Operands {
    RawPack<kWidth> residual, gate;  // A gateMask's bits take the gate's first word.
  };

  // channelsOf(vector) gives the thread's values of one of the norm's vectors.
  template <class ChannelsOf>
  HC_DEVICE PackEpilogue(const ProductEpilogue& stages, Array out, ChannelsOf channelsOf) : stages_(stages), out_(out) {
    if (stages.gradientScale != nullptr) scale_ = channelsOf(stages.gradientScale);
    if (stages.normMean == nullptr) return;
    mean_ = channelsOf(stages.normMean);
    scale_ = channelsOf(stages.normScale);
    if (stages.normBias != nullptr) bias_ = channelsOf(stages.normBias);
  }

  // For neighbouring channels, where suitsPacks holds.
  HC_DEVICE static PackEpilogue from(int channel, const ProductEpilogue& stages, Array out) {
    return {stages, out, [=](const float* vector) { return loadPack<kWidth>(floatArray(vector), channel); }};
  }

  HC_DEVICE Operands fetch(int64_t index) const {
    Operands operands{};
    if (stages_.residual != nullptr) operands.residual = fetchPack<kWidth>(likeOutput(stages_.residual), index);
    if (stages_.gate != nullptr) operands.gate = fetchPack<kWidth>(likeOutput(stages_.gate), index);
    if (stages_.gateMask != nullptr) operands.gate.words[0] = stages_.gateMask[index >> 3];
    return operands;
  }

  // `values` must be rounded already. A pack of 8 also stores its byte of the mask; narrower ones return their bits.
  HC_DEVICE uint32_t store(int64_t index, Values values, const Operands& operands) const {
    if (stages_.normMean != nullptr) {
      values = packOf<kWidth>(
          [&](int lane) { return math::normalise(values[lane], mean_[lane], scale_[lane], bias_[lane]); });
      if (stages_.roundsNorm) values = roundPack(values, out_.dtype);
    }
    if (stages_.residual != nullptr) {
      addPack(values, widenPack(operands.residual, out_.dtype));
      if (stages_.roundsSum) values = roundPack(values, out_.dtype);
    }
    uint32_t positive = 0;
    if (stages_.mask != nullptr) {
      positive = positiveBits(values);
      if constexpr (kWidth == 8) stages_.mask[index >> 3] = positive;
    }
    activatePack(stages_.activation, values);
    if (stages_.gate != nullptr) {
      const Values gate = widenPack(operands.gate, out_.dtype);
      values = packOf<kWidth>([&](int lane) { return gate[lane] <= 0.0f ? 0.0f : values[lane]; });
    }
    if (stages_.gateMask != nullptr) {
      const uint32_t open = operands.gate.words[0] >> (kWidth < 8 ? index & 7 : 0);
      values = packOf<kWidth>([&](int lane) { return (open >> lane & 1) != 0 ? values[lane] : 0.0f; });
    }
    if (stages_.gradientScale != nullptr) {
      if (stages_.unscaled != nullptr) storePack(likeOutput(stages_.unscaled), index, values);
      values = packOf<kWidth>([&](int lane) { return values[lane] * scale_[lane]; });
    }
    storePack(out_, index, values);
    return positive;
  }

  // For float32 sums, with no wait for the operands to hide.
  HC_DEVICE uint32_t storeSums(int64_t index, const Values& sums) const {
    return store(index, roundPack(sums, out_.dtype), fetch(index));
  }

 private:
  HC_DEVICE Array likeOutput(const void* data) const { return {const_cast<void*>(data), out_.dtype}; }

  const ProductEpilogue& stages_;
  Array out_;
  Values mean_{}, scale_{}, bias_{};
};

}  // namespace halfcore::cuda
