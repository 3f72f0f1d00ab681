#include "cpu/kernels/elementwise/formulas.h"

#include "cpu/kernels/elementwise/evaluate.h"

namespace halfcore::HC_ISA {
namespace {

template <math::Formula kFormula>
void applyFormula(const FormulaOperand& a, const FormulaOperand& b, const FormulaOperand& c,
                  const FormulaOperand& result, int64_t count, Coefficients k) {
  using Formula = math::FormulaOf<kFormula>;
  const FormulaOperand inputs[] = {a, b, c};
  const FormulaOperand out = result;
  const auto applyAt = [&]<int kCount>(int64_t i, auto lanes) HC_LAMBDA {
    Vec x[kMaxMapInputs][kCount] = {};
    HC_UNROLL
    for (int input = 0; input < Formula::kArity; ++input) {
      loadSeveral({inputs[input].data, inputs[input].dtype}, inputs[input].isUniform ? 0 : i, x[input], lanes);
    }
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) x[0][v] = evaluate<kFormula>(x[0][v], x[1][v], x[2][v], k);
    roundSeveral(out.rounding, x[0]);
    storeSeveral({out.data, out.dtype}, i, x[0], lanes);
  };
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) applyAt.template operator()<kGroupVectors>(i, Whole{});
  for (; i < count; i += kLanes) applyAt.template operator()<1>(i, partOf(count - i));
}

}  // namespace

const FormulaLoop kFormulaLoops[] = {
#define HC_LOOP(name, inputs, expression) applyFormula<math::Formula::name>,
    HC_FORMULAS(HC_LOOP)
#undef HC_LOOP
};

void applyIntegerFormula(int formula, const int64_t* a, const int64_t* b, const int64_t* c, int64_t* __restrict out,
                         int64_t count) {
  switch (static_cast<math::Formula>(formula)) {
#define HC_CASE(name, expression)                                                                           \
  case math::Formula::name:                                                                                 \
    for (int64_t i = 0; i < count; ++i) {                                                                   \
      constexpr int kArity = math::FormulaOf<math::Formula::name>::kArity;                                  \
      out[i] = math::applyInteger(math::Formula::name, a[i], kArity > 1 ? b[i] : 0, kArity > 2 ? c[i] : 0); \
    }                                                                                                       \
    break;
    HC_INTEGER_FORMULAS(HC_CASE)
#undef HC_CASE
    default:
      break;
  }
}

}  // namespace halfcore::HC_ISA
