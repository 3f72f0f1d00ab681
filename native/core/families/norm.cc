#include "core/dispatch.h"

namespace halfcore {

void dispatch(Backend& backend, NormMomentsParams& params, const NormMomentsOperands& operands) {
  params.x = operands.x.alignedFloats({params.rows, params.channels});
  params.moments = operands.moments.floats({3, params.channels});
  backend.run(params);
}

void dispatch(Backend& backend, NormForwardParams& params, const NormForwardOperands& operands) {
  using Statistics = NormForwardParams::Statistics;
  const int64_t rows = params.rows;
  const int64_t channels = params.channels;
  const bool isFixed = params.statistics == Statistics::Running;
  params.x = operands.x.alignedFloats({rows, channels});
  params.residual = operands.residual.alignedFloats({rows, channels});
  params.weight = operands.weight.floats({channels});
  params.bias = operands.bias.floats({channels});
  params.runningMean = (isFixed ? operands.fixedMean : operands.runningMean).floats({channels});
  params.runningVar = (isFixed ? operands.fixedVar : operands.runningVar).floats({channels});
  params.moments = operands.moments.floats({params.parts, 3, channels});
  params.y = operands.y.alignedFloats({rows, channels});
  params.mean = operands.mean.floats({channels});
  params.invStd = operands.invStd.floats({channels});
  params.scale = operands.scale.floats({channels});
  params.mask = operands.mask.bytes({rows, (channels + 7) / 8});
  const bool hasRunning = params.runningMean != nullptr;
  const bool normalises = params.y.data != nullptr;
  require(params.x.data != nullptr || (!normalises && params.statistics != Statistics::Batch), "the input is missing");
  require(normalises || (params.residual.data == nullptr && params.mask == nullptr), "the output is missing");
  require(!normalises || params.x.dtype == params.y.dtype, "the dtypes do not match");
  require(hasRunning == (params.runningVar != nullptr) && (hasRunning || !isFixed) &&
              (params.moments != nullptr || params.statistics != Statistics::Given),
          "the statistics are missing");
  backend.run(params);
}

void dispatch(Backend& backend, NormBackwardParams& params, const NormBackwardOperands& operands) {
  const int64_t rows = params.rows;
  const int64_t channels = params.channels;
  params.x = operands.x.alignedFloats({rows, channels});
  params.gradient = operands.gradient.alignedFloats({rows, channels});
  params.residual = operands.residual.alignedFloats({rows, channels});
  params.mask = operands.mask.bytes({rows, (channels + 7) / 8});
  params.weight = operands.weight.floats({channels});
  params.bias = operands.bias.floats({channels});
  params.mean = operands.mean.floats({channels});
  params.invStd = operands.invStd.floats({channels});
  params.computeSums = operands.gradWeight.hasElements();
  params.gradWeight = (params.computeSums ? operands.gradWeight : operands.givenGradWeight).floats({channels});
  params.gradBias = (params.computeSums ? operands.gradBias : operands.givenGradBias).floats({channels});
  params.gradX = operands.gradX.alignedFloats({rows, channels});
  params.gradResidual = operands.gradResidual.alignedFloats({rows, channels});
  const bool hasSums = params.gradWeight != nullptr;
  require(hasSums == (params.gradBias != nullptr) && (hasSums || !params.training), "the sums are missing");
  require(!params.roundsSteps || (params.residual.data == nullptr && params.mask == nullptr),
          "a rounded gradient can have no residual or mask");
  if (params.x.data == nullptr) {
    const bool slopeNeedsX = params.activation.kind != Activation::Kind::None && params.mask == nullptr;
    require(!params.training && !params.computeSums && !slopeNeedsX, "the input is missing");
    params.x.dtype = params.gradient.dtype;
  }
  require(params.x.dtype == params.gradient.dtype, "the dtypes do not match");
  backend.run(params);
}

}  // namespace halfcore
