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
  const bool normalises = epilogue.normMean != nullptr;
  require(normalises == (epilogue.normScale != nullptr) && (normalises || epilogue.normBias == nullptr),
          "the epilogue's norm is incomplete");
  require(epilogue.mask == nullptr || channels % 8 == 0, "the epilogue's mask needs whole bytes");
}

}  // namespace halfcore
