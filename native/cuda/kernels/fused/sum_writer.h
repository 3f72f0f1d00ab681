#pragma once

#include "cuda/kernels/fused/plan.h"
#include "cuda/kernels/fused/ptx_writer.h"

namespace halfcore::cuda {

// Writes the body of a kernel that runs a program and adds its results, in the order of reduceChunks in reduce.cu.
void writeSum(PtxWriter& ptx, const FusedStructure& structure, FusedStructure::Sum sum);

}  // namespace halfcore::cuda
