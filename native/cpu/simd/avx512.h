#pragma once

#include <immintrin.h>

#include <cstdint>

#include "core/inline.h"

// The primitives that simd/vector.h lists, for AVX-512 F, BW, DQ and VL.
namespace halfcore::avx512 {

constexpr int kLanes = 16;
constexpr int kRegisters = 32;

using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

struct Mask {
  __mmask16 bits;
};
HC_INLINE Mask operator&&(Mask a, Mask b) { return {_kand_mask16(a.bits, b.bits)}; }
HC_INLINE Mask operator||(Mask a, Mask b) { return {_kor_mask16(a.bits, b.bits)}; }
HC_INLINE Mask operator!(Mask a) { return {_knot_mask16(a.bits)}; }
HC_INLINE uint32_t bitsOf(Mask mask) { return mask.bits; }
HC_INLINE Mask maskFromBits(uint32_t bits) { return {static_cast<__mmask16>(bits)}; }

HC_INLINE Mask isLess(Floats a, Floats b) { return {_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)}; }
HC_INLINE Mask isLessOrEqual(Floats a, Floats b) { return {_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)}; }
HC_INLINE Mask isEqual(Floats a, Floats b) { return {_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)}; }
HC_INLINE Mask isEqual(Words a, Words b) { return {_mm512_cmpeq_epi32_mask(__m512i(a), __m512i(b))}; }
HC_INLINE Floats blend(Mask mask, Floats a, Floats b) { return _mm512_mask_blend_ps(mask.bits, b, a); }

HC_INLINE Floats broadcast(float value) { return _mm512_set1_ps(value); }
HC_INLINE Floats multiplyAdd(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
HC_INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
HC_INLINE Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
HC_INLINE Floats squareRoot(Floats x) { return _mm512_sqrt_ps(x); }
HC_INLINE Floats scaleByPowerOfTwo(Floats x, Floats exponent) { return _mm512_scalef_ps(x, exponent); }
HC_INLINE Floats roundToEven(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT); }

struct Whole {};
struct Part {
  __mmask16 lanes;
  HC_INLINE explicit Part(int64_t count) : lanes(static_cast<__mmask16>((1U << count) - 1)) {}
};

HC_INLINE Words loadWords(const void* at, Whole) { return Words(_mm512_loadu_si512(at)); }
HC_INLINE Words loadWords(const void* at, Part part) { return Words(_mm512_maskz_loadu_epi32(part.lanes, at)); }
HC_INLINE void storeWords(void* at, Words words, Whole) { _mm512_storeu_si512(at, __m512i(words)); }
HC_INLINE void storeWords(void* at, Words words, Part part) {
  _mm512_mask_storeu_epi32(at, part.lanes, __m512i(words));
}

using Shorts = __m256i;
HC_INLINE Shorts loadShorts(const void* at, Whole) { return _mm256_loadu_si256(static_cast<const __m256i*>(at)); }
HC_INLINE Shorts loadShorts(const void* at, Part part) { return _mm256_maskz_loadu_epi16(part.lanes, at); }
HC_INLINE void storeShorts(void* at, Shorts shorts, Whole) { _mm256_storeu_si256(static_cast<__m256i*>(at), shorts); }
HC_INLINE void storeShorts(void* at, Shorts shorts, Part part) { _mm256_mask_storeu_epi16(at, part.lanes, shorts); }
HC_INLINE Words extend(Shorts shorts) { return Words(_mm512_cvtepu16_epi32(shorts)); }
HC_INLINE Shorts shorten(Words words) { return _mm512_cvtepi32_epi16(__m512i(words)); }
HC_INLINE Floats widenFloat16(Shorts shorts) { return _mm512_cvtph_ps(shorts); }
HC_INLINE Shorts narrowFloat16(Floats x) { return _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }

// Leaves bfloat16 in the high half of each word, with the subnormals that the hardware's conversion flushes.
HC_INLINE Words roundHighHalves(Floats x) {
  const __m512i keepAllButNan = _mm512_set1_epi32(0x11111100);
  const auto bits = __m512i(_mm512_fixupimm_ps(__m512(_mm512_set1_epi32(0x7fc00000)), x, keepAllButNan, 0));
  const __mmask16 isOdd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
  return Words(_mm512_mask_add_epi32(__m512i(Words(bits) + 0x7fff), isOdd, bits, _mm512_set1_epi32(0x8000)));
}

HC_INLINE Shorts highHalves(Words words) {
  const Words oddShorts = Words{0, 1, 2, 3, 4, 5, 6, 7} * 0x40004 + 0x30001;
  return _mm512_castsi512_si256(_mm512_permutexvar_epi16(__m512i(oddShorts), __m512i(words)));
}

HC_INLINE void streamWords(void* at, Words words) { _mm512_stream_si512(static_cast<__m512i*>(at), __m512i(words)); }
HC_INLINE void streamShorts(void* at, Shorts shorts) { _mm256_stream_si256(static_cast<__m256i*>(at), shorts); }
HC_INLINE void finishStreams() { _mm_sfence(); }

HC_INLINE Words loadBytes(const void* at, Part part) {
  return Words(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(part.lanes, at)));
}
HC_INLINE void storeBytes(void* at, Words words, Part part) {
  _mm_mask_storeu_epi8(at, part.lanes, _mm512_cvtepi32_epi8(__m512i(words)));
}

HC_INLINE void transpose(Floats (&rows)[kLanes]) {
  Floats mixed[kLanes];
#pragma GCC unroll 4
  for (int row = 0; row < kLanes; row += 4) {
    const Floats low01 = _mm512_unpacklo_ps(rows[row], rows[row + 1]);
    const Floats high01 = _mm512_unpackhi_ps(rows[row], rows[row + 1]);
    const Floats low23 = _mm512_unpacklo_ps(rows[row + 2], rows[row + 3]);
    const Floats high23 = _mm512_unpackhi_ps(rows[row + 2], rows[row + 3]);
    mixed[row] = _mm512_shuffle_ps(low01, low23, 0x44);
    mixed[row + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
    mixed[row + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
    mixed[row + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
  }
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
    const Floats evenTop = _mm512_shuffle_f32x4(mixed[row], mixed[row + 4], 0x88);
    const Floats oddTop = _mm512_shuffle_f32x4(mixed[row], mixed[row + 4], 0xdd);
    const Floats evenBottom = _mm512_shuffle_f32x4(mixed[row + 8], mixed[row + 12], 0x88);
    const Floats oddBottom = _mm512_shuffle_f32x4(mixed[row + 8], mixed[row + 12], 0xdd);
    rows[row] = _mm512_shuffle_f32x4(evenTop, evenBottom, 0x88);
    rows[row + 4] = _mm512_shuffle_f32x4(oddTop, oddBottom, 0x88);
    rows[row + 8] = _mm512_shuffle_f32x4(evenTop, evenBottom, 0xdd);
    rows[row + 12] = _mm512_shuffle_f32x4(oddTop, oddBottom, 0xdd);
  }
}

// Bfloat16 two to a word. The instructions flush subnormals to zero, and need CpuContext::hasBFloat16Dot.
constexpr bool kHasPairs = true;

HC_INLINE Floats dotPairs(Floats a, Floats b, Floats sum) { return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b)); }
HC_INLINE Shorts narrowFlushing(Floats x) { return Shorts(_mm512_cvtneps_pbh(x)); }
HC_INLINE Words loadPairs(const void* at, int64_t shorts) {
  return Words(_mm512_maskz_loadu_epi16(static_cast<__mmask32>((uint64_t{1} << shorts) - 1), at));
}

}  // namespace halfcore::avx512
