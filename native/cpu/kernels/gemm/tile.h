#pragma once

#include "core/families/activation.h"
#include "cpu/kernels/gemm/epilogue.h"
#include "cpu/kernels/gemm/pack.h"

// The micro-kernel of matmul and of all three passes of convolution. It keeps a tile of sums in registers. In each step
// it loads one row of a packed panel of the right operand, and broadcasts one word of each row of the left.
namespace halfcore::HC_ISA {

constexpr int kTileRows = 6;
constexpr int kTileVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

// Bounds what callers keep on the stack.
constexpr int64_t kMostBlockRows = 384;

constexpr int64_t kNoOffset = 0;

// The word of row r at step s of segment g is at data + rowOffsets[r] + segmentOffsets[g] + s * stepBytes. So the left
// operand needs no layout of its own: a convolution's rows are pixels of a padded image, and its segments are taps.
struct LeftBlock {
  const char* data;
  const int64_t* rowOffsets;
  int64_t rows;
  const int64_t* segmentOffsets;
  int64_t segments;
  int64_t steps, stepBytes;

  HC_INLINE static LeftBlock ofOneSegment(const void* data, const int64_t* rowOffsets, int64_t rows, int64_t steps,
                                          int64_t stepWords) {
    return {static_cast<const char*>(data), rowOffsets, rows, &kNoOffset, 1, steps, stepWords * kWordBytes};
  }
};

// Row r becomes activation(sums + bias), at element rowOffsets[r] of `array`.
struct Output {
  Array array;
  const int64_t* rowOffsets;
  const float* bias;
  Activation activation;
  const Epilogue* epilogue = nullptr;  // Optional. `array` is then a part of its result,
  int64_t firstChannel = 0;            // which starts at this channel.

  HC_INLINE Output fromColumn(int64_t column) const {
    return {advance(array, column), rowOffsets, bias != nullptr ? bias + column : nullptr, activation, epilogue,
            firstChannel + column};
  }
};

// Memory to bring into the cache, a little in each step.
struct Upcoming {
  const void* data;
  int64_t bytes;
};

// The left operand's, the result's, and two of the epilogue's.
constexpr int kMostUpcoming = 4;

// One block of a blocked sum: each starts from zero, and is then added to the total of the earlier ones.
struct PanelProduct {
  bool pairs;
  LeftBlock left;
  const float* panel;
  int64_t pitch, columns;
  bool isFirst, isLast;
  float* totals;                     // [rows, kPanelWidth], unless the block is both first and last.
  Output output;                     // Written by the last.
  Upcoming upcoming[kMostUpcoming];  // Any may be empty.
};

void multiplyPanel(const PanelProduct& product);

// A block of float32 words whose sums stay in `totals`.
HC_INLINE void addPanelProduct(const LeftBlock& left, const float* panel, int64_t pitch, int64_t columns, bool isFirst,
                               float* totals, Upcoming upcoming) {
  multiplyPanel({false, left, panel, pitch, columns, isFirst, false, totals, {}, {upcoming}});
}

}  // namespace halfcore::HC_ISA
