#pragma once

#include "cuda/kernels/common/reduce_plan.h"

namespace halfcore::cuda {

// The second step of a float sum whose plan has partials.
void addPartialSums(CudaContext& context, const ReducePlan& plan, const Scratch& partials, Array out, float scale);

}  // namespace halfcore::cuda
