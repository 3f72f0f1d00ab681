// Decodes the calls of src/native/update-kernels.ts.

#include <vector>

#include "addon/exports.h"

namespace halfcore {
namespace {

float* alignedFloat32(Call& call, Call::Access access, int64_t count) {
  float* data = call.floats(access, {count});
  Call::require(Call::isAligned(data), "an operand is not aligned");
  return data;
}

std::vector<FloatSpan> spans(Call& call, Call::Access access) {
  std::vector<FloatSpan> result;
  for (int remaining = call.smallSize(); remaining > 0; --remaining) {
    const int64_t count = call.size();
    result.push_back({alignedFloat32(call, access, count), count});
  }
  return result;
}

UpdateTensor updateTensor(Call& call, const UpdateRule& rule) {
  UpdateTensor tensor{};
  const int64_t count = tensor.count = call.size();
  tensor.value = alignedFloat32(call, kWrite, count);
  if (!call.skipAbsent()) tensor.rounded = call.alignedFloats(kWrite, {count});
  tensor.gradient = alignedFloat32(call, kRead, count);
  if (!call.skipAbsent()) tensor.first = alignedFloat32(call, kWrite, count);
  if (!call.skipAbsent()) tensor.second = alignedFloat32(call, kWrite, count);
  tensor.steps = call.integers(kWrite, {1});
  const bool isSgd = rule.kind == UpdateRule::Kind::Sgd;
  Call::require((tensor.first != nullptr) == (!isSgd || rule.momentum != 0) && (tensor.second != nullptr) == !isSgd,
                "the optimizer's state does not suit its rule");
  Call::require(tensor.rounded.data == nullptr || isHalf(tensor.rounded.dtype), "only halves have a master copy");
  return tensor;
}

void update(Call& call) {
  call.switchToLists();
  UpdateParams params{};
  params.rule = {call.choice(UpdateRule::Kind::AdamW),
                 call.real(),
                 call.real(),
                 call.real(),
                 call.real(),
                 call.flag(),
                 call.real(),
                 call.real(),
                 call.real()};
  if (!call.skipAbsent()) params.firstOverflow = call.integers(kRead, {1});
  std::vector<UpdateTensor> tensors;
  for (int remaining = call.smallSize(); remaining > 0; --remaining) tensors.push_back(updateTensor(call, params.rule));
  params.tensors = tensors.data();
  params.tensorCount = std::ssize(tensors);
  call.backend().update(params);
}

void rescale(Call& call) {
  call.switchToLists();
  const std::vector<FloatSpan> tensors = spans(call, kWrite);
  RescaleParams params{tensors.data(), std::ssize(tensors), call.floats(kRead, {1}), nullptr};
  if (!call.skipAbsent()) params.firstOverflow = call.integers(kWrite, {1});
  call.backend().rescale(params);
}

void totalNorm(Call& call) {
  call.switchToLists();
  const std::vector<FloatSpan> tensors = spans(call, kRead);
  const TotalNormParams params{tensors.data(), std::ssize(tensors), call.floats(kWrite, {1})};
  call.backend().totalNorm(params);
}

}  // namespace

void exportUpdateKernels(Napi::Object& exports, Context& context) {
  exportFunction<update>(exports, context, "update");
  exportFunction<rescale>(exports, context, "rescale");
  exportFunction<totalNorm>(exports, context, "totalNorm");
}

}  // namespace halfcore
