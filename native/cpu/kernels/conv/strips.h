#pragma once

#include "cpu/kernels/conv/sweep.h"

// The kernels of depthwise convolution. The lanes are channels, and the unit of work is a strip of neighbouring points
// in one or two rows, through all the channels.
namespace halfcore::HC_ISA {

constexpr int kStripPoints = 8;
constexpr int kStripRows = kRegisters / 16;

struct DepthwiseJob {
  Sweep sweep;
  Array source, target;  // For the weight gradient, the target is the gradient of y, and is read.
  int64_t channels, kernelWidth;
  int64_t pitch;  // Of the weights and their gradients, which are float32 [kernel taps, pitch].
  const float* bias;
  Activation activation;
  const Epilogue* epilogue;  // Optional.
  const void* zeros;         // One pixel of them.
  bool isLarge;              // Whether the images are too large for the core's own caches.

  // The first channel of the vector that covers `channel`, a multiple of kLanes. The last vector overlaps the one
  // before, so as to be whole. Its gradients of the weights are kept apart, at `channel`.
  HC_INLINE int64_t vectorStart(int64_t channel) const { return most(least(channel, channels - kLanes), 0); }
};

struct Strip {
  int64_t image, row, column, rows, points;
};

// Reads `weights`, or adds the strip's share to their gradients.
using StripKernel = void (*)(const DepthwiseJob& job, const Strip& strip, float* weights);

StripKernel convolvingKernel(const DepthwiseJob& job);
StripKernel correlatingKernel(const DepthwiseJob& job);

}  // namespace halfcore::HC_ISA
