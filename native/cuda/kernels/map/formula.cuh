#pragma once

#include "cuda/ptx/divide.cuh"
#include "math/elementwise.h"

namespace halfcore::cuda {

// A lane type for math/ whose division is the card's fast one, within two units of float32's last place. The exact one
// branches, which makes SiLU and Mish slow. SiLU so has the bits that --prec-div=false gives it in products and norms.
struct QuickFloat {
  float value;

  HC_INLINE QuickFloat(float number) : value(number) {}

  friend HC_INLINE QuickFloat operator-(QuickFloat x) { return -x.value; }
  friend HC_INLINE QuickFloat operator+(QuickFloat a, QuickFloat b) { return a.value + b.value; }
  friend HC_INLINE QuickFloat operator*(QuickFloat a, QuickFloat b) { return a.value * b.value; }
  friend HC_INLINE bool operator>(QuickFloat a, QuickFloat b) { return a.value > b.value; }
  friend HC_INLINE QuickFloat abs(QuickFloat x) { return math::abs(x.value); }
  friend HC_INLINE QuickFloat exp(QuickFloat x) { return math::exp(x.value); }
  friend HC_INLINE QuickFloat select(bool condition, QuickFloat a, QuickFloat b) { return condition ? a : b; }

  friend HC_INLINE QuickFloat operator/(QuickFloat a, QuickFloat b) { return ptx::divideQuickly(a.value, b.value); }
};

// How every map and every fused program evaluates a formula. Their files are compiled with --fmad=false, so that no
// rounding is left to the compiler, and a formula has the same bits in all of them.
template <math::Formula kFormula>
__device__ __forceinline__ float evaluate(float a, float b, float c, Coefficients k) {
  using enum math::Formula;
  if constexpr (kFormula == silu || kFormula == siluGradient || kFormula == mish || kFormula == mishGradient) {
    return math::FormulaOf<kFormula>::template apply<QuickFloat>(a, b, c, k).value;
  } else {
    return math::FormulaOf<kFormula>::apply(a, b, c, k);
  }
}

}  // namespace halfcore::cuda
