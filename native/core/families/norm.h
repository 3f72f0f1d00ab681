#pragma once

#include "core/families/activation.h"
#include "core/view.h"

namespace halfcore {

// Batch norm works on dense, aligned [rows, channels] floats, and keeps float32 vectors of [channels].
// Moments are [3, channels]: the count, the mean, and M2, the sum of squared distances from the mean.

struct NormMomentsParams {
  int64_t rows, channels;
  Array x;
  float* moments;
};

// y = activation((x - mean) * invStd * weight + bias + residual), where invStd = 1 / sqrt(variance + eps).
// Subtract the mean first: folding it into the bias cancels when it is large.
struct NormForwardParams {
  enum class Statistics {
    Running,  // From runningMean and runningVar, which stay as they are.
    Batch,    // From x.
    Given,    // From `parts` sets of moments, merged in order. A part may have count 0.
  };
  Statistics statistics;
  int64_t rows, channels;
  // Of one dtype. Without y, only the statistics are found, and only Batch needs x.
  Array x, y;
  Array residual;       // Optional; of any float dtype.
  const float* weight;  // Optional.
  const float* bias;    // Optional.
  float* runningMean;   // Both optional for Batch and Given, which update them by math::finishChannel.
  float* runningVar;
  const float* moments;  // [parts, 3, channels]
  int64_t parts;
  float momentum, eps;
  Activation activation;
  // For the bits of a norm, an add and an activation that are three ops: each result is rounded to x's dtype.
  bool roundsSteps;
  float* mean;  // Outputs, in every mode.
  float* invStd;
  float* scale;  // Optional output: invStd * weight.
  // Optional output [rows, ceil(channels / 8)]: bit c % 8 of byte c / 8 says that the activation's input was positive.
  uint8_t* mask;
};

// With normalised = (x - mean) * invStd, and g = gradient * the activation's slope:
//   gradBias = sum(g), gradWeight = sum(g * normalised), gradResidual = g,
//   gradX = weight * invStd * (g - (gradBias + normalised * gradWeight) / rows), or weight * invStd * g if not
//   training.
// The slope comes from `mask` if present, and otherwise from the activation's input, computed as forward did.
struct NormBackwardParams {
  int64_t rows, channels;
  bool training;
  // Whether to write gradWeight and gradBias. If not, a training gradX reads them: ranks sum them between two calls.
  bool computeSums;
  // Of one dtype. x may be absent where nothing needs it: not training, no sums, and no slope or one from the mask.
  Array x, gradient;
  Array residual;  // Present only if the slope needs it.
  const uint8_t* mask;
  const float* weight;  // Optional.
  const float* bias;    // Optional.
  const float* mean;
  const float* invStd;
  Activation activation;
  // Likewise, the activation's input and g are rounded, and g is math::separateGradient. Only with no residual or mask.
  bool roundsSteps;
  float* gradWeight;  // Both absent if neither written nor read.
  float* gradBias;
  Array gradX, gradResidual;  // Optional; each of any float dtype.
};

}  // namespace halfcore
