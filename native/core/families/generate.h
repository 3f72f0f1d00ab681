#pragma once

#include "core/view.h"

namespace halfcore {

// Fills `out` from each element's position. Random elements 4i to 4i + 3 come from Philox counter `counter + i`, by
// math/random.h, and have the same bits on every device.
struct GenerateParams {
  enum class Kind {
    Sequence,   // start + position * step, in double, stored by math::storeDouble. Any dtype.
    Uniform,    // Floats in [0, 1).
    Normal,     // Floats.
    Bernoulli,  // Bools, true with `probability`.
    Bits,       // Int32s.
  };
  Kind kind;
  Array out;
  int64_t count;
  uint64_t seed, counter;
  // Optional, for a replay: a seed in place of `seed`, and a number to add to `counter`. Each has its low word first.
  const int32_t* stream;
  double start, step;
  float probability;
};

}  // namespace halfcore
