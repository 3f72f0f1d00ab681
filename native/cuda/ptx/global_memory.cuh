#pragma once

#include <cstdint>

namespace halfcore::cuda::ptx {

// Adds one to a counter, which wraps to 0 after `last`, and returns its old value. Writes that are ordered before the
// call become visible to the threads that count later, on any multiprocessor.
__device__ __forceinline__ uint32_t countInOrder(uint32_t* counter, uint32_t last) {
  uint32_t before;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(last) : "memory");
  return before;
}

// Starts to bring the cache line that holds `address` into the L2 cache.
__device__ __forceinline__ void prefetchLine(const void* address) { asm volatile("prefetch.L2 [%0];" ::"l"(address)); }

}  // namespace halfcore::cuda::ptx
