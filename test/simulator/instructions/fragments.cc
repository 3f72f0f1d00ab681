#include "instructions/fragments.h"

#include <cstring>

#include "instructions/float_formats.h"

#ifdef __AVX512F__
#include <immintrin.h>
#endif

namespace halfcore::sim {
namespace {

// Adds the terms of columns 2 * kPair and 2 * kPair + 1 of a. sums is [register][upper or lower four rows].
template <int kPair>
[[gnu::always_inline]] inline void addPair(const Fragment* a, const Fragment& b, Floats (&sums)[4][2]) {
  constexpr int p = kPair;
#pragma GCC unroll 2
  for (int odd = 0; odd < 2; ++odd) {
    const Floats& low = b.values[odd][0];
    const Floats& high = b.values[odd][1];
    // Each lane takes b's rows for its two result columns, and a's value from its own row.
    const Floats evenColumn = __builtin_shufflevector(low, high, p, p + 8, p + 16, p + 24, p, p + 8, p + 16, p + 24, p,
                                                      p + 8, p + 16, p + 24, p, p + 8, p + 16, p + 24);
    const Floats oddColumn =
        __builtin_shufflevector(low, high, p + 4, p + 12, p + 20, p + 28, p + 4, p + 12, p + 20, p + 28, p + 4, p + 12,
                                p + 20, p + 28, p + 4, p + 12, p + 20, p + 28);
#pragma GCC unroll 4
    for (int rows = 0; rows < 4; ++rows) {
      const Floats& source = a[rows / 2].values[odd][rows % 2];
      const Floats factor = __builtin_shufflevector(source, source, p, p, p, p, p + 4, p + 4, p + 4, p + 4, p + 8,
                                                    p + 8, p + 8, p + 8, p + 12, p + 12, p + 12, p + 12);
      sums[rows / 2 * 2][rows % 2] += factor * evenColumn;
      sums[rows / 2 * 2 + 1][rows % 2] += factor * oddColumn;
    }
  }
}

}  // namespace

void widenFragment(const uint32_t* __restrict lanes, bool isBfloat, Fragment& fragment) {
  auto* __restrict values = reinterpret_cast<float*>(fragment.values);
  if (isBfloat) {
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] = bfloatToFloat(lanes[lane]);
      values[kLanes + lane] = bfloatToFloat(lanes[lane] >> 16);
    }
    return;
  }
#ifdef __AVX512F__
  constexpr __mmask16 kEvery = 0xffff;
  for (int half = 0; half < 2; ++half) {
    const __m512i pairs = _mm512_loadu_si512(lanes + 16 * half);
    for (int odd = 0; odd < 2; ++odd) {
      const __m256i halves =
          _mm512_maskz_cvtepi32_epi16(kEvery, odd ? _mm512_maskz_srli_epi32(kEvery, pairs, 16) : pairs);
      fragment.values[odd][half] = _mm512_maskz_cvtph_ps(kEvery, halves);
    }
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = halfToFloat(lanes[lane]);
    values[kLanes + lane] = halfToFloat(lanes[lane] >> 16);
  }
#endif
}

void transposeFragment(uint32_t* lanes) {
  uint16_t source[64];
  uint16_t transposed[64];
  std::memcpy(source, lanes, sizeof source);
  for (int row = 0; row < 8; ++row) {
#pragma GCC unroll 8
    for (int column = 0; column < 8; ++column) transposed[8 * row + column] = source[8 * column + row];
  }
  std::memcpy(lanes, transposed, sizeof transposed);
}

void multiplyFragments(const Fragment* a, const Fragment* b, int depthBlocks, const float* const* addends,
                       float* const* results) {
  Floats sums[4][2];
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) sums[i / 2][i % 2] = reinterpret_cast<const Floats*>(addends[i / 2])[i % 2];
  for (int block = 0; block < depthBlocks; ++block) {
    addPair<0>(a + 2 * block, b[block], sums);
    addPair<1>(a + 2 * block, b[block], sums);
    addPair<2>(a + 2 * block, b[block], sums);
    addPair<3>(a + 2 * block, b[block], sums);
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) reinterpret_cast<Floats*>(results[i / 2])[i % 2] = sums[i / 2][i % 2];
}

}  // namespace halfcore::sim
