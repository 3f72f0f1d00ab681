#pragma once

#include "core/inline.h"

namespace halfcore {

// What a kernel applies to its float32 result before it stores. The formulas are in math/activation.h.
struct Activation {
  enum class Kind { None, Relu, LeakyRelu, Silu, Relu6, Hardswish, Mish, Gelu };
  Kind kind = Kind::None;
  float slope = 0;

  // Only norms have the other kinds, whose code would weigh on every tile of every product.
  HC_INLINE bool suitsProducts() const { return kind <= Kind::Silu; }
};

}  // namespace halfcore
