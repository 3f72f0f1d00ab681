#pragma once

#include "core/families/epilogue.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// A ProductEpilogue as a kernel of its own, over a dense, aligned [rows, channels].

// In place, for a product whose own kernels cannot take it.
void applyEpilogue(CudaContext& context, const ProductEpilogue& stages, Array out, int64_t rows, int channels);

// As if the product were `bias`, or zeros if that is null. Other kernels will write `rewrittenRows` of the rows again.
void fillThroughEpilogue(CudaContext& context, const ProductEpilogue& stages, Array out, int64_t rows, int channels,
                         const float* bias, int64_t rewrittenRows);

}  // namespace halfcore::cuda
