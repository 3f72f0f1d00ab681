#include "core/launch_operand.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {

void fused(CudaContext&, const FusedParams&) { throw Error(Error::Code::Device, "this device has no such kernel"); }

}  // namespace halfcore::cuda
