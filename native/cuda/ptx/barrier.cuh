#pragma once

#include "cuda/ptx/async_copy.cuh"

namespace halfcore::cuda::ptx {

// All of this needs sm_90. An mbarrier's phase ends when its arrivals and its expected bytes are all in.

__device__ __forceinline__ void initBarrier(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(sharedAddress(barrier)), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void publishBarriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

__device__ __forceinline__ void arriveExpectingBytes(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(sharedAddress(barrier)), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void arrive(uint64_t* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(sharedAddress(barrier)) : "memory");
}

// On the same barrier of the cluster's block number `rank`.
__device__ __forceinline__ void arriveInBlock(uint64_t* barrier, int rank) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(sharedAddress(barrier)), "r"(rank));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
}

// Until the phase of that parity has ended. On a fresh barrier, parity 1 counts as ended.
__device__ __forceinline__ void waitForPhase(uint64_t* barrier, int parity) {
  uint32_t ended;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(sharedAddress(barrier)), "r"(parity)
                 : "memory");
  } while (ended == 0);
}

// Until every block of the cluster has published its barriers. It orders no other memory.
__device__ __forceinline__ void awaitClusterBarriers() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// Barrier 0 belongs to __syncthreads.
template <int kThreads>
__device__ __forceinline__ void syncThreadsAt(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

}  // namespace halfcore::cuda::ptx
