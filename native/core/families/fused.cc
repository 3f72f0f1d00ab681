#include "core/dispatch.h"
#include "core/families/formula_checks.h"

namespace halfcore {
namespace {

void checkInstructions(FusedParams& params, const FusedOperands& operands) {
  const int inputs = params.inputs.count;
  int stored = 0;
  for (int index = 0; index < params.instructions.count; ++index) {
    FusedInstruction& instruction = params.instructions[index];
    instruction.arity = checkedArity(instruction.formula, instruction.integer);
    const int sources[kMaxMapInputs] = {instruction.a, instruction.b, instruction.c};
    for (int position = 0; position < kMaxMapInputs; ++position) {
      const int source = sources[position];
      require(source < (position < instruction.arity ? inputs + index : 1), "an instruction reads a later value");
      if (!instruction.integer || position >= instruction.arity) continue;
      if (source < inputs) {
        checkIntegerInput(operands.inputs[source].value);
      } else {
        require(!isFloat(params.instructions[source - inputs].dtype), "an integer formula got a float");
      }
    }
    if (!instruction.isStored) continue;
    require(stored < params.outputs.count && params.outputs[stored].dtype == instruction.dtype,
            "a stored instruction has no output of its dtype");
    ++stored;
  }
  require(stored == params.outputs.count, "no instruction is stored to an output");
}

void completeSum(FusedParams& params, const LaunchOperand& out) {
  FusedSum& sum = params.sum;
  require(sum.firstLengthDim <= sum.firstInnerDim && sum.firstInnerDim <= params.extents.rank,
          "the summed dims are not among the extents");
  require(isFloat(params.instructions[params.instructions.count - 1].dtype), "only floats can be summed");
  sum.lines = {1, 1, 1};
  int64_t count = 1;
  for (int dim = 0; dim < params.extents.rank; ++dim) {
    require(!__builtin_mul_overflow(count, params.extents.sizes[dim], &count), "an operand is too large");
    const bool isInner = dim >= sum.firstInnerDim;
    (dim < sum.firstLengthDim ? sum.lines.outer : (isInner ? sum.lines.inner : sum.lines.length)) *=
        params.extents.sizes[dim];
  }
  sum.out = out.floatArray({sum.lines.outer, sum.lines.inner});
}

}  // namespace

void dispatch(Backend& backend, FusedParams& params, const FusedOperands& operands) {
  require(operands.inputs.size() <= kMaxFusedInputs && operands.outputs.size() <= kMaxFusedOutputs,
          "the program has too many operands");
  require(params.instructions.count > 0 && (!operands.outputs.empty() || operands.sums.hasElements()),
          "the program has no result");
  Strided* views[kMaxFusedOutputs + kMaxFusedInputs];
  size_t viewCount = 0;
  for (const auto& [value] : operands.outputs) {
    views[viewCount++] = &(params.outputs[params.outputs.count++] = value.strided(params.extents));
  }
  for (const auto& [value] : operands.inputs) {
    MapInput& input = params.inputs[params.inputs.count++];
    input = {value.strided(params.extents), value.hasElements() ? 0 : value.number};
    if (value.hasElements()) views[viewCount++] = &input.view;
  }
  checkInstructions(params, operands);
  if (operands.sums.hasElements()) {
    completeSum(params, operands.sums);
  } else {
    coalesce(params.extents, {views, viewCount});
  }
  backend.run(params);
}

}  // namespace halfcore
