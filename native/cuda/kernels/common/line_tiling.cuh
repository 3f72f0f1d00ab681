#pragma once

#include "cuda/kernels/common/line_tiling.h"
#include "cuda/kernels/common/threads.cuh"

namespace halfcore::cuda {

// One thread's share. A thread past the last line gets no elements, but must still join the merges.
struct LineShare {
  const LineTiling& tiling;
  int lane, chunk, lineGroup;
  int64_t line, outer, inner;
  int64_t begin, end;

  HC_DEVICE explicit LineShare(const LineTiling& lineTiling) : tiling(lineTiling) {
    lineGroup = blockIdx.x;
    chunk = peel(lineGroup, tiling.chunks);
    const int thread = threadIdx.x;
    lane = (thread >> tiling.neighbourShift) & (tiling.lanes() - 1);
    const int bundle = thread >> (tiling.neighbourShift + tiling.laneShift);
    line = int64_t{lineGroup} * tiling.linesPerBlock() + bundle * tiling.laneStride() +
           (thread & (tiling.laneStride() - 1));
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
  HC_DEVICE int64_t indexOfChunk() const { return indexOfChunk(chunk); }
  HC_DEVICE int64_t indexOfChunk(int which) const {
    return (outer * tiling.chunks.divisor() + which) * tiling.lines.inner + inner;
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
