#pragma once

#include <cuda.h>

#include "harness.cuh"

// A map of 16-bit elements. Sizes and box are innermost first, and strides are in bytes.
inline CUresult encodeTiled(CUtensorMap* map, void* data, const std::vector<cuuint64_t>& sizes,
                            const std::vector<cuuint64_t>& strides, const std::vector<cuuint32_t>& box,
                            CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B) {
  void* entry = nullptr;
  checkCuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault, nullptr));
  const std::vector<cuuint32_t> steps(sizes.size(), 1);
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry)(
      map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, sizes.size(), data, sizes.data(), strides.data(), box.data(), steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
