#include "cuda/kernels/gemm/mma_kernel.cuh"

template void halfcore::cuda::launchMma<halfcore::DType::BFloat16>(Context&, const TiledGemm&, const GemmPlan&);
