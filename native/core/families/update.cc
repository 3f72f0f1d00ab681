#include "core/dispatch.h"

namespace halfcore {
namespace {

float* alignedFloat32(const LaunchOperand& operand, int64_t count) {
  operand.alignedFloats({count});
  return operand.floats({count});
}

template <class Entry>
std::vector<FloatSpan> spansOf(const std::vector<Entry>& entries) {
  std::vector<FloatSpan> spans;
  spans.reserve(entries.size());
  for (const Entry& entry : entries)
    spans.push_back({alignedFloat32(entry.value, entry.value.count), entry.value.count});
  return spans;
}

}  // namespace

void dispatch(Backend& backend, UpdateParams& params, const UpdateOperands& operands) {
  const bool isSgd = params.rule.kind == UpdateRule::Kind::Sgd;
  std::vector<UpdateTensor> tensors;
  for (const auto& entry : operands.tensors) {
    const int64_t count = entry.value.count;
    tensors.push_back({.count = count,
                       .value = alignedFloat32(entry.value, count),
                       .rounded = entry.rounded.alignedFloats({count}),
                       .gradient = alignedFloat32(entry.gradient, count),
                       .first = alignedFloat32(entry.first, count),
                       .second = alignedFloat32(entry.second, count),
                       .steps = entry.steps.integers({1})});
    require(entry.first.hasElements() == (!isSgd || params.rule.momentum != 0) && entry.second.hasElements() == !isSgd,
            "the optimizer's state does not suit its rule");
    require(!entry.rounded.hasElements() || isHalf(entry.rounded.dtype), "only halves have a master copy");
  }
  params.tensors = tensors.data();
  params.tensorCount = std::ssize(tensors);
  params.scheduled = {operands.rate.floats({1}), operands.momentum.floats({1})};
  params.firstOverflow = operands.firstOverflow.integers({1});
  backend.run(params);
}

void dispatch(Backend& backend, RescaleParams& params, const RescaleOperands& operands) {
  const std::vector<FloatSpan> tensors = spansOf(operands.tensors);
  params.tensors = tensors.data();
  params.tensorCount = std::ssize(tensors);
  params.factor = operands.factor.floats({1});
  params.firstOverflow = operands.firstOverflow.integers({1});
  backend.run(params);
}

void dispatch(Backend& backend, TotalNormParams& params, const TotalNormOperands& operands) {
  const std::vector<FloatSpan> tensors = spansOf(operands.tensors);
  params.tensors = tensors.data();
  params.tensorCount = std::ssize(tensors);
  params.out = operands.out.floats({1});
  backend.run(params);
}

}  // namespace halfcore
