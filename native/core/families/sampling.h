#pragma once

#include "core/view.h"

namespace halfcore {

// Reading images at places that are data. Arrays are dense, aligned, channels-last floats, each of its own dtype. A
// side has at most 2^24 pixels, and a batch under 2^31. math/sampling.h says which pixels a place reads, and how much
// of each.

// A point that is not a number gives NaN, as its own gradient too, and sends x none. Each output is optional.
struct GridSampleParams {
  enum class Mode { Nearest, Bilinear, Bicubic };
  enum class Padding { Zeros, Border, Reflection };
  Mode mode;
  Padding padding;
  bool alignCorners;
  int batch, channels, points;
  int axes;  // 2, with a depth of 1, or 3, which Bicubic does not take.
  int depth, height, width;
  Array x;            // [batch, depth, height, width, channels]. Not needed for gradX.
  const float* grid;  // [batch, points, axes]: x, y and z, from -1 to 1.
  Array y, gradient;  // [batch, points, channels]
  Array gradX;
  float* gradGrid;

  HC_INLINE int tapsAlong(int axis) const {
    return axis >= axes || mode == Mode::Nearest ? 1 : (mode == Mode::Bilinear ? 2 : 4);
  }
  HC_INLINE int taps() const { return tapsAlong(0) * tapsAlong(1) * tapsAlong(2); }
  HC_INLINE int sizeAlong(int axis) const { return axis == 0 ? width : (axis == 1 ? height : depth); }
  HC_INLINE int pixels() const { return depth * height * width; }
};

// RoIAlign (He et al., 2017). A box of image -1 gives zeros, and one that is not finite NaN; neither sends x a
// gradient. Any other index outside the batch is an error, as Backend describes.
struct RoiAlignParams {
  bool backward;  // Reads `y` as a gradient and writes that of `x`.
  int batch, channels, height, width;
  int boxes, binsDown, binsAcross;
  float spatialScale;
  int samplingRatio;  // Samples along a bin's side, or 0 for one a pixel.
  bool aligned;
  const float* rois;  // [boxes, 5]: the image, x1, y1, x2, y2.
  Array x;            // [batch, height, width, channels]
  Array y;            // [boxes, binsDown, binsAcross, channels]
};

}  // namespace halfcore
