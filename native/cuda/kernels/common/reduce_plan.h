#pragma once

#include "cuda/kernels/common/line_tiling.h"

namespace halfcore::cuda {

// Which thread takes which elements of a reduction, and so the order of a sum.
struct ReducePlan {
  static constexpr int kWidestPack = 8;
  // A thread sums this many packs before it adds them to its total, which keeps the error of a long sum small.
  static constexpr int kStepsPerBlock = 128;

  Lines lines;        // As the threads see the input.
  int width;          // Of a pack, which lies along its line if lines are contiguous, and otherwise across lines.
  LineTiling tiling;  // It counts packs.
  Lines partials;     // The chunks' results. If their length is 1, they are the output itself.

  bool hasPartials() const { return partials.length > 1; }
  int64_t partialCount() const { return hasPartials() ? partials.outer * partials.length * partials.inner : 0; }
};

// In packs of 8, 4 or 1, and of at most `widestPack`.
ReducePlan planReduce(Lines lines, int widestPack, const DeviceTraits& traits);

// For a plain sum of aligned floats. It does not depend on their dtype.
ReducePlan planSum(Lines lines, const DeviceTraits& traits);

}  // namespace halfcore::cuda
