#pragma once

// Stands in for the compiler's header, so that a CPU with only AVX2 can run the tests on the AVX-512 kernels. It has
// the intrinsics that native/cpu/simd/avx512.h uses, a lane at a time, after the pseudo-code of Intel's Intrinsics
// Guide. A masked load or store touches no byte of a lane that is masked out.

#include <cstdint>

using __m512 = float __attribute__((vector_size(64)));
using __m512i = long long __attribute__((vector_size(64)));
using __m512bh = short __attribute__((vector_size(64)));
using __m256i = long long __attribute__((vector_size(32)));
using __m128i = long long __attribute__((vector_size(16)));
using __mmask16 = uint16_t;
using __mmask32 = uint32_t;

enum { _CMP_EQ_OQ = 0, _CMP_LT_OQ = 17, _CMP_LE_OQ = 18, _MM_FROUND_TO_NEAREST_INT = 0 };

namespace {
namespace emulated {

template <class Lane, class Vector>
Lane laneOf(const Vector& vector, int lane) {
  Lane value;
  __builtin_memcpy(&value, reinterpret_cast<const char*>(&vector) + lane * sizeof value, sizeof value);
  return value;
}

template <class Vector, class Lane, class Formula>
__attribute__((noinline)) Vector build(const Formula& formula) {
  Lane lanes[sizeof(Vector) / sizeof(Lane)];
  for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(Lane); ++lane) lanes[lane] = static_cast<Lane>(formula(lane));
  return laneOf<Vector>(lanes, 0);
}

template <class Formula>
__m512 floats(const Formula& formula) {
  return build<__m512, float>(formula);
}

template <class Formula>
__m512i words(const Formula& formula) {
  return build<__m512i, uint32_t>(formula);
}

template <class Test>
__attribute__((noinline)) __mmask16 maskOf(const Test& test) {
  unsigned bits = 0;
  for (int lane = 0; lane < 16; ++lane) bits |= unsigned{test(lane)} << lane;
  return bits;
}

template <class Vector, class Lane>
Vector loadMasked(uint32_t mask, const void* at) {
  return build<Vector, Lane>([=](int i) { return mask >> i & 1 ? static_cast<const Lane*>(at)[i] : Lane{0}; });
}

template <class Lane, class Vector>
__attribute__((noinline)) void storeMasked(void* at, uint32_t mask, Vector vector) {
  for (int i = 0; i < 16; ++i) {
    if (mask >> i & 1) static_cast<Lane*>(at)[i] = laneOf<Lane>(vector, i);
  }
}

inline uint32_t word(const __m512i& x, int lane) { return laneOf<uint32_t>(x, lane); }
inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }

inline float bfloat(const __m512bh& x, int lane) {
  return flushed(__builtin_bit_cast(float, uint32_t{laneOf<uint16_t>(x, lane)} << 16));
}

}  // namespace emulated

using namespace emulated;

inline __mmask16 _kand_mask16(__mmask16 a, __mmask16 b) { return a & b; }
inline __mmask16 _kor_mask16(__mmask16 a, __mmask16 b) { return a | b; }
inline __mmask16 _knot_mask16(__mmask16 a) { return ~a; }

inline __mmask16 _mm512_cmp_ps_mask(__m512 a, __m512 b, int test) {
  return maskOf(
      [&](int i) { return test == _CMP_EQ_OQ ? a[i] == b[i] : (test == _CMP_LT_OQ ? a[i] < b[i] : a[i] <= b[i]); });
}
inline __mmask16 _mm512_cmpeq_epi32_mask(__m512i a, __m512i b) {
  return maskOf([&](int i) { return word(a, i) == word(b, i); });
}
inline __mmask16 _mm512_test_epi32_mask(__m512i a, __m512i b) {
  return maskOf([&](int i) { return (word(a, i) & word(b, i)) != 0; });
}
inline __m512 _mm512_mask_blend_ps(__mmask16 k, __m512 a, __m512 b) {
  return floats([&](int i) { return k >> i & 1 ? b[i] : a[i]; });
}
inline __m512i _mm512_mask_add_epi32(__m512i rest, __mmask16 k, __m512i a, __m512i b) {
  return words([&](int i) { return k >> i & 1 ? word(a, i) + word(b, i) : word(rest, i); });
}

inline __m512 _mm512_set1_ps(float x) {
  return floats([=](int) { return x; });
}
inline __m512i _mm512_set1_epi32(int x) {
  return words([=](int) { return x; });
}
inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
  return floats([=](int i) { return __builtin_fmaf(a[i], b[i], c[i]); });
}
inline __m512 _mm512_scalef_ps(__m512 a, __m512 b) {
  return floats([&](int i) { return b[i] != b[i] ? a[i] + b[i] : __builtin_ldexpf(a[i], __builtin_floorf(b[i])); });
}
inline __m512 _mm512_max_ps(__m512 a, __m512 b) {
  return floats([&](int i) { return a[i] > b[i] ? a[i] : b[i]; });
}
inline __m512 _mm512_min_ps(__m512 a, __m512 b) {
  return floats([&](int i) { return a[i] < b[i] ? a[i] : b[i]; });
}
inline __m512 _mm512_sqrt_ps(__m512 x) {
  return floats([&](int i) { return __builtin_sqrtf(x[i]); });
}
inline __m512 _mm512_roundscale_ps(__m512 x, int) {
  return floats([&](int i) { return __builtin_rintf(x[i]); });
}

// Each class of b has a nibble of the table: 0 keeps a, and 1 takes b. No other response is used.
inline __m512 _mm512_fixupimm_ps(__m512 a, __m512 b, __m512i table, int) {
  return floats([&](int i) {
    const float x = b[i];
    const bool isQuiet = (laneOf<uint32_t>(b, i) & 0x400000) != 0;
    const int ofNumber = x == 0 ? 2 : (x == 1 ? 3 : (__builtin_isinf(x) ? 4 : 6) + (x > 0));
    const uint32_t response = word(table, i) >> 4 * (x != x ? !isQuiet : ofNumber) & 15;
    if (response > 1) __builtin_trap();
    return response == 0 ? a[i] : x;
  });
}

inline __m512i _mm512_loadu_si512(const void* at) { return laneOf<__m512i>(*static_cast<const char*>(at), 0); }
inline __m256i _mm256_loadu_si256(const void* at) { return laneOf<__m256i>(*static_cast<const char*>(at), 0); }
inline void _mm512_storeu_si512(void* at, __m512i x) { __builtin_memcpy(at, &x, sizeof x); }
inline void _mm256_storeu_si256(void* at, __m256i x) { __builtin_memcpy(at, &x, sizeof x); }
inline void _mm512_stream_si512(void* at, __m512i x) {
  reinterpret_cast<uintptr_t>(at) % sizeof x == 0 ? _mm512_storeu_si512(at, x) : __builtin_trap();
}
inline void _mm256_stream_si256(void* at, __m256i x) {
  reinterpret_cast<uintptr_t>(at) % sizeof x == 0 ? _mm256_storeu_si256(at, x) : __builtin_trap();
}
inline void _mm_sfence() {}
inline __m512i _mm512_maskz_loadu_epi32(__mmask16 k, const void* at) { return loadMasked<__m512i, uint32_t>(k, at); }
inline __m512i _mm512_maskz_loadu_epi16(__mmask32 k, const void* at) { return loadMasked<__m512i, uint16_t>(k, at); }
inline __m256i _mm256_maskz_loadu_epi16(__mmask16 k, const void* at) { return loadMasked<__m256i, uint16_t>(k, at); }
inline __m128i _mm_maskz_loadu_epi8(__mmask16 k, const void* at) { return loadMasked<__m128i, uint8_t>(k, at); }
inline void _mm512_mask_storeu_epi32(void* at, __mmask16 k, __m512i x) { storeMasked<uint32_t>(at, k, x); }
inline void _mm256_mask_storeu_epi16(void* at, __mmask16 k, __m256i x) { storeMasked<uint16_t>(at, k, x); }
inline void _mm_mask_storeu_epi8(void* at, __mmask16 k, __m128i x) { storeMasked<uint8_t>(at, k, x); }

inline __m256i _mm512_castsi512_si256(__m512i x) { return laneOf<__m256i>(x, 0); }
inline __m512i _mm512_cvtepu16_epi32(__m256i x) {
  return words([&](int i) { return laneOf<uint16_t>(x, i); });
}
inline __m512i _mm512_cvtepu8_epi32(__m128i x) {
  return words([&](int i) { return laneOf<uint8_t>(x, i); });
}
inline __m256i _mm512_cvtepi32_epi16(__m512i x) {
  return build<__m256i, uint16_t>([&](int i) { return word(x, i); });
}
inline __m128i _mm512_cvtepi32_epi8(__m512i x) {
  return build<__m128i, uint8_t>([&](int i) { return word(x, i); });
}
inline __m512 _mm512_cvtph_ps(__m256i x) {
  return floats([&](int i) { return laneOf<_Float16>(x, i); });
}
inline __m256i _mm512_cvtps_ph(__m512 x, int) {
  return build<__m256i, _Float16>([&](int i) { return x[i]; });
}

inline __m256i _mm512_cvtneps_pbh(__m512 x) {
  return build<__m256i, uint16_t>([&](int i) {
    const auto bits = __builtin_bit_cast(uint32_t, flushed(x[i]));
    return x[i] != x[i] ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  });
}

inline __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b) {
  return floats([=](int i) {
    const float withOdd = flushed(__builtin_fmaf(bfloat(a, 2 * i + 1), bfloat(b, 2 * i + 1), flushed(sum[i])));
    return flushed(__builtin_fmaf(bfloat(a, 2 * i), bfloat(b, 2 * i), withOdd));
  });
}

inline __m512i _mm512_permutexvar_epi16(__m512i index, __m512i x) {
  return build<__m512i, uint16_t>([&](int i) { return laneOf<uint16_t>(x, laneOf<uint16_t>(index, i) % 32); });
}
inline __m512 _mm512_unpacklo_ps(__m512 a, __m512 b) {
  return floats([&](int i) { return (i % 2 == 0 ? a : b)[i / 4 * 4 + i % 4 / 2]; });
}
inline __m512 _mm512_unpackhi_ps(__m512 a, __m512 b) {
  return floats([&](int i) { return (i % 2 == 0 ? a : b)[i / 4 * 4 + 2 + i % 4 / 2]; });
}
inline __m512 _mm512_shuffle_ps(__m512 a, __m512 b, int choices) {
  return floats([&](int i) { return (i % 4 < 2 ? a : b)[i / 4 * 4 + (choices >> 2 * (i % 4) & 3)]; });
}
inline __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int choices) {
  return floats([&](int i) { return (i < 8 ? a : b)[4 * (choices >> 2 * (i / 4) & 3) + i % 4]; });
}

}  // namespace
