#pragma once

namespace halfcore::cuda::ptx {

// One instruction, within two units of the last place. Subnormal results become 0.
__device__ __forceinline__ float exp2Quickly(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace halfcore::cuda::ptx
