#include "core/dispatch.h"

namespace halfcore {
namespace {

using Sizes = LaunchOperand::Sizes;

template <class Operands>
void complete(SampleNorm& norm, const Operands& operands, Sizes elements, Sizes statistics, int64_t channels) {
  norm.x = operands.x.alignedFloats(elements);
  norm.y = operands.y.alignedFloats(elements);
  norm.weight = operands.weight.floats({channels});
  norm.bias = operands.bias.floats({channels});
  norm.mean = operands.mean.floats(statistics);
  norm.invStd = operands.invStd.floats(statistics);
}

template <class Operands>
void complete(SampleNormGradients& norm, const Operands& operands, Sizes elements, Sizes statistics, int64_t channels) {
  norm.x = operands.x.alignedFloats(elements);
  norm.gradient = operands.gradient.alignedFloats(elements);
  norm.gradX = operands.gradX.alignedFloats(elements);
  norm.weight = operands.weight.floats({channels});
  norm.mean = operands.mean.floats(statistics);
  norm.invStd = operands.invStd.floats(statistics);
  norm.gradWeight = operands.gradWeight.floats({channels});
  norm.gradBias = operands.gradBias.floats({channels});
  require((norm.gradWeight == nullptr) == (norm.gradBias == nullptr), "the two sums go together");
}

template <class Params, class Operands>
void runOnRows(Backend& backend, Params& params, const Operands& operands) {
  require(params.length <= kLongestNormalisedRow, "the rows are too long");
  complete(params, operands, {params.rows, params.length}, {params.rows}, params.length);
  backend.run(params);
}

template <class Params, class Operands>
void runOnImages(Backend& backend, Params& params, const Operands& operands) {
  const auto [batch, pixels, channels, groups] = params.images;
  require(channels % groups == 0, "the groups do not divide the channels");
  complete(params, operands, {batch, pixels, channels}, {batch, channels}, channels);
  backend.run(params);
}

}  // namespace

void dispatch(Backend& backend, LayerNormParams& params, const LayerNormOperands& operands) {
  runOnRows(backend, params, operands);
}

void dispatch(Backend& backend, LayerNormBackwardParams& params, const LayerNormBackwardOperands& operands) {
  runOnRows(backend, params, operands);
}

void dispatch(Backend& backend, GroupNormParams& params, const GroupNormOperands& operands) {
  runOnImages(backend, params, operands);
}

void dispatch(Backend& backend, GroupNormBackwardParams& params, const GroupNormBackwardOperands& operands) {
  runOnImages(backend, params, operands);
}

}  // namespace halfcore
