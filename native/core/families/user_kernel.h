#pragma once

#include "core/fixed_list.h"
#include "core/view.h"

namespace halfcore {

// Runs code that a user wrote: a JavaScript function on the CPU, and PTX on a GPU. Operands are dense and may be empty.
// Outputs arrive zeroed.
struct UserKernelParams {
  static constexpr int kMostScalars = 64;  // src/ops/kernel.ts has the same number.

  struct Operand {
    Array elements;
    int64_t count;
  };
  struct Integer {
    int64_t value;  // Fits an int32.
  };
  struct Float {
    float value;
  };
  struct Size {
    int x, y, z;
  };

  int kernel;  // For Host::userKernel.
  FixedList<Integer, kMostScalars> ints;
  FixedList<Float, kMostScalars> floats;
  Size grid, block;
  int sharedBytes;
  const Operand* operands;  // The inputs, and then the outputs.
  int inputCount, outputCount;
};

}  // namespace halfcore
