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

// `weights` is [taps, channels], in the image's dtype. Notes the kernel under `family`. `moments` are those of `out`.
void filterDepthwise(CudaContext& context, const char* family, const Depthwise& problem, const void* weights,
                     const float* bias, Activation activation, const Output& out, float* moments = nullptr);

// Writes [channels, taps].
void depthwiseWeightGradient(CudaContext& context, const Depthwise& problem, Array gradient, Array weights);

// The quicker forms of those two, which take no epilogue. `other` is the dtype of `out`, or of the gradient.
bool canSlide(const Depthwise& problem, DType other);
void filterBySliding(CudaContext& context, const char* family, const Depthwise& problem, const void* weights,
                     const float* bias, Activation activation, const Output& out, float* moments);
void correlateBySliding(CudaContext& context, const Depthwise& problem, Array gradient, Array weights);

}  // namespace halfcore::cuda
