#pragma once

#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {

// A set of moments, [3, channels], or some of its channels.
struct MomentsView {
  float* data;
  int64_t pitch;
};

// The moments of `channels` columns of `rows` rows that lie `stride` elements apart.
void measureRows(Array x, int64_t rows, int64_t channels, int64_t stride, MomentsView moments);

// Merges [parts, 3, channels], pairwise, into [3, channels].
void mergeParts(const float* parts, int64_t count, int64_t channels, float* moments);

void measureTensor(const Context& context, const NormMomentsParams& params);

// How batch norm's passes cut [rows, channels] into tasks. Sums over each band of rows are kept apart, and added in
// order.
struct NormBlocks {
  static constexpr int64_t kMostChannels = 1024;

  int64_t rows, channels;
  int64_t rowsEach, bands, blocksInBand;

  struct Block {
    int64_t band, firstRow, rows, firstChannel, channels;
  };

  HC_INLINE NormBlocks(const Context& context, int64_t allRows, int64_t allChannels)
      : rows(allRows), channels(allChannels), blocksInBand(divideUp(allChannels, kMostChannels)) {
    const int64_t wanted = clampTo(rows * channels / (2 * kTaskElements), 1, 16 * context.threads);
    rowsEach = roundUp(most(divideUp(rows, divideUp(wanted, blocksInBand)), 32), 4);
    bands = divideUp(rows, rowsEach);
  }

  template <class Body>
  HC_INLINE void forEach(const Context& context, const Body& body) const {
    parallelRanges(context, bands * blocksInBand, least(rows, rowsEach) * least(channels, kMostChannels),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) body(at(task));
                   });
  }

  HC_INLINE Block at(int64_t task) const {
    const int64_t band = task / blocksInBand;
    const int64_t channel = task % blocksInBand * kMostChannels;
    return {band, band * rowsEach, least(rowsEach, rows - band * rowsEach), channel,
            least(kMostChannels, channels - channel)};
  }
};

}  // namespace halfcore::HC_ISA
