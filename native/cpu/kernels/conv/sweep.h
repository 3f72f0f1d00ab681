#pragma once

#include "cpu/kernels/gemm/gemm.h"

// The forward pass and the data gradient are both made of sweeps: correlations of a source image with some of the
// kernel's taps, written to a regular grid of the target's pixels. Forward is one sweep. The data gradient has one for
// each phase of the stride, with only the taps that reach that phase, so that it multiplies no inserted zeros.
namespace halfcore::HC_ISA {

// Point o reads source pixels o * stride - padBefore + t * dilation, for t below `taps`, which may be 0.
struct SweepAxis {
  int64_t source, points, taps, stride, padBefore, dilation;
  int64_t firstTap, tapStep;              // Where t is in the kernel.
  int64_t target, firstPixel, pixelStep;  // Where o is in the target.

  HC_INLINE int64_t sourceOf(int64_t point, int64_t tap) const { return point * stride - padBefore + tap * dilation; }
  HC_INLINE bool contains(int64_t pixel) const { return pixel >= 0 && pixel < source; }
};

struct Sweep {
  SweepAxis height, width;

  HC_INLINE int64_t taps() const { return height.taps * width.taps; }
  // The place in a kernel of `kernelWidth` columns of tap (row, column).
  HC_INLINE int64_t kernelTap(int64_t row, int64_t column, int64_t kernelWidth) const {
    return (height.firstTap + row * height.tapStep) * kernelWidth + width.firstTap + column * width.tapStep;
  }
  HC_INLINE int64_t targetPixel(int64_t image, int64_t row, int64_t column) const {
    return (image * height.target + height.firstPixel + row * height.pixelStep) * width.target + width.firstPixel +
           column * width.pixelStep;
  }
};

// A pass as its sweeps see it. For the weight gradient, that of the forward pass.
struct Sweeps {
  const ConvParams& params;
  bool isData;
  Array source, target;
  int64_t sourceChannels, targetChannels;
  Epilogue epilogue;

  explicit Sweeps(const ConvParams& conv);
  int64_t count() const;
  Sweep operator[](int64_t number) const;
};

void convolvePacked(const CpuContext& context, const Sweeps& sweeps);
void convolveDepthwise(const CpuContext& context, const Sweeps& sweeps);
bool hasNarrowGroups(const ConvParams& params);
void convolveNarrowGroups(const CpuContext& context, const Sweeps& sweeps);
void weightGradientNarrowGroups(const CpuContext& context, const Sweeps& sweeps);
void weightGradientPacked(const CpuContext& context, const ConvParams& params);
void weightGradientDepthwise(const CpuContext& context, const Sweeps& sweeps);

}  // namespace halfcore::HC_ISA
