#pragma once

#include "core/view.h"

namespace halfcore {

struct ResampleAxis {
  int input, output;
  int kernel, stride, padBefore, padAfter;  // For Max and Average. AdaptiveMax has its longest window as `kernel`.
  float scale;                              // For resizing: input pixels an output pixel.
  bool alignCorners;
  bool countsPadding;  // Towards an Average.
};

// Pooling and resizing of aligned NHWC floats. math/resample.h says which pixels each output reads.
struct ResampleParams {
  enum class Kind { Max, AdaptiveMax, Average, Adaptive, Nearest, NearestExact, Bilinear };
  Kind kind;
  bool backward;  // Reads `y` as a gradient and writes that of `x`.
  int64_t batch, channels;
  ResampleAxis height, width;
  Array x, y;  // Each of its own dtype.
  // For a maximum, shaped as `y`: (row - first row) * width.kernel + (column - first column) of the first greatest tap,
  // a NaN being greatest, counted from the window's first tap inside the image. UInt8, or Int32 for windows of over 256
  // taps. Forward writes it if present; backward reads it.
  Array winners;

  HC_INLINE bool takesMaximum() const { return kind == Kind::Max || kind == Kind::AdaptiveMax; }
};

// Multiplies each line by a band matrix: out[o] = sum(weights[o, t] * x[starts[o] + t]). A tap of weight 0, or outside
// the line, is left out. x and out, [outer, outputs, inner], are aligned floats, each of its own dtype.
struct FilterLinesParams {
  Lines lines;
  int outputs, taps;
  Array x, out;
  const int32_t* starts;  // [outputs]
  const float* weights;   // [outputs, taps]
};

}  // namespace halfcore
