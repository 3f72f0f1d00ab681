#pragma once

#include "core/families/epilogue.h"
#include "core/host.h"
#include "core/view.h"

namespace halfcore {

// Output o reads inputs o * stride - padBefore + tap * dilation. Those outside [0, input) count as zero.
struct ConvAxis {
  int input, output, kernel, stride, padBefore, dilation;
};

// The three passes of one convolution, over dense, aligned arrays:
// x [batch, height.input, width.input, inChannels], y [batch, height.output, width.output, outChannels] and
// w [outChannels, height.kernel, width.kernel, inChannels / groups]. An image batch has under 2^31 pixels.
//
// The two inputs of a pass share a float dtype. Its output has that dtype or Float32; w as an output is always Float32.
struct ConvParams {
  enum class Pass {
    Forward,  // y = activation(conv(x, w) + bias[outChannels])
    Data,     // x = the gradient for y, + bias[inChannels]. Also the transposed convolution.
    Weight,   // w = the gradient for x and y
  };
  Pass pass;
  int batch, inChannels, outChannels, groups;
  ConvAxis height, width;
  Array x, w, y;
  const float* bias;  // Optional.
  Activation activation;
  // Optional, for Forward: what normMoments would give for y as stored, but taken while y is being written.
  float* moments;
  ProductEpilogue epilogue;  // For Forward without `moments`, and for Data.
  WeightCopies* cacheOfW;    // Present when w is likely to come again unchanged.
};

}  // namespace halfcore
