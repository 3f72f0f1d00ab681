#pragma once

#include "core/families/epilogue.h"
#include "core/launch_operand.h"

namespace halfcore {

// For the operands of a convolution or a matmul.
template <class Operands>
void completeEpilogue(ProductEpilogue& epilogue, const Operands& operands, int64_t rows, int64_t channels) {
  const auto likeOutput = [&](const LaunchOperand& operand) {
    require(!operand.hasElements() || operand.dtype == operands.out.dtype, "the dtypes do not match");
    return operand.alignedFloats({rows, channels}).data;
  };
  epilogue.normMean = operands.normMean.floats({channels});
  epilogue.normScale = operands.normScale.floats({channels});
  epilogue.normBias = operands.normBias.floats({channels});
  epilogue.residual = likeOutput(operands.residual);
  epilogue.gate = likeOutput(operands.gate);
  epilogue.mask = operands.mask.bytes({rows, (channels + 7) / 8});
  epilogue.gateMask = operands.gateMask.bytes({rows, (channels + 7) / 8});
  epilogue.gradientScale = operands.gradientScale.floats({channels});
  epilogue.unscaled = likeOutput(operands.unscaled);
  const bool normalises = epilogue.normMean != nullptr;
  require(normalises == (epilogue.normScale != nullptr) && (normalises || epilogue.normBias == nullptr),
          "the epilogue's norm is incomplete");
  require((epilogue.mask == nullptr && epilogue.gateMask == nullptr) || channels % 8 == 0,
          "the epilogue's mask needs whole bytes");
  const bool hasForwardStages = normalises || epilogue.mask != nullptr || epilogue.gate != nullptr ||
                                epilogue.activation.kind != Activation::Kind::None;
  require(!hasForwardStages || (epilogue.gateMask == nullptr && epilogue.gradientScale == nullptr),
          "the epilogue has stages of both a norm's passes");
  require(epilogue.unscaled == nullptr || epilogue.gradientScale != nullptr, "the epilogue has no scale");
}

}  // namespace halfcore
