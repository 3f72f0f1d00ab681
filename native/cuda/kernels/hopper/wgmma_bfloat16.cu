#include "cuda/kernels/hopper/wgmma_kernel.cuh"

template void halfcore::cuda::launchWgmmaKernel<halfcore::DType::BFloat16>(Context&, const HopperGemm&,
                                                                           const GemmPlan&);
