#pragma once

#include "cuda/kernels/conv/phases.h"
#include "cuda/kernels/gemm/operands.h"

namespace halfcore::cuda {

// A first layer has too few channels to fill a 16-byte chunk, so `pixels` horizontal taps share each one. For 3
// channels and 7 x 7 taps that makes k 224, where padding each tap to a chunk would make it 392.
struct Folding {
  int channels, pixels;
  // Chunk j of a line holds the pixels at j * step + start + i * spacing, and zeros for those outside the line.
  int inputWidth, width, step, start, spacing;
};

// From [lines, inputWidth, channels] to [lines, width] chunks.
void foldLines(CudaContext& context, Array source, int64_t lines, const Folding& folding, Array target);

// The reverse for a weight gradient: from [lines, ceil(taps / pixels), pitch] to [lines, taps, channels].
struct PaddedTaps {
  int64_t lines;
  int taps, pixels, channels, pitch;
};
void unpadTaps(CudaContext& context, const float* source, const PaddedTaps& shape, float* target);

// Weights of [groups, outputs, taps, inputs] as [groups, inputs, taps, pitch], with the taps in a new order, and each
// tap's outputs followed by zeros.
class TransposedWeights {
 public:
  struct Shape {
    int groups, outputs, inputs, pitch;
    TapOrders taps;
  };

  // `weights` is the second operand of the launch.
  TransposedWeights(CudaContext& context, Array weights, WeightCopies* cache, const Shape& shape, DType dtype);

  // Where a phase's taps start.
  const void* from(int tap) const { return data_ + tap * tapBytes_; }

 private:
  OperandCopy copy_;
  const char* data_;
  int64_t tapBytes_;
};

}  // namespace halfcore::cuda
