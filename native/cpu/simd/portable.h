#pragma once

#include <cstdint>

#include "core/inline.h"

// The primitives that simd/vector.h lists, in the compiler's own 128-bit vectors: SSE2 on x86-64, NEON on Arm.
namespace halfcore::portable {

constexpr int kLanes = 4;
#ifdef __aarch64__
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Shorts = uint16_t __attribute__((vector_size(8)));

}  // namespace halfcore::portable

#include "cpu/simd/lane_masks.h"

namespace halfcore::portable {

HC_INLINE uint32_t bitsOf(Mask mask) {
  const Ints bits = mask.lanes & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}
HC_INLINE Mask maskFromBits(uint32_t bits) { return {(bits & Words{1, 2, 4, 8}) != 0}; }
HC_INLINE Floats blend(Mask mask, Floats a, Floats b) {
  return Floats((mask.lanes & Ints(a)) | (~mask.lanes & Ints(b)));
}

HC_INLINE Floats broadcast(float value) { return Floats{value, value, value, value}; }
HC_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }
HC_INLINE Floats smaller(Floats a, Floats b) { return a < b ? a : b; }

HC_INLINE Floats multiplyAdd(Floats a, Floats b, Floats c) {
#ifdef __aarch64__
  return Floats{__builtin_fmaf(a[0], b[0], c[0]), __builtin_fmaf(a[1], b[1], c[1]), __builtin_fmaf(a[2], b[2], c[2]),
                __builtin_fmaf(a[3], b[3], c[3])};
#else
  return a * b + c;
#endif
}

HC_INLINE Floats squareRoot(Floats x) {
  return Floats{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
}

// From 2^23 up every float is whole, so adding that much does the rounding.
HC_INLINE Floats roundToEven(Floats x) {
  const Words sign = Words(x) & 0x80000000U;
  const auto size = Floats(Words(x) ^ sign);
  return blend({size < 0x1p23f}, Floats(Words((size + 0x1p23f) - 0x1p23f) | sign), x);
}

template <class Vector, class Lane>
HC_INLINE Vector loadLanes(const void* at, int count) {
  const auto* lanes = static_cast<const Lane*>(at);
  Vector vector;
  if (count == kLanes && sizeof vector == kLanes * sizeof(Lane)) {
    __builtin_memcpy(&vector, at, sizeof vector);
    return vector;
  }
  const Lane none = 0;
  return Vector{count > 0 ? lanes[0] : none, count > 1 ? lanes[1] : none, count > 2 ? lanes[2] : none,
                count > 3 ? lanes[3] : none};
}

template <class Lane, class Vector>
HC_INLINE void storeLanes(void* at, Vector vector, int count) {
  if (count == kLanes && sizeof vector == kLanes * sizeof(Lane)) {
    __builtin_memcpy(at, &vector, sizeof vector);
    return;
  }
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) static_cast<Lane*>(at)[lane] = static_cast<Lane>(vector[lane]);
  }
}

HC_INLINE Words loadWords(const void* at, Part part) { return loadLanes<Words, uint32_t>(at, part.count); }
HC_INLINE Words loadWords(const void* at, Whole) { return loadLanes<Words, uint32_t>(at, kLanes); }
HC_INLINE void storeWords(void* at, Words words, Part part) { storeLanes<uint32_t>(at, words, part.count); }
HC_INLINE void storeWords(void* at, Words words, Whole) { storeLanes<uint32_t>(at, words, kLanes); }
HC_INLINE Shorts loadShorts(const void* at, Part part) { return loadLanes<Shorts, uint16_t>(at, part.count); }
HC_INLINE Shorts loadShorts(const void* at, Whole) { return loadLanes<Shorts, uint16_t>(at, kLanes); }
HC_INLINE void storeShorts(void* at, Shorts shorts, Part part) { storeLanes<uint16_t>(at, shorts, part.count); }
HC_INLINE void storeShorts(void* at, Shorts shorts, Whole) { storeLanes<uint16_t>(at, shorts, kLanes); }
HC_INLINE void streamWords(void* at, Words words) { storeWords(at, words, Whole{}); }
HC_INLINE void streamShorts(void* at, Shorts shorts) { storeShorts(at, shorts, Whole{}); }
HC_INLINE void finishStreams() {}
HC_INLINE Words loadBytes(const void* at, Part part) { return loadLanes<Words, uint8_t>(at, part.count); }
HC_INLINE void storeBytes(void* at, Words words, Part part) { storeLanes<uint8_t>(at, words, part.count); }
HC_INLINE Words extend(Shorts shorts) { return __builtin_convertvector(shorts, Words); }
HC_INLINE Shorts shorten(Words words) { return __builtin_convertvector(words, Shorts); }

// These two take the steps of math/convert.h, with a choice between lanes for each branch.

HC_INLINE Floats widenFloat16(Shorts shorts) {
  const Words bits = extend(shorts);
  const Words magnitude = (bits & 0x7fff) << 13;
  const Words special = Words(Ints(magnitude) >= 0x0f800000) & 0x7f800000;
  return Floats(Words(Floats(magnitude) * 0x1p112f) | special | (bits & 0x8000) << 16);
}

HC_INLINE Shorts narrowFloat16(Floats x) {
  const Ints magnitude = Ints(x) & 0x7fffffff;
  const Ints subnormal = Ints(Floats(magnitude) + 0.5f) & 0x7ff;
  const Ints normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const Ints special = 0x7c00 | ((magnitude > 0x7f800000) & 0x200);
  const Ints result = magnitude >= 0x47800000 ? special : (magnitude < 0x38800000 ? subnormal : normal);
  return shorten(Words(result) | ((Words(x) >> 16) & 0x8000));
}

HC_INLINE void transpose(Floats (&rows)[kLanes]) {
  const Floats old[kLanes] = {rows[0], rows[1], rows[2], rows[3]};
#pragma GCC unroll 4
  for (int row = 0; row < kLanes; ++row) rows[row] = Floats{old[0][row], old[1][row], old[2][row], old[3][row]};
}

}  // namespace halfcore::portable
