#pragma once

// For code that kernels call. Forced inlining leaves no out-of-line copy that the linker could share between
// instruction sets.
#define HC_HOST_INLINE inline __attribute__((always_inline))

#ifdef __CUDACC__
#define HC_INLINE __host__ __device__ __forceinline__
#else
#define HC_INLINE HC_HOST_INLINE
#endif
