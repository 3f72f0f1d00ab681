#pragma once

#include "core/view.h"

namespace halfcore {

// Norms whose statistics come from one sample: y = (x - mean) * invStd * weight + bias, with invStd as in batch norm.
// Arrays are dense, aligned floats, each of its own dtype. The mean of equal elements is exactly their value.
struct SampleNorm {
  Array x, y;
  const float *weight, *bias;  // Each optional.
  float *mean, *invStd;        // Outputs.
};

// With normalised = (x - mean) * invStd, g = gradient * weight, and means over the elements that share statistics:
//   gradX = invStd * (g - mean(g) - normalised * mean(g * normalised))
struct SampleNormGradients {
  Array x, gradient, gradX;
  const float* weight;  // Optional.
  const float *mean, *invStd;
  float *gradWeight, *gradBias;  // Both or neither.
};

// A GPU keeps a row in registers.
constexpr int kLongestNormalisedRow = 4096;

// Over each row of [rows, length]. The statistics are [rows], and the weight and the bias [length].
struct LayerNormParams : SampleNorm {
  int64_t rows;
  int length;
  float eps;
};

struct LayerNormBackwardParams : SampleNormGradients {
  int64_t rows;
  int length;
};

// Over each image's groups of neighbouring channels, in [batch, pixels, channels]. The statistics are
// [batch, channels], equal within a group, and the weight and the bias [channels].
struct GroupedImages {
  int batch;
  int64_t pixels;
  int channels, groups;

  HC_INLINE int groupChannels() const { return channels / groups; }
};

struct GroupNormParams : SampleNorm {
  GroupedImages images;
  float eps;
};

struct GroupNormBackwardParams : SampleNormGradients {
  GroupedImages images;
};

}  // namespace halfcore
