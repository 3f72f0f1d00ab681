#pragma once

#include "cuda/context.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// Groups of 4, 8 or 16 channels in and out, as in ResNeXt and RegNet, which would fill little of a product's tile.
struct NarrowGroups {
  static constexpr int kMostTaps = 3;  // Along each axis, undilated.
  static constexpr int kLargestStride = 2;

  Array image;  // Dense NHWC halves, of a dtype that the card's tensor cores take. Its channels are whole packs.
  Windows windows;
  int groupSize;
};

// Each output channel's filter is [taps, groupSize], and `filterPitch` elements from the next. Notes the kernel under
// `family`.
void filterNarrowGroups(CudaContext& context, const char* family, const NarrowGroups& problem, const void* weights,
                        int filterPitch, const float* bias, Activation activation, const Output& out);

// Writes [channels, taps, groupSize].
void narrowGroupsWeightGradient(CudaContext& context, const NarrowGroups& problem, Array gradient, Array weights);

}  // namespace halfcore::cuda
