#pragma once

#include <algorithm>

#include "core/view.h"
#include "cuda/context.h"
#include "cuda/kernels/common/integers.h"

namespace halfcore::cuda {

// How blocks share out Lines. Up to 32 neighbouring threads take neighbouring lines, as far as those are neighbours in
// memory; `lanes` threads share each line; and a long line may be cut into chunks, one for each block.
struct LineTiling {
  Lines lines;
  int neighbourShift, laneShift;
  int64_t chunkLength;
  Divider chunks;

  // Gives each thread about `stepsPerThread` elements, if a block has lanes enough.
  LineTiling(Lines shape, int stepsPerThread, int mostNeighbours = kWarpSize)
      : lines(shape), chunkLength(shape.length) {
    neighbourShift = std::min(ceilLog2(lines.inner + 1) - 1, ceilLog2(mostNeighbours));
    laneShift = std::min(ceilLog2(ceilDiv(lines.length, stepsPerThread)), ceilLog2(kBlockThreads) - neighbourShift);
  }

  void cutInto(int64_t length) {
    chunkLength = length;
    chunks = Divider(ceilDiv(lines.length, length));
  }

  HC_INLINE int lanes() const { return 1 << laneShift; }
  HC_INLINE int laneStride() const { return 1 << neighbourShift; }
  HC_INLINE int linesPerBlock() const { return kBlockThreads >> laneShift; }
  int64_t blocks() const { return ceilDiv(lines.outer * lines.inner, linesPerBlock()) * chunks.divisor(); }
};

}  // namespace halfcore::cuda
