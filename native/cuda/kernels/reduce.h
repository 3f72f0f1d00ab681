#pragma once

#include "cuda/kernels/common/reduce_plan.h"

namespace halfcore::cuda {

// Launches the second kernel of a float sum, if its plan has one.
void finishSum(CudaContext& context, const ReducePlan& plan, const Scratch& partials, Array out, float scale);

}  // namespace halfcore::cuda
