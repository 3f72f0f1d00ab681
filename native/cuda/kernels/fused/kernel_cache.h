#pragma once

#include "cuda/kernels/fused/plan.h"

namespace halfcore::cuda {

// The kernel of a structure, which the driver compiles the first time. It stays for the life of the process, so graphs
// may hold it. If the driver refuses it, the host is warned, and the result is null.
cudaKernel_t fusedKernelFor(CudaContext& context, const FusedStructure& structure);

}  // namespace halfcore::cuda
