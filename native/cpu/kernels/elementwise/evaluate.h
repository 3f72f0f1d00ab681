#pragma once

#include "cpu/simd/functions.h"
#include "math/elementwise.h"

namespace halfcore::HC_ISA {

// Of two NaNs, an instruction returns its first operand's, and the compiler may swap those of a sum or a product. Here
// the first input's wins, so that a loop and a chain agree even on that.
template <math::Formula kFormula>
HC_INLINE Vec evaluate(Vec a, Vec b, Vec c, Coefficients k) {
  constexpr bool kIsFma = kFormula == math::Formula::fma;
  if (kFormula == math::Formula::add || kFormula == math::Formula::mul || kIsFma) b = select(math::isNan(a), 0.0f, b);
  if (kIsFma) c = select(math::isNan(a) || math::isNan(b), 0.0f, c);
  return math::FormulaOf<kFormula>::apply(a, b, c, k);
}

}  // namespace halfcore::HC_ISA
