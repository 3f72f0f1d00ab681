#include "instructions/fragments.h"

#include <cstring>

#include "instructions/float_formats.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace halfcore::sim {
namespace {

using FourFloats = float __attribute__((vector_size(16)));
using EightHalves = uint16_t __attribute__((vector_size(16)));

Floats inBothRows(const float* four) {
#ifdef __AVX2__
  return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(four));
#else
  const FourFloats row = *reinterpret_cast<const FourFloats*>(four);
  return __builtin_shufflevector(row, row, 0, 1, 2, 3, 0, 1, 2, 3);
#endif
}

// Adds the terms of columns 2 * p and 2 * p + 1 of a. sums is [even or odd column][pair of rows].
template <int p>
[[gnu::always_inline]] inline void addPair(const Fragment& a, const Columns& b, Floats (&sums)[2][4]) {
#pragma GCC unroll 2
  for (int odd = 0; odd < 2; ++odd) {
    const auto* factors = reinterpret_cast<const float*>(&b.values[odd][p]);
    const Floats evenColumns = inBothRows(factors);
    const Floats oddColumns = inBothRows(factors + 4);
#pragma GCC unroll 4
    for (int rows = 0; rows < 4; ++rows) {
      const Floats source = a.values[odd][rows];
      const Floats factor = __builtin_shufflevector(source, source, p, p, p, p, p + 4, p + 4, p + 4, p + 4);
      sums[0][rows] += factor * evenColumns;
      sums[1][rows] += factor * oddColumns;
    }
  }
}

// Alternates the first two, or the last two, values of each row of x and y.
template <int kFirst>
Floats interleave(Floats x, Floats y) {
  constexpr int f = kFirst;
  return __builtin_shufflevector(x, y, f, f + 8, f + 1, f + 9, f + 4, f + 12, f + 5, f + 13);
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
#ifdef __AVX2__
  const __m128i evenThenOdd = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
#pragma GCC unroll 4
  for (int rows = 0; rows < 4; ++rows) {
    const __m128i upper = _mm_shuffle_epi8(reinterpret_cast<const __m128i*>(lanes)[2 * rows], evenThenOdd);
    const __m128i lower = _mm_shuffle_epi8(reinterpret_cast<const __m128i*>(lanes)[2 * rows + 1], evenThenOdd);
    fragment.values[0][rows] = _mm256_cvtph_ps(_mm_unpacklo_epi64(upper, lower));
    fragment.values[1][rows] = _mm256_cvtph_ps(_mm_unpackhi_epi64(upper, lower));
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = halfToFloat(lanes[lane]);
    values[kLanes + lane] = halfToFloat(lanes[lane] >> 16);
  }
#endif
}

void widenColumns(const uint32_t* lanes, bool isBfloat, Columns& columns) {
  Fragment fragment;
  widenFragment(lanes, isBfloat, fragment);
  for (int odd = 0; odd < 2; ++odd) {
    const Floats* rows = fragment.values[odd];
    const Floats mixed[] = {interleave<0>(rows[0], rows[2]), interleave<0>(rows[1], rows[3]),
                            interleave<2>(rows[0], rows[2]), interleave<2>(rows[1], rows[3])};
    columns.values[odd][0] = interleave<0>(mixed[0], mixed[1]);
    columns.values[odd][1] = interleave<2>(mixed[0], mixed[1]);
    columns.values[odd][2] = interleave<0>(mixed[2], mixed[3]);
    columns.values[odd][3] = interleave<2>(mixed[2], mixed[3]);
  }
}

// Three perfect shuffles transpose 8 x 8 values.
void transposeFragment(uint32_t* lanes) {
  EightHalves rows[2][8];
  std::memcpy(rows[0], lanes, sizeof rows[0]);
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    const EightHalves* from = rows[round % 2];
    EightHalves* to = rows[1 - round % 2];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  std::memcpy(lanes, rows[1], sizeof rows[1]);
}

void multiplyFragments(const Fragment* a, const Columns* b, int depthBlocks, const float* const* addends,
                       float* const* results) {
  // An instruction may write the registers that it reads, in any order.
  Floats sums[2][2][4];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) sums[i / 8][i / 4 % 2][i % 4] = reinterpret_cast<const Floats*>(addends[i / 4])[i % 4];
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    for (int block = 0; block < depthBlocks; ++block) {
      addPair<0>(a[2 * block + half], b[block], sums[half]);
      addPair<1>(a[2 * block + half], b[block], sums[half]);
      addPair<2>(a[2 * block + half], b[block], sums[half]);
      addPair<3>(a[2 * block + half], b[block], sums[half]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) reinterpret_cast<Floats*>(results[2 * half + i / 4])[i % 4] = sums[half][i / 4][i % 4];
  }
}

}  // namespace halfcore::sim
