#include "cpu/kernels/gemm/epilogue.h"

#include "cpu/kernels/gemm/tile.h"
#include "cpu/simd/bit_masks.h"
#include "cpu/simd/functions.h"
#include "math/activation.h"
#include "math/moments.h"

namespace halfcore::HC_ISA {
namespace {

// So many vectors share the branches on the stages. A product's blocks are often no wider.
constexpr int kVectors = kTileVectors;

// kCount vectors from element `index` of the result, after which its row of the block has `remaining` channels.
template <DType kDType, int kCount, class Lanes>
HC_INLINE void applyStages(const ProductEpilogue& stages, void* result, int64_t index, int64_t channel,
                           int64_t remaining, Lanes lanes) {
  Vec values[kCount];
  const auto forEach = [&](const auto& body) HC_LAMBDA {
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) body(values[v], v * kLanes);
  };
  const auto like = [&](const void* array, int at) HC_LAMBDA { return load(array, kDType, index + at, lanes); };
  forEach([&](Vec& value, int at) HC_LAMBDA { value = like(result, at); });
  if (stages.normMean != nullptr) {
    forEach([&](Vec& value, int at) HC_LAMBDA {
      const Vec bias = stages.normBias != nullptr ? load(stages.normBias + channel + at, lanes) : 0.0f;
      value = math::normalise(value, load(stages.normMean + channel + at, lanes),
                              load(stages.normScale + channel + at, lanes), bias);
    });
    if (stages.roundsNorm) roundSeveral(kDType, values);
  }
  if (stages.residual != nullptr) {
    forEach([&](Vec& value, int at) HC_LAMBDA { value = value + like(stages.residual, at); });
    if (stages.roundsSum) roundSeveral(kDType, values);
  }
  if (stages.mask != nullptr) {
    // Rows are whole bytes, so the mask is as dense as the result.
    forEach([&](Vec& value, int at) HC_LAMBDA { storeMask(stages.mask, index + at, remaining, value > 0.0f, lanes); });
  }
  if (stages.activation.kind == Activation::Kind::Relu) {
    forEach([](Vec& value, int) HC_LAMBDA { value = max(0.0f, value); });
  } else if (stages.activation.kind != Activation::Kind::None) {
    forEach([&](Vec& value, int) HC_LAMBDA { value = math::activate(stages.activation, value); });
  }
  if (stages.gate != nullptr) {
    forEach([&](Vec& value, int at) HC_LAMBDA { value = select(like(stages.gate, at) <= 0.0f, 0.0f, value); });
  }
  if (stages.gateMask != nullptr) {
    forEach([&](Vec& value, int at)
                HC_LAMBDA { value = keepMasked(value, stages.gateMask, index + at, remaining, lanes); });
  }
  if (stages.unscaled != nullptr) {
    forEach([&](Vec& value, int at) HC_LAMBDA { store(stages.unscaled, kDType, index + at, value, lanes); });
  }
  if (stages.gradientScale != nullptr) {
    forEach([&](Vec& value, int at) HC_LAMBDA { value = value * load(stages.gradientScale + channel + at, lanes); });
  }
  forEach([&](Vec& value, int at) HC_LAMBDA { store(result, kDType, index + at, value, lanes); });
}

// The arguments are copies, so that the compiler knows that no store changes them.
template <DType kDType>
void applyToBlock(const ProductEpilogue stages, void* result, const Epilogue::Block block) {
  const int64_t origin = (static_cast<char*>(block.origin) - static_cast<char*>(result)) / sizeOf(kDType);
  for (int64_t row = 0; row < block.rows; ++row) {
    const int64_t start = origin + block.offsets[row];
    int64_t c = 0;
    for (; c + kVectors * kLanes <= block.channels; c += kVectors * kLanes) {
      applyStages<kDType, kVectors>(stages, result, start + c, block.firstChannel + c, block.channels - c, Whole{});
    }
    for (; c < block.channels; c += kLanes) {
      const int64_t remaining = least(block.channels - c, kLanes);
      applyStages<kDType, 1>(stages, result, start + c, block.firstChannel + c, remaining, Part(remaining));
    }
  }
}

}  // namespace

void Epilogue::apply(const Block& block) const {
  withFloatType(result_.dtype, [&](auto dtype) HC_LAMBDA { applyToBlock<dtype>(stages_, result_.data, block); });
}

void Epilogue::applyToAll(const CpuContext& context, int64_t rows) const {
  if (stages_.isEmpty()) return;
  parallelRanges(context, rows, roundUp(channels_, kLanes), [&](int64_t begin, int64_t end) {
    for (int64_t start = begin * channels_; start < end * channels_; start += channels_) {
      apply({result_.data, &start, 1, 0, channels_});
    }
  });
}

}  // namespace halfcore::HC_ISA
