#pragma once

#include "core/families/map.h"
#include "core/fixed_list.h"

namespace halfcore {

// src/compile/fuse-maps.ts keeps within these.
constexpr int kMaxFusedInputs = 20;  // Numbers included.
constexpr int kMaxFusedOutputs = 4;
constexpr int kMaxFusedInstructions = 40;

// One map, whose result stays in a register. A program's values are numbered: its inputs, and then its instructions.
struct FusedInstruction {
  int formula;
  bool integer;
  Coefficients coefficients;
  int a, b, c;    // Earlier values. Those past `arity` are 0.
  DType dtype;    // The result is converted to this, just as if it were stored and loaded again.
  bool isStored;  // The stored instructions go to the outputs, in order, which have their dtypes.
  int arity;
};

// The last instruction's values, as a dense array of the extents, summed along some neighbouring dims.
struct FusedSum {
  int firstLengthDim, firstInnerDim;  // The summed dims are the first of these up to the second, and may be none.
  float scale;
  Lines lines;
  Array out;  // [outer, inner] floats. Absent if there is no sum.
};

// Maps over the same extents, in one pass. Every result has the bits that the maps would give one by one, whatever
// their layouts; and the sum those of ReduceParams::Kind::Sum over an aligned array, which must be of floats.
//
// An output may be a slice. It may be the very same view as an input, which every instruction then sees unchanged.
// Without a sum, the extents are coalesced, in the order of the first output's strides. With one they are as given.
struct FusedParams {
  Extents extents;
  FixedList<MapInput, kMaxFusedInputs> inputs;
  FixedList<FusedInstruction, kMaxFusedInstructions> instructions;
  FixedList<Strided, kMaxFusedOutputs> outputs;
  FusedSum sum;
};

}  // namespace halfcore
