#pragma once

#include "cuda/kernels/common/line_tiling.h"

namespace halfcore::cuda {

// Which thread takes which elements of a reduction, and so the order of a sum.
struct ReducePlan {
  static constexpr int kWidestPack = 8;
  // A thread sums this many packs before it adds them to its total, which keeps the error of a long sum small.
  static constexpr int kStepsPerBlock = 128;

  // What merges the partial results, if there are any.
  enum class Ending : int32_t { None, LastBlock, SecondKernel };

  Lines lines;        // As the threads see the input.
  int width;          // Of a pack, which lies along its line if lines are contiguous, and otherwise across lines.
  LineTiling tiling;  // It counts packs.
  Lines partials;
  Ending ending;

  int64_t partialCount() const {
    return ending == Ending::None ? 0 : partials.outer * partials.length * partials.inner;
  }

  // One for each group of lines that share their blocks.
  uint32_t* arrivalCounters(const CudaContext& context) const {
    return ending == Ending::LastBlock ? context.arrivalCounters(tiling.blocks() / tiling.chunks.divisor()) : nullptr;
  }

  // The traffic of the partial results that counts as the first kernel's.
  Helper ownHelp(const Scratch& memory) const {
    return {nullptr, ending == Ending::LastBlock ? memory.roundTripBytes() : 0};
  }
};

// In packs of 8, 4 or 1, and of at most `widestPack`.
ReducePlan planReduce(Lines lines, int widestPack, const DeviceTraits& traits);

// For a plain sum of aligned floats. It does not depend on their dtype.
ReducePlan planSum(Lines lines, const DeviceTraits& traits);

}  // namespace halfcore::cuda
