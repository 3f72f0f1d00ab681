#pragma once

#include "cuda/context.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// One filter for each channel. It does too little arithmetic for tensor cores, and is bound by memory.
struct Depthwise {
  Array image;  // Dense NHWC.
  Windows windows;
};

// Whether filterDepthwise can take the epilogue. A thread with four channels cannot write a byte of the mask.
inline bool suitsDepthwise(const ProductEpilogue& epilogue, int channels, DType image, DType out) {
  return suitsPacks(epilogue, channels) && out == image && (isHalf(image) || epilogue.mask == nullptr);
}

// `weights` is [taps, channels], in the image's dtype. Notes the kernel under `family`.
void filterDepthwise(CudaContext& context, const char* family, const Depthwise& problem, const void* weights,
                     const float* bias, Activation activation, const Output& out);

// Writes [channels, taps].
void depthwiseWeightGradient(CudaContext& context, const Depthwise& problem, Array gradient, Array weights);

}  // namespace halfcore::cuda
