#pragma once

#include "cpu/kernels/kernels.h"

// A long line is cut into stretches of a fixed length, whose results form a shorter line that is reduced in turn. That
// makes sums blocked, and gives every thread work however few lines there are. These are the parts of such a sum, so
// that a fused program can add in the same order.
namespace halfcore::HC_ISA {

constexpr int64_t kRowStretch = 256 * kLanes;
constexpr int64_t kColumnStretch = 128;

HC_INLINE int64_t stretchOf(Lines lines) { return lines.inner == 1 ? kRowStretch : kColumnStretch; }

// A whole stretch, where `inner` is 1.
float sumRow(const float* terms, int64_t length);

// Otherwise rows are added in fours, so a stretch may be cut at any multiple of that. `sums` is whole vectors.
constexpr int64_t kRowsAddedAtOnce = 4;
void addToColumns(const float* terms, int64_t rows, int64_t width, float* sums);
void storeColumns(float* results, int64_t width, float scale, Array out);

// `sums` is [outer, stretches, inner].
void sumStretchSums(const CpuContext& context, Lines lines, float* sums, float scale, Array out);

}  // namespace halfcore::HC_ISA
