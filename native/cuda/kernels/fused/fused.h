#pragma once

#include "core/families/lines.h"
#include "core/families/map.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// A lone map or plain sum, as a kernel that is generated for its very dtypes and strides, with the usual kernels' bits.
// They return false, and queue nothing, if the work is too small to repay that, or the driver refuses the kernel.
bool tryMapGenerated(CudaContext& context, const MapParams& map);
bool trySumGenerated(CudaContext& context, const ReduceParams& sum);

}  // namespace halfcore::cuda
