#pragma once

#include "cpu/kernels/gemm/encoding.h"

namespace halfcore::HC_ISA {

// A [steps, columns] matrix of words, cut into panels of 2^widthBits columns that each lie step after step. Lanes
// between the last column and the end of its vector hold zeros.
struct Panels {
  float* data;
  int widthBits;
  int64_t pitch, panelPitch;

  // The extra line keeps the panels from all starting in one cache set.
  HC_INLINE static Panels layOut(int64_t steps, int64_t columns, int64_t width) {
    const int64_t pitch = least(width, roundUp(columns, kLanes));
    return {nullptr, __builtin_ctzll(width), pitch, roundUp(steps * pitch, 16) + 16};
  }
  // One panel as wide as need be, which is a row-major matrix.
  HC_INLINE static Panels ofRows(int64_t pitch) { return {nullptr, 32, pitch, 0}; }
  HC_INLINE int64_t wordsFor(int64_t columns) const { return (((columns - 1) >> widthBits) + 1) * panelPitch; }
  HC_INLINE int64_t offsetOf(int64_t column) const {
    return (column >> widthBits) * panelPitch + (column & ((int64_t{1} << widthBits) - 1));
  }
  HC_INLINE float* at(int64_t step, int64_t column) const { return data + step * pitch + offsetOf(column); }
  HC_INLINE Panels placedAt(float* start) const { return {start, widthBits, pitch, panelPitch}; }
  // `column` must start a panel.
  HC_INLINE Panels from(int64_t step, int64_t column) const { return placedAt(at(step, column)); }
};

// `count` dense runs of `length` elements that start `stride` elements apart.
struct Runs {
  const void* data;
  int64_t count, length, stride;
};

// Each run holds one term of every column's sum.
void packAcross(Encoding encoding, Runs source, Panels target);

// Each run holds the terms of one column's sum.
void packAlong(Encoding encoding, Runs source, Panels target);

// Each run holds the terms of one sum, and becomes a row of words, `pitch` after the last.
void encodeRows(Encoding encoding, Runs source, float* target, int64_t pitch);

void zeroWords(float* target, int64_t count);

}  // namespace halfcore::HC_ISA
