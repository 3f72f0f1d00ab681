#pragma once

#include "cuda/kernels/common/threads.cuh"
#include "cuda/ptx/global_memory.cuh"

namespace halfcore::cuda {

// The "last block" reduction, which saves a second kernel: each block stores its part of a sum and counts itself in,
// and the last to do so adds all the parts. It adds them in a fixed order, so which one that is changes no bit. No
// block waits for another. The counter, from CudaContext::arrivalCounters, ends at zero again.

// For a team of threads that `synchronise` joins, and that has `verdict` in shared memory. If it is the last of
// `teams`, it may then read what the others wrote before they came here.
template <class Synchronise>
HC_DEVICE bool teamArrivesLast(uint32_t* counter, int teams, bool leads, bool& verdict, Synchronise synchronise) {
  synchronise();
  if (leads) verdict = ptx::countInOrder(counter, teams - 1) == teams - 1;
  synchronise();
  return verdict;
}

HC_DEVICE bool blockArrivesLast(uint32_t* counter, int blocks) {
  __shared__ bool verdict;
  return teamArrivesLast(counter, blocks, threadIdx.x == 0, verdict, [] { __syncthreads(); });
}

}  // namespace halfcore::cuda
