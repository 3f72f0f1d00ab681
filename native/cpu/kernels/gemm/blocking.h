#pragma once

#include "cpu/kernels/gemm/gemm.h"

namespace halfcore::HC_ISA {

// How a matmul is cut into tasks. It depends only on the shape and the thread count, and so do the result's bits.
struct Blocking {
  int64_t rows, columns, steps;  // Of a task.
  int64_t rowBlocks, columnBlocks, splits;
  int64_t depth;  // The steps that a task takes at a time.
};

struct GemmShape {
  int64_t batch, m, n, steps;
  bool isPrepacked;
  bool maySplitSums;
};

// Whether to pack all of a right operand first, where otherwise each task packs the blocks that it needs.
bool paysToPrepack(int64_t rowsThatShareIt, int64_t n, int64_t steps);

Blocking chooseBlocking(const GemmShape& shape, int threads);

}  // namespace halfcore::HC_ISA
