#pragma once

#include "core/dtype.h"

namespace halfcore::cuda::ptx {

// Four 8 x 8 matrices of 16-bit values. Lanes 8i to 8i + 7 give the addresses of matrix i's rows.
template <bool kTranspose>
__device__ __forceinline__ void loadMatrices(uint32_t (&words)[4], uint32_t row) {
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row)
                 : "memory");
  }
}

// The reverse. Needs sm_90.
__device__ __forceinline__ void storeMatrices(uint32_t row, const uint32_t* words) {
  asm volatile("stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

#define HC_MMA_16X8X8(type)                                                 \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
               ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a0), "r"(a1), "r"(b))

// sums[16, 8] += a[16, 8] b[8, 8], across the warp.
template <DType kDType = DType::Float16>
__device__ __forceinline__ void multiplyAdd16x8x8(float* sums, uint32_t a0, uint32_t a1, uint32_t b) {
  if constexpr (kDType == DType::Float16) {
    HC_MMA_16X8X8("f16");
  } else {
    HC_MMA_16X8X8("bf16");
  }
}

#undef HC_MMA_16X8X8

#define HC_MMA_16X8X16(type)                                                          \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// Whether the architecture being compiled has tensor cores for the dtype.
#if __CUDA_ARCH__ >= 800
template <DType>
constexpr bool kHasMma = true;
#else
template <DType kDType>
constexpr bool kHasMma = kDType == DType::Float16;
#endif

// sums[16, 8] += a[16, 16] b[16, 8], across the warp.
template <DType kDType>
__device__ __forceinline__ void multiplyAdd(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  static_assert(kHasMma<kDType>);
#if __CUDA_ARCH__ >= 800
  if constexpr (kDType == DType::Float16) {
    HC_MMA_16X8X16("f16");
  } else {
    HC_MMA_16X8X16("bf16");
  }
#else
  multiplyAdd16x8x8(sums, a[0], a[1], b0);
  multiplyAdd16x8x8(sums, a[2], a[3], b1);
#endif
}

#undef HC_MMA_16X8X16

}  // namespace halfcore::cuda::ptx
