#pragma once

#include "cpu/kernels/conv/sweep.h"

namespace halfcore::HC_ISA {

constexpr int kPlaces = 16;

// One matrix for each place, all laid out like `first`.
struct Places {
  Panels first;
  int64_t pitch;

  // The extra line keeps the places from all starting in one cache set.
  HC_INLINE static Places layOut(Panels panels, int64_t columns) {
    return {panels, roundUp(panels.wordsFor(columns), 32) + 16};
  }
  HC_INLINE int64_t words() const { return kPlaces * pitch; }
  HC_INLINE Places placedAt(float* start) const { return {first.placedAt(start), pitch}; }
  HC_INLINE Panels operator[](int64_t place) const { return first.placedAt(first.data + place * pitch); }
};

// Applies a transform of kIn vectors into kOut to the columns of a square, and then to the rows.
// It calls read(index) and write(index, vector), with indices in row-major order.
template <int kIn, int kOut, class Transform, class Read, class Write>
HC_INLINE void transformSquare(const Transform& transform, const Read& read, const Write& write) {
  Vec middle[kOut][kIn];
  HC_UNROLL
  for (int column = 0; column < kIn; ++column) {
    Vec in[kIn], out[kOut];
    HC_UNROLL
    for (int row = 0; row < kIn; ++row) in[row] = read(row * kIn + column);
    transform(in, out);
    HC_UNROLL
    for (int row = 0; row < kOut; ++row) middle[row][column] = out[row];
  }
  HC_UNROLL
  for (int row = 0; row < kOut; ++row) {
    Vec out[kOut];
    transform(middle[row], out);
    HC_UNROLL
    for (int column = 0; column < kOut; ++column) write(row * kOut + column, out[column]);
  }
}

// Notices whether any of the vectors that it is shown is not finite.
class FiniteWatch {
 public:
  HC_INLINE void see(Vec x) { poison_ = fma(x, 0.0f, poison_); }
  HC_INLINE bool sawOnlyFinite() const { return bitsOf(!(poison_ == poison_)) == 0; }

 private:
  Vec poison_ = 0.0f;
};

// Some tiles, numbered along the rows of one image after another, and some of their channels.
struct TileBlock {
  int64_t firstTile, tiles, firstChannel, channels;
};

class Tiling {
 public:
  Tiling(Host& host, const Sweeps& sweeps);
  static int64_t countFor(const Sweep& sweep, int64_t batch);

  // The target's element at which each of a tile's four points starts, or -1 for a point past the edge.
  void locatePoints(int64_t tile, int64_t (&starts)[4]) const;

  // Each tile becomes a step of `places`, and each channel a column.
  void spreadSource(const TileBlock& block, Places places) const;
  void spreadTargetGradient(const TileBlock& block, Places places) const;

  const Sweeps& sweeps;
  const Sweep sweep;
  const int64_t count;

 private:
  struct Corner {
    int64_t image, row, column;
  };
  Corner cornerOf(int64_t tile) const;

  Scratch zeros_;
};

}  // namespace halfcore::HC_ISA
