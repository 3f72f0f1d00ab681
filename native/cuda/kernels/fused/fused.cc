#include "cuda/kernels/fused/unfused.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {

void fused(CudaContext& context, const FusedParams& params) { runUnfused(context, params); }

}  // namespace halfcore::cuda
