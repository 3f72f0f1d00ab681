#pragma once

#include "math/convert.h"

namespace halfcore::math {

// Unsigned keys that rise as the values do. NaN is greatest, and -0 equals 0.
HC_INLINE uint32_t sortKey(float value) {
  if (isNan(value)) return UINT32_MAX;
  const auto bits = bitCast<uint32_t>(value == 0.0f ? 0.0f : value);
  return (bits & 0x80000000) != 0 ? ~bits : bits | 0x80000000;
}

// A stable rising sort of these keys gives the wanted order.
HC_INLINE uint32_t sortKey(Array values, int64_t index, bool descending) {
  const uint32_t key = isFloat(values.dtype)
                           ? sortKey(loadFloat(values.data, values.dtype, index))
                           : static_cast<uint32_t>(loadInteger(values.data, values.dtype, index)) ^ 0x80000000;
  return descending ? ~key : key;
}

}  // namespace halfcore::math
