#pragma once

#include "core/inline.h"

namespace halfcore {

// What a kernel applies to its float32 result before it stores. The formulas are in math/activation.h.
struct Activation {
  enum class Kind { None, Relu, LeakyRelu, Silu };
  Kind kind = Kind::None;
  float slope = 0;
};

}  // namespace halfcore
