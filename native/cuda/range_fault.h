#pragma once

#include <cstdint>

namespace halfcore::cuda {

// Where kernels leave the first index or integer sum that they find out of range. It travels to the host with the next
// read.
struct RangeFault {
  enum Source : int32_t { kNone, kGather, kScatter, kLabel, kSum, kRunningSum, kScatteredSum, kRoi };

  int32_t source;
  int64_t value;
  int64_t size;  // Of the dim, for an index.

  void throwIfRaised() const;

#ifdef __CUDACC__
  __device__ void raise(Source finder, int64_t badValue, int64_t validSize) {
    if (atomicCAS(&source, kNone, finder) != kNone) return;
    value = badValue;
    size = validSize;
  }

  __device__ int32_t narrowSum(Source finder, int64_t total) {
    const auto narrowed = static_cast<int32_t>(total);
    if (narrowed != total) raise(finder, total, 0);
    return narrowed;
  }
#endif
};

}  // namespace halfcore::cuda
