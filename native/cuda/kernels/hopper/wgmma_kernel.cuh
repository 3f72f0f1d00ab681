#pragma once

#include "cuda/kernels/hopper/consumer.cuh"
#include "cuda/kernels/hopper/producer.cuh"

namespace halfcore::cuda {

// A block stays on its multiprocessor and takes one tile after another. Its first warpgroup holds the producers, in
// warps of their own, and the other two are the consumers. While those store a tile, the next is already loading.

constexpr int kHopperThreads = (1 + kConsumers) * ptx::kWarpgroupThreads;
constexpr int kProducerRegisters = 56;
constexpr int kConsumerRegisters = 224;
static_assert(kProducerRegisters + kConsumers * kConsumerRegisters <= 504, "setmaxnreg would wait for ever");

template <class Form>
__global__ void __launch_bounds__(kHopperThreads, 1) gemmWgmma(const __grid_constant__ HopperGemm gemm) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char hopperMemory[];
  if (ptx::sharedAddress(hopperMemory) % alignof(Box) != 0) __trap();
  auto& shared = *reinterpret_cast<HopperShared<Form>*>(hopperMemory);
  shared.initBarriers(gemm.clusterSize);

  // The shuffle shows the compiler that the number is the same across a warp.
  const int warpgroup = __shfl_sync(kWholeWarp, threadIdx.x / ptx::kWarpgroupThreads, 0);
  if (warpgroup == 0) {
    ptx::lowerRegisterLimit<kProducerRegisters>();
    const int warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarpSize, 0);
    if (warp < kProducers && laneIndex() == 0) HopperProducer<Form>(gemm, shared, warp).run();
  } else {
    ptx::raiseRegisterLimit<kConsumerRegisters>();
    HopperConsumer<Form>(gemm, shared, warpgroup - 1).run();
  }
#else
  __trap();
#endif
}

template <DType kDType, int kColumns, bool kTakesTurns>
void launchWgmmaTile(Context& context, const HopperGemm& gemm, const GemmPlan& plan) {
  withLineDirections(gemm.problem, [&](auto a, auto b) {
    using Form = HopperForm<kDType, kColumns, kTakesTurns, decltype(a)::value, decltype(b)::value>;
    static_assert(sizeof(HopperShared<Form>) <= 227 * 1024);
    context.launch(gemmWgmma<Form>, {plan.blocks, kHopperThreads, sizeof(HopperShared<Form>), plan.tile.clusterSize},
                   gemm);
  });
}

template <DType kDType>
void launchWgmmaKernel(Context& context, const HopperGemm& gemm, const GemmPlan& plan) {
  const bool turns = plan.tile.takesTurns;
  if (plan.tile.columns == 256) return launchWgmmaTile<kDType, 256, false>(context, gemm, plan);
  if (plan.tile.columns == 128)
    return (turns ? launchWgmmaTile<kDType, 128, true> : launchWgmmaTile<kDType, 128, false>)(context, gemm, plan);
  (turns ? launchWgmmaTile<kDType, 64, true> : launchWgmmaTile<kDType, 64, false>)(context, gemm, plan);
}

}  // namespace halfcore::cuda
