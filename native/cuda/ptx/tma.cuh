#pragma once

#include <cuda.h>

#include "cuda/ptx/async_copy.cuh"

namespace halfcore::cuda::ptx {

// Copies of one box of a four-dimensional tensor map, whose corner is `at`, fastest dim first. Elements outside the
// tensor load as zeros and are not stored. All of this needs sm_90.

// Brings the map itself into the descriptor cache, so that the first copy does not wait for it.
__device__ __forceinline__ void prefetchMap(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void loadBox(void* target, const CUtensorMap& map, int4 at, uint64_t* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(sharedAddress(target)),
      "l"(&map), "r"(sharedAddress(barrier)), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
      : "memory");
}

// To the same place, and the same barrier, in each block of the cluster that has a bit in `blocks`.
__device__ __forceinline__ void multicastBox(void* target, const CUtensorMap& map, int4 at, uint64_t* barrier,
                                             uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(sharedAddress(target)),
      "l"(&map), "r"(sharedAddress(barrier)), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "h"(blocks)
      : "memory");
}

__device__ __forceinline__ void storeBox(const CUtensorMap& map, int4 at, const void* source) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];" ::"l"(&map),
               "r"(sharedAddress(source)), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until this thread's stores have read their shared memory.
__device__ __forceinline__ void waitForStoreSources() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

// Makes this thread's ordinary writes to shared memory visible to TMA and wgmma.
__device__ __forceinline__ void fenceAsyncProxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace halfcore::cuda::ptx
