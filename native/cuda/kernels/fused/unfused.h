#pragma once

#include "core/families/fused.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// Runs a program as the maps and the sum that it stands for, with its values in scratch memory.
void runUnfused(CudaContext& context, const FusedParams& params);

}  // namespace halfcore::cuda
