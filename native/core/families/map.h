#pragma once

#include "core/view.h"

namespace halfcore {

constexpr int kMaxMapInputs = 3;

// The formula's coefficients, such as a slope.
struct Coefficients {
  float alpha, beta;
};

struct MapInput {
  Strided view;     // With null data, the input is `constant` everywhere.
  double constant;  // A whole number when the map is an integer one.
};

// out = formula(inputs), element by element, over coalesced extents. Every operand has a dtype of its own, converted as
// math/convert.h says. `out` may be a slice, and may be the very same view as an input.
struct MapParams {
  int formula;   // A math::Formula.
  bool integer;  // Compute with math::applyInteger, in int64. No input is a float then.
  int arity;
  Extents extents;
  Strided out;
  MapInput inputs[kMaxMapInputs];
  Coefficients coefficients;
};

// Dense elements, aligned only to their size. `out` may be the very same array as `a` or `b`.
struct MapEachTensor {
  int64_t count;
  Array out, a;
  Array b;  // For Add. With null data, it is `constant` everywhere.
  double constant;
};

// The map `copy` or `add` over many tensors in few launches, with the bits that a map of each would give. No tensor
// depends on another. The list is in host memory.
struct MapEachParams {
  enum class Kind { Copy, Add };
  Kind kind;
  bool integer;
  const MapEachTensor* tensors;
  int64_t tensorCount;
};

}  // namespace halfcore
