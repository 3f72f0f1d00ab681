#include "cuda/kernels/fused/unfused.h"

#include <algorithm>
#include <array>
#include <optional>

#include "cuda/kernels/kernels.h"
#include "math/elementwise.h"

namespace halfcore::cuda {
namespace {

constexpr int kMostValues = kMaxFusedInputs + kMaxFusedInstructions;

Strided denseView(void* data, DType dtype, const Extents& extents) {
  Strided view{data, dtype};
  int64_t stride = 1;
  for (int dim = extents.rank - 1; dim >= 0; --dim) {
    view.strides[dim] = stride;
    stride *= extents.sizes[dim];
  }
  return view;
}

void runMap(CudaContext& context, MapParams params) {
  Strided* views[1 + kMaxMapInputs] = {&params.out};
  size_t count = 1;
  for (MapInput& input : params.inputs) {
    if (input.view.data != nullptr) views[count++] = &input.view;
  }
  coalesce(params.extents, {views, count});
  map(context, params);
}

class UnfusedProgram {
 public:
  UnfusedProgram(CudaContext& context, const FusedParams& params) : context_(context), params_(params) {
    std::ranges::copy(params.inputs, values_.begin());
    for (int index = 0; index < params.instructions.count; ++index) {
      const FusedInstruction& instruction = params.instructions[index];
      for (int position = 0; position < instruction.arity; ++position) lastReader_[sourceOf(index, position)] = index;
    }
  }

  void run() {
    int stored = 0;
    for (int index = 0; index < params_.instructions.count; ++index) {
      runInstruction(index, params_.instructions[index].isStored ? &params_.outputs[stored++] : nullptr);
    }
    const FusedSum& sum = params_.sum;
    if (sum.out.data != nullptr) {
      const Strided& terms = values_[params_.inputs.count + params_.instructions.count - 1].view;
      reduce(context_, {ReduceParams::Kind::Sum, sum.lines, {terms.data, terms.dtype}, sum.out, nullptr, sum.scale});
    }
    for (int value = 0; value < kMostValues; ++value) {
      if (const Strided* out = lateOutputs_[value]) {
        const int copy = static_cast<int>(math::Formula::copy);
        runMap(context_, {copy, !isFloat(out->dtype), 1, params_.extents, *out, {values_[value]}, {}});
      }
    }
  }

 private:
  int sourceOf(int index, int position) const {
    const FusedInstruction& instruction = params_.instructions[index];
    return std::array{instruction.a, instruction.b, instruction.c}[position];
  }

  bool isReadAfter(int index, const Strided& view) const {
    for (int input = 0; input < params_.inputs.count; ++input) {
      if (values_[input].view.data == view.data && lastReader_[input] > index) return true;
    }
    return false;
  }

  void runInstruction(int index, const Strided* out) {
    const FusedInstruction& instruction = params_.instructions[index];
    const int value = params_.inputs.count + index;
    const bool isSummed = params_.sum.out.data != nullptr && index == params_.instructions.count - 1;
    Strided& result = values_[value].view;
    if (out != nullptr && !isSummed && !isReadAfter(index, *out)) {
      result = *out;
    } else {
      const size_t bytes = params_.extents.count() * sizeOf(instruction.dtype);
      result = denseView(memory_[value].emplace(context_.host(), bytes).as<void>(), instruction.dtype, params_.extents);
      lateOutputs_[value] = out;
    }

    MapParams step{instruction.formula,     instruction.integer, instruction.arity, params_.extents, result, {},
                   instruction.coefficients};
    for (int position = 0; position < instruction.arity; ++position) {
      step.inputs[position] = values_[sourceOf(index, position)];
    }
    runMap(context_, step);
    for (int earlier = 0; earlier < value; ++earlier) {
      if (lastReader_[earlier] <= index && lateOutputs_[earlier] == nullptr) memory_[earlier].reset();
    }
  }

  CudaContext& context_;
  const FusedParams& params_;
  // Each by the number of a value.
  std::array<MapInput, kMostValues> values_{};
  std::array<int, kMostValues> lastReader_{};
  std::array<std::optional<Scratch>, kMostValues> memory_;
  std::array<const Strided*, kMostValues> lateOutputs_{};  // Copied to at the end.
};

}  // namespace

void runUnfused(CudaContext& context, const FusedParams& params) { UnfusedProgram(context, params).run(); }

}  // namespace halfcore::cuda
