#pragma once

#include "math/convert.h"

namespace halfcore::cuda::ptx {

// Two floats to one word of 16-bit values, `low` at the lower address.

__device__ __forceinline__ uint32_t narrowFloat16Pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return math::narrowFloat16(low) | uint32_t{math::narrowFloat16(high)} << 16;
#endif
}

__device__ __forceinline__ uint32_t narrowBFloat16Pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return math::narrowBFloat16(low) | uint32_t{math::narrowBFloat16(high)} << 16;
#endif
}

__device__ __forceinline__ float2 widenFloat16Pair(uint32_t word) {
  float2 pair;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(pair.x), "=f"(pair.y)
      : "r"(word));
  return pair;
}

}  // namespace halfcore::cuda::ptx
