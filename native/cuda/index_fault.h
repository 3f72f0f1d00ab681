#pragma once

#include <cstdint>

namespace halfcore::cuda {

// Where kernels leave the first index that they find out of range. It travels to the host with the next read.
struct IndexFault {
  enum Source : int32_t { kNone, kGather, kScatter, kLabel };

  int32_t source;
  int64_t index, size;

  void throwIfRaised() const;

#ifdef __CUDACC__
  __device__ void raise(Source finder, int64_t badIndex, int64_t validSize) {
    if (atomicCAS(&source, kNone, finder) != kNone) return;
    index = badIndex;
    size = validSize;
  }
#endif
};

}  // namespace halfcore::cuda
