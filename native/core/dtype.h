#pragma once

#include <cstdint>

#include "core/inline.h"

namespace halfcore {

// The order is shared with src/core/dtype.ts. A Bool is one byte, 0 or 1.
enum class DType : uint8_t { Float16, BFloat16, Float32, Int32, Int64, UInt8, Bool };
constexpr int kDTypeCount = 7;

HC_INLINE constexpr bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
HC_INLINE constexpr bool isFloat(DType dtype) { return isHalf(dtype) || dtype == DType::Float32; }

HC_INLINE constexpr int sizeOf(DType dtype) {
  if (isHalf(dtype)) return 2;
  if (dtype == DType::Int64) return 8;
  return dtype == DType::Float32 || dtype == DType::Int32 ? 4 : 1;
}

}  // namespace halfcore
