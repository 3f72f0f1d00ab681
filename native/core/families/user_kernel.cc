#include "core/dispatch.h"

namespace halfcore {

void dispatch(Backend& backend, UserKernelParams& params, const UserKernelOperands& operands) {
  std::vector<UserKernelParams::Operand> all;
  const auto add = [&](const LaunchOperand& each) {
    all.push_back({each.count > 0 ? each.array({each.count}) : Array{nullptr, each.dtype}, each.count});
  };
  for (const auto& input : operands.inputs) add(input.value);
  for (const auto& output : operands.outputs) add(output.value);
  params.operands = all.data();
  params.inputCount = static_cast<int>(operands.inputs.size());
  params.outputCount = static_cast<int>(operands.outputs.size());
  backend.run(params);
}

}  // namespace halfcore
