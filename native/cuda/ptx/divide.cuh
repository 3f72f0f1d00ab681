#pragma once

#include "core/inline.h"

namespace halfcore::cuda::ptx {

// Within two units of the last place, over the whole range. It is a host function too, since those of math/ are.
HC_INLINE float divideQuickly(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a / b;
#endif
}

}  // namespace halfcore::cuda::ptx
