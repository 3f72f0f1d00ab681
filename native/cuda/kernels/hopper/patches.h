#pragma once

#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// TMA copies boxes, so the Hopper kernel cuts both of a's dims into patches of 64 that are boxes: pixels into small
// blocks of [images, height, width], and the elements of a window into runs of one tap's channels. A tap's tile is then
// the pixels' box, shifted, and TMA fills in the padding. A plain matrix is an image one pixel high, with one tap.
constexpr int kPatchShift = 6;
constexpr int kPatchSize = 1 << kPatchShift;

struct Point {
  int x, y, image;
};

struct PatchGrid {
  Point size;
  int widthShift, heightShift;  // Of a patch. It spans as many images as make it 64.
  Divider across, down;
  int count;

  // With the shape of patch that leaves the least over the edges.
  static PatchGrid ofPixels(Point size);
  // With patches that run along x.
  static PatchGrid ofRuns(Point size);

  HC_INLINE int imageShift() const { return kPatchShift - widthShift - heightShift; }

  HC_INLINE Point originOf(int patch) const {
    const auto [line, x] = across.divide(patch);
    const auto [image, y] = down.divide(line);
    return {x << widthShift, y << heightShift, image << imageShift()};
  }

  // The row-major position in the whole grid of a patch's cell, or -1 if that lies over an edge.
  HC_INLINE int positionOf(const Point& origin, int cell) const {
    const int x = origin.x + (cell & ((1 << widthShift) - 1));
    const int y = origin.y + (cell >> widthShift & ((1 << heightShift) - 1));
    const int image = origin.image + (cell >> (widthShift + heightShift));
    return x < size.x && y < size.y && image < size.image ? (image * size.y + y) * size.x + x : -1;
  }
};

struct PatchedGemm {
  Windows windows;
  PatchGrid rows, depth;  // Of m and of k.

  explicit PatchedGemm(const Gemm& problem);
};

// Whether boxes can express the problem without wasting most of the arithmetic.
bool suitsTma(const Gemm& problem);

}  // namespace halfcore::cuda
