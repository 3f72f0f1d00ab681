// Tensor-core arithmetic, done on registers as they lie. A register holds an 8x8 matrix of 16-bit values: lane
// 4 * row + pair has columns 2 * pair and 2 * pair + 1.
#pragma once

#include <cstdint>

#include "decode/program.h"

namespace halfcore::sim {

// Eight lanes, so two rows, of a register.
using Floats = float __attribute__((vector_size(32)));

// A register widened to float32: [even or odd column][pair of rows].
struct Fragment {
  Floats values[2][4];
};

// The same for operand B, whose rows are the result's columns: [even or odd column][pair of columns], and in each
// vector the even rows before the odd.
struct Columns {
  Floats values[2][4];
};

void widenFragment(const uint32_t* lanes, bool isBfloat, Fragment& fragment);
void widenColumns(const uint32_t* lanes, bool isBfloat, Columns& columns);
void transposeFragment(uint32_t* lanes);

// Adds a 16 x 8n by 8n x 8 product, n being `depthBlocks`, to the four accumulator registers of mma.m16n8. `a` has the
// upper and lower rows of each block in turn.
void multiplyFragments(const Fragment* a, const Columns* b, int depthBlocks, const float* const* addends,
                       float* const* results);

}  // namespace halfcore::sim
