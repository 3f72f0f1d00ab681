#pragma once

#include "cuda/context.h"
#include "cuda/kernels/common/integers.h"

#define HC_DEVICE __device__ __forceinline__

namespace halfcore::cuda {

constexpr unsigned kWholeWarp = 0xffffffff;

HC_DEVICE int laneIndex() { return threadIdx.x % kWarpSize; }

// One thread for each of `count` items.
inline LaunchShape threadsFor(int64_t count) { return {ceilDiv(count, kBlockThreads)}; }
HC_DEVICE int64_t itemIndex() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }

// Removes the fastest coordinate from a flat index, and returns it.
HC_DEVICE int64_t peel(int64_t& index, int64_t size) {
  const int64_t rest = index / size;
  const int64_t coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

HC_DEVICE int peel(int& index, const Divider& size) {
  const Division division = size.divide(index);
  index = division.quotient;
  return division.remainder;
}

// Merges the values of `lanes` threads, a power of two, that lie `stride` apart, in a fixed tree. This thread is number
// `lane` of them. Every thread of the block must call it, and each gets its group's result.
template <class Value, class Merge>
HC_DEVICE Value mergeLanes(Value value, int lane, int lanes, int stride, Merge merge) {
  __shared__ Value values[kBlockThreads];
  if (lanes == 1) return value;
  values[threadIdx.x] = value;
  __syncthreads();
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane < half) values[threadIdx.x] = value = merge(value, values[threadIdx.x + half * stride]);
    __syncthreads();
  }
  value = values[threadIdx.x - lane * stride];
  __syncthreads();
  return value;
}

// The total of each run of `lanes` lanes, a power of two, in all of them. The whole warp must call it.
HC_DEVICE float sumOfLanes(float value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

struct Plus {
  template <class Value>
  HC_DEVICE Value operator()(Value a, Value b) const {
    return a + b;
  }
};

}  // namespace halfcore::cuda
