#pragma once

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include "core/view.h"
#include "math/lanes.h"

namespace halfcore::math {

// One element at a time between storage and arithmetic. Vectorised loads and stores must give the same results.

HC_INLINE float widenFloat16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(bits));
#else
  const uint32_t magnitude = static_cast<uint32_t>(bits & 0x7fff) << 13;
  const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
  if (magnitude >= 0x0f800000) return bitCast<float>(sign | magnitude | 0x7f800000);
  return bitCast<float>(sign | magnitude) * 0x1p112f;  // Moves the exponent's bias, subnormals included.
#endif
}

HC_INLINE uint16_t narrowFloat16(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t sign = (bitCast<uint32_t>(value) >> 16) & 0x8000;
  const uint32_t magnitude = bitCast<uint32_t>(value) & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00;
  if (magnitude >= 0x47800000) return sign | 0x7c00;
  // Beside 0.5, a float's last place is a subnormal half's, so the addition does the rounding.
  if (magnitude < 0x38800000) return sign | (bitCast<uint32_t>(bitCast<float>(magnitude) + 0.5f) & 0x7ff);
  return sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13);
#endif
}

HC_INLINE float widenBFloat16(uint16_t bits) { return bitCast<float>(static_cast<uint32_t>(bits) << 16); }

HC_INLINE uint16_t narrowBFloat16(float value) {
#ifdef __CUDA_ARCH__
  constexpr uint16_t kNan = 0x7fff;  // As the card's instruction for pairs gives it.
#else
  constexpr uint16_t kNan = 0x7fc0;
#endif
  const auto bits = bitCast<uint32_t>(value);
  return isNan(value) ? kNan : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// Rounds to odd, so that rounding the result to 16 bits equals rounding `value` there directly.
HC_INLINE float narrowToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = bitCast<uint32_t>(nearest);
  if (nearest == value || !isFinite(nearest) || (bits & 1) != 0) return nearest;
  return bitCast<float>(fabs(value) > fabsf(nearest) ? bits + 1 : bits - 1);
}

// Towards zero, held to [-limit - 1, limit]; NaN gives 0.
template <class Real>
HC_INLINE int64_t truncate(Real value, int64_t limit) {
  if (value >= static_cast<Real>(limit)) return limit;
  if (value <= static_cast<Real>(-limit - 1)) return -limit - 1;
  return isNan(value) ? 0 : static_cast<int64_t>(value);
}

// From an integer or bool dtype.
HC_INLINE int64_t loadInteger(const void* data, DType dtype, int64_t index) {
  if (dtype == DType::Int32) return static_cast<const int32_t*>(data)[index];
  if (dtype == DType::Int64) return static_cast<const int64_t*>(data)[index];
  return static_cast<const uint8_t*>(data)[index];
}

// From any dtype.
HC_INLINE float loadFloat(const void* data, DType dtype, int64_t index) {
  if (dtype == DType::Float32) return static_cast<const float*>(data)[index];
  if (!isHalf(dtype)) return static_cast<float>(loadInteger(data, dtype, index));
  const uint16_t bits = static_cast<const uint16_t*>(data)[index];
  return dtype == DType::Float16 ? widenFloat16(bits) : widenBFloat16(bits);
}

// To a float dtype.
HC_INLINE void storeRounded(void* data, DType dtype, int64_t index, float value) {
  if (dtype == DType::Float32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<uint16_t*>(data)[index] = dtype == DType::Float16 ? narrowFloat16(value) : narrowBFloat16(value);
  }
}

// To an integer dtype, keeping the low bits, or to bool.
HC_INLINE void storeWrapped(void* data, DType dtype, int64_t index, int64_t value) {
  if (dtype == DType::Int32) {
    static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value);
  } else if (dtype == DType::Int64) {
    static_cast<int64_t*>(data)[index] = value;
  } else {
    static_cast<uint8_t*>(data)[index] = dtype == DType::Bool ? value != 0 : static_cast<uint8_t>(value);
  }
}

template <class Real>
HC_INLINE void storeTruncated(void* data, DType dtype, int64_t index, Real value) {
  const int64_t limit = dtype == DType::Int64 ? INT64_MAX : INT32_MAX;
  storeWrapped(data, dtype, index, dtype == DType::Bool ? value != 0 : truncate(value, limit));
}

// The next three store to any dtype.

HC_INLINE void storeFloat(void* data, DType dtype, int64_t index, float value) {
  if (isFloat(dtype)) return storeRounded(data, dtype, index, value);
  storeTruncated(data, dtype, index, value);
}

HC_INLINE void storeDouble(void* data, DType dtype, int64_t index, double value) {
  if (!isFloat(dtype)) return storeTruncated(data, dtype, index, value);
  storeRounded(data, dtype, index, isHalf(dtype) ? narrowToOdd(value) : static_cast<float>(value));
}

HC_INLINE void storeInteger(void* data, DType dtype, int64_t index, int64_t value) {
  if (!isFloat(dtype)) return storeWrapped(data, dtype, index, value);
  // Float16 overflows before float32 starts to round integers.
  const bool roundsTwice = dtype == DType::BFloat16;
  storeRounded(data, dtype, index, roundsTwice ? narrowToOdd(static_cast<double>(value)) : static_cast<float>(value));
}

}  // namespace halfcore::math
