#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/families/formula_checks.h"
#include "math/elementwise.h"

namespace halfcore {
namespace {

#define HC_ARITY(name, inputs, expression) inputs,
constexpr int kArities[] = {HC_FORMULAS(HC_ARITY)};
#undef HC_ARITY

bool hasIntegerForm(int formula) {
#define HC_ID(name, expression) math::Formula::name,
  constexpr math::Formula kExact[] = {HC_INTEGER_FORMULAS(HC_ID)};
#undef HC_ID
  return std::ranges::find(kExact, static_cast<math::Formula>(formula)) != std::end(kExact);
}

bool isSafeInteger(double value) { return std::abs(value) <= 0x1p53 && value == std::trunc(value); }

}  // namespace

int checkedArity(int formula, bool integer) {
  require(formula < std::ssize(kArities), "there is no such formula");
  require(!integer || hasIntegerForm(formula), "the formula has no integer form");
  return kArities[formula];
}

void checkIntegerInput(const LaunchOperand& operand) {
  require(operand.kind != LaunchOperand::Kind::Number || isSafeInteger(operand.number),
          "an integer formula got a number that is not whole");
  require(!operand.hasElements() || !isFloat(operand.dtype), "an integer formula got a float");
}

void dispatch(Backend& backend, MapParams& params, const MapOperands& operands) {
  params.arity = checkedArity(params.formula, params.integer);
  params.out = operands.out.strided(params.extents);

  Strided* views[1 + kMaxMapInputs] = {&params.out};
  size_t viewCount = 1;
  const LaunchOperand* given[kMaxMapInputs] = {&operands.a, &operands.b, &operands.c};
  for (int index = 0; index < kMaxMapInputs; ++index) {
    const LaunchOperand& operand = *given[index];
    MapInput& input = params.inputs[index];
    require((operand.kind != LaunchOperand::Kind::Absent) == (index < params.arity),
            "the formula takes another number of inputs");
    if (params.integer) checkIntegerInput(operand);
    if (operand.kind == LaunchOperand::Kind::Number) {
      input.constant = operand.number;
    } else if (operand.hasElements()) {
      input.view = operand.strided(params.extents);
      views[viewCount++] = &input.view;
    }
  }
  coalesce(params.extents, {views, viewCount});
  backend.run(params);
}

void dispatch(Backend& backend, MapEachParams& params, const MapEachOperands& operands) {
  std::vector<MapEachTensor> tensors;
  tensors.reserve(operands.tensors.size());
  for (const auto& [out, a, b] : operands.tensors) {
    require((b.kind != LaunchOperand::Kind::Absent) == (params.kind == MapEachParams::Kind::Add),
            "the formula takes another number of inputs");
    if (params.integer) {
      checkIntegerInput(a);
      checkIntegerInput(b);
    }
    const int64_t count = out.count;
    const double constant = b.kind == LaunchOperand::Kind::Number ? b.number : 0;
    tensors.push_back({count, out.array({count}), a.array({count}), b.array({count}), constant});
  }
  params.tensors = tensors.data();
  params.tensorCount = std::ssize(tensors);
  backend.run(params);
}

}  // namespace halfcore
