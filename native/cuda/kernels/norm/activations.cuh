#pragma once

#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/map/formula.cuh"

namespace halfcore::cuda {

// The activations that do not suit products, by the maps' own formulas, and so with their bits.

template <math::Formula kFormula, int kWidth>
HC_DEVICE Pack<kWidth> evaluatePack(const Pack<kWidth>& a, const Pack<kWidth>& b) {
  return packOf<kWidth>([&](int lane) { return evaluate<kFormula>(a[lane], b[lane], 0, {}); });
}

template <int kWidth>
HC_DEVICE Pack<kWidth> activateInNorm(Activation::Kind kind, const Pack<kWidth>& x) {
  if (kind == Activation::Kind::Relu6) return evaluatePack<math::Formula::relu6>(x, x);
  if (kind == Activation::Kind::Hardswish) return evaluatePack<math::Formula::hardswish>(x, x);
  if (kind == Activation::Kind::Mish) return evaluatePack<math::Formula::mish>(x, x);
  return evaluatePack<math::Formula::gelu>(x, x);
}

template <int kWidth>
HC_DEVICE Pack<kWidth> gradientInNorm(Activation::Kind kind, const Pack<kWidth>& gradient, const Pack<kWidth>& x) {
  if (kind == Activation::Kind::Relu6) return evaluatePack<math::Formula::relu6Gradient>(gradient, x);
  if (kind == Activation::Kind::Hardswish) return evaluatePack<math::Formula::hardswishGradient>(gradient, x);
  if (kind == Activation::Kind::Mish) return evaluatePack<math::Formula::mishGradient>(gradient, x);
  return evaluatePack<math::Formula::geluGradient>(gradient, x);
}

}  // namespace halfcore::cuda
