#pragma once

#include <algorithm>

#include "core/view.h"
#include "cuda/kernels/common/threads.cuh"

namespace halfcore::cuda {

// How blocks share out Lines. Up to 32 neighbouring threads take neighbouring lines, as far as those are neighbours in
// memory; `lanes` threads share each line; and a long line may be cut into chunks, one for each block.
struct LineTiling {
  Lines lines;
  int neighbourShift, laneShift;
  int64_t chunkLength;
  Divider chunks;

  // Gives each thread about `stepsPerThread` elements, if a block has lanes enough.
  LineTiling(Lines shape, int stepsPerThread) : lines(shape), chunkLength(shape.length) {
    neighbourShift = std::min(ceilLog2(lines.inner + 1) - 1, ceilLog2(kWarpSize));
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

// One thread's share. A thread past the last line gets no elements, but must still join the merges.
struct LineShare {
  const LineTiling& tiling;
  int lane, chunk;
  int64_t line, outer, inner;
  int64_t begin, end;

  HC_DEVICE explicit LineShare(const LineTiling& lineTiling) : tiling(lineTiling) {
    int block = blockIdx.x;
    chunk = peel(block, tiling.chunks);
    const int thread = threadIdx.x;
    lane = (thread >> tiling.neighbourShift) & (tiling.lanes() - 1);
    const int bundle = thread >> (tiling.neighbourShift + tiling.laneShift);
    line =
        int64_t{block} * tiling.linesPerBlock() + bundle * tiling.laneStride() + (thread & (tiling.laneStride() - 1));
    outer = line;
    inner = peel(outer, tiling.lines.inner);
    begin = chunk * tiling.chunkLength;
    end = exists() ? min(begin + tiling.chunkLength, tiling.lines.length) : begin;
  }

  HC_DEVICE bool exists() const { return outer < tiling.lines.outer; }
  HC_DEVICE bool leads() const { return lane == 0 && exists(); }
  HC_DEVICE int64_t indexOf(int64_t position) const {
    return (outer * tiling.lines.length + position) * tiling.lines.inner + inner;
  }
  // In an [outer, chunks, inner] array.
  HC_DEVICE int64_t indexOfChunk() const {
    return (outer * tiling.chunks.divisor() + chunk) * tiling.lines.inner + inner;
  }

  template <class Visit>
  HC_DEVICE void forEach(Visit visit) const {
    for (int64_t position = begin + lane; position < end; position += tiling.lanes())
      visit(position, indexOf(position));
  }

  template <class Value, class Merge>
  HC_DEVICE Value merge(Value value, Merge mergeTwo) const {
    return mergeLanes(value, lane, tiling.lanes(), tiling.laneStride(), mergeTwo);
  }
};

}  // namespace halfcore::cuda
