#pragma once

#include "core/dtype.h"
#include "cuda/ptx/async_copy.cuh"

namespace halfcore::cuda::ptx {

// All of this needs sm_90a, and is executed by the four warps of a warpgroup together.

constexpr int kWarpgroupThreads = 128;

template <int kRegisters>
__device__ __forceinline__ void lowerRegisterLimit() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void raiseRegisterLimit() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Describes an operand stored as 128-byte lines under the 128-byte swizzle. If the lines run along M or N, the next
// 64 rows or columns start `slabBytes` further on. Adding n to a descriptor moves its start by 16 n bytes.
__device__ __forceinline__ uint64_t describeOperand(const void* start, int slabBytes) {
  constexpr uint64_t kEightLines = 1024;
  constexpr uint64_t kSwizzle128 = 1;
  return (sharedAddress(start) & 0x3ffff) >> 4 | static_cast<uint64_t>(slabBytes >> 4) << 16 |
         (kEightLines >> 4) << 32 | kSwizzle128 << 62;
}

__device__ __forceinline__ void beginWarpgroupBatch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commitWarpgroupBatch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPendingBatches>
__device__ __forceinline__ void waitForWarpgroupBatches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingBatches) : "memory");
}

// Stops the compiler from moving uses of the sums across this point, since it cannot see that wgmma is asynchronous.
template <int kCount>
__device__ __forceinline__ void pinRegisters(float (&sums)[kCount]) {
#pragma unroll
  for (int index = 0; index < kCount; ++index) asm volatile("" : "+f"(sums[index])::"memory");
}

// clang-format off
#define HC_NAMES_32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HC_NAMES_64 HC_NAMES_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HC_NAMES_128 HC_NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define HC_SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define HC_SUMS_16(at) HC_SUMS_4(at), HC_SUMS_4(at + 4), HC_SUMS_4(at + 8), HC_SUMS_4(at + 12)
#define HC_SUMS_32(at) HC_SUMS_16(at), HC_SUMS_16(at + 16)
#define HC_SUMS_64(at) HC_SUMS_32(at), HC_SUMS_32(at + 32)
#define HC_SUMS_128(at) HC_SUMS_64(at), HC_SUMS_64(at + 64)

#define HC_WGMMA(type, columns, count, operandA, operandB, keep, transposeA, transposeB) \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " keep ", 0; " \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" HC_NAMES_##count "}, " \
               operandA ", " operandB ", p, 1, 1, " transposeA ", " transposeB "; }" \
               : HC_SUMS_##count(0) \
               : "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{kTransposeA}), "n"(int{kTransposeB}))
#define HC_WGMMA_OF_TYPE(type) \
  if constexpr (kColumns == 64) HC_WGMMA(type, 64, 32, "%32", "%33", "%34", "%35", "%36"); \
  if constexpr (kColumns == 128) HC_WGMMA(type, 128, 64, "%64", "%65", "%66", "%67", "%68"); \
  if constexpr (kColumns == 256) HC_WGMMA(type, 256, 128, "%128", "%129", "%130", "%131", "%132")
// clang-format on

// Starts sums[64, kColumns] = a[64, 16] b[16, kColumns], plus the old sums if `accumulate`. An operand is transposed
// if its lines run along M or N instead of K.
template <DType kDType, int kColumns, bool kTransposeA, bool kTransposeB>
__device__ __forceinline__ void warpgroupMultiply(float* sums, uint64_t a, uint64_t b, bool accumulate) {
  static_assert(kColumns == 64 || kColumns == 128 || kColumns == 256);
  if constexpr (kDType == DType::Float16) {
    HC_WGMMA_OF_TYPE("f16");
  } else {
    HC_WGMMA_OF_TYPE("bf16");
  }
}

}  // namespace halfcore::cuda::ptx
