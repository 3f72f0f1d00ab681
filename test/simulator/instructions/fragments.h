// Tensor-core arithmetic, done on registers as they lie. A register holds an 8x8 matrix of 16-bit values: lane
// 4 * row + pair has columns 2 * pair and 2 * pair + 1.
#pragma once

#include <cstdint>

#include "decode/program.h"

namespace halfcore::sim {

// Sixteen lanes, so four rows, of a register.
using Floats = float __attribute__((vector_size(64)));

// A register widened to float32: [even or odd column][upper or lower four rows].
struct Fragment {
  Floats values[2][2];
};

void widenFragment(const uint32_t* lanes, bool isBfloat, Fragment& fragment);
void transposeFragment(uint32_t* lanes);

// Adds a 16 x 8n by 8n x 8 product, n being `depthBlocks`, to the four accumulator registers of mma.m16n8. `a` has the
// upper and lower rows of each block in turn, and `b` a row for each column.
void multiplyFragments(const Fragment* a, const Fragment* b, int depthBlocks, const float* const* addends,
                       float* const* results);

}  // namespace halfcore::sim
