#pragma once

#include <immintrin.h>

#include <cstdint>

#include "core/inline.h"

// The primitives that simd/vector.h lists, for AVX2, FMA and F16C.
namespace halfcore::avx2 {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;

using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

}  // namespace halfcore::avx2

#include "cpu/simd/lane_masks.h"

namespace halfcore::avx2 {

HC_INLINE uint32_t bitsOf(Mask mask) { return _mm256_movemask_ps(Floats(mask.lanes)); }
HC_INLINE Mask maskFromBits(uint32_t bits) { return {Ints(bits << Words{31, 30, 29, 28, 27, 26, 25, 24}) >> 31}; }
HC_INLINE Floats blend(Mask mask, Floats a, Floats b) { return _mm256_blendv_ps(b, a, Floats(mask.lanes)); }

HC_INLINE Floats broadcast(float value) { return _mm256_set1_ps(value); }
HC_INLINE Floats multiplyAdd(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
HC_INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
HC_INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
HC_INLINE Floats squareRoot(Floats x) { return _mm256_sqrt_ps(x); }
HC_INLINE Floats roundToEven(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT); }

HC_INLINE __m256i firstWords(int count) { return __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count); }

// Masked stores are slow on AMD processors, so a part is stored in pieces of 8, 4, 2 and 1 bytes.
HC_INLINE void storeFirstBytes(void* at, __m128i bytes, int count) {
  auto* next = static_cast<char*>(at);
  if (count == 16) return _mm_storeu_si128(static_cast<__m128i*>(at), bytes);
  auto rest = static_cast<uint64_t>(bytes[0]);
#pragma GCC unroll 4
  for (int size = 8; size > 0; size /= 2) {
    if ((count & size) == 0) continue;
    __builtin_memcpy(next, &rest, size);
    next += size;
    rest = size == 8 ? bytes[1] : rest >> (8 * size);
  }
}

HC_INLINE Words loadWords(const void* at, Whole) { return Words(_mm256_loadu_ps(static_cast<const float*>(at))); }
HC_INLINE Words loadWords(const void* at, Part part) {
  return Words(_mm256_maskload_ps(static_cast<const float*>(at), firstWords(part.count)));
}
HC_INLINE void storeWords(void* at, Words words, Whole) { _mm256_storeu_ps(static_cast<float*>(at), Floats(words)); }
HC_INLINE void storeWords(void* at, Words words, Part part) {
  if (part.count == kLanes) return storeWords(at, words, Whole{});
  const __m128i low = _mm256_castsi256_si128(__m256i(words));
  if (part.count < 4) return storeFirstBytes(at, low, 4 * part.count);
  _mm_storeu_si128(static_cast<__m128i*>(at), low);
  storeFirstBytes(static_cast<char*>(at) + 16, _mm256_extracti128_si256(__m256i(words), 1), 4 * part.count - 16);
}

using Shorts = __m128i;
HC_INLINE Shorts loadShorts(const void* at, Whole) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); }
HC_INLINE Shorts loadShorts(const void* at, Part part) {
  const Shorts pairs =
      _mm_maskload_epi32(static_cast<const int*>(at), _mm256_castsi256_si128(firstWords(part.count / 2)));
  if (part.count % 2 == 0) return pairs;
  const auto last = static_cast<int16_t>(part.count - 1);
  const Shorts lastLane = _mm_cmpeq_epi16(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7), _mm_set1_epi16(last));
  return pairs | (lastLane & _mm_set1_epi16(static_cast<const int16_t*>(at)[last]));
}
HC_INLINE void storeShorts(void* at, Shorts shorts, Whole) { _mm_storeu_si128(static_cast<__m128i*>(at), shorts); }
HC_INLINE void storeShorts(void* at, Shorts shorts, Part part) { storeFirstBytes(at, shorts, 2 * part.count); }
HC_INLINE Words extend(Shorts shorts) { return Words(_mm256_cvtepu16_epi32(shorts)); }
HC_INLINE Shorts shorten(Words words) {
  return _mm_packus_epi32(_mm256_castsi256_si128(__m256i(words)), _mm256_extracti128_si256(__m256i(words), 1));
}
HC_INLINE Floats widenFloat16(Shorts shorts) { return _mm256_cvtph_ps(shorts); }
HC_INLINE Shorts narrowFloat16(Floats x) { return _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }

HC_INLINE void streamWords(void* at, Words words) { _mm256_stream_si256(static_cast<__m256i*>(at), __m256i(words)); }
HC_INLINE void streamShorts(void* at, Shorts shorts) { _mm_stream_si128(static_cast<__m128i*>(at), shorts); }
HC_INLINE void finishStreams() { _mm_sfence(); }

HC_INLINE Words loadBytes(const void* at, Part part) {
  if (part.count == kLanes) return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(at))));
  Words words{};
  for (int lane = 0; lane < part.count; ++lane) words[lane] = static_cast<const uint8_t*>(at)[lane];
  return words;
}
HC_INLINE void storeBytes(void* at, Words words, Part part) {
  storeFirstBytes(at, _mm_packus_epi16(shorten(words), Shorts{}), part.count);
}

HC_INLINE void transpose(Floats (&rows)[kLanes]) {
  Floats mixed[kLanes];
#pragma GCC unroll 2
  for (int row = 0; row < kLanes; row += 4) {
    const Floats low01 = _mm256_unpacklo_ps(rows[row], rows[row + 1]);
    const Floats high01 = _mm256_unpackhi_ps(rows[row], rows[row + 1]);
    const Floats low23 = _mm256_unpacklo_ps(rows[row + 2], rows[row + 3]);
    const Floats high23 = _mm256_unpackhi_ps(rows[row + 2], rows[row + 3]);
    mixed[row] = _mm256_shuffle_ps(low01, low23, 0x44);
    mixed[row + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
    mixed[row + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
    mixed[row + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
  }
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
    rows[row] = _mm256_permute2f128_ps(mixed[row], mixed[row + 4], 0x20);
    rows[row + 4] = _mm256_permute2f128_ps(mixed[row], mixed[row + 4], 0x31);
  }
}

}  // namespace halfcore::avx2
