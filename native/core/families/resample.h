#pragma once

#include "core/view.h"

namespace halfcore {

struct ResampleAxis {
  int input, output;
  int kernel, stride, padBefore, padAfter;  // For Max and Average.
  float scale;                              // For Nearest and Bilinear: input pixels an output pixel.
  bool alignCorners;
};

// Pooling and resizing of aligned NHWC floats. math/resample.h says which pixels each output reads.
struct ResampleParams {
  enum class Kind { Max, Average, Adaptive, Nearest, Bilinear };
  Kind kind;
  bool backward;  // Reads `y` as a gradient and writes that of `x`.
  int64_t batch, channels;
  ResampleAxis height, width;
  Array x, y;  // Of one dtype, but backward may write Float32.
  // For Max, shaped as `y`: (row - first row) * width.kernel + (column - first column) of the first greatest tap, a NaN
  // being greatest, counted from the window's first tap inside the image. UInt8, or Int32 for windows of over 256 taps.
  // Forward writes it if present; backward reads it.
  Array winners;
};

}  // namespace halfcore
