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
  if (ptx::sharedAddress(hopperMemory) % alignof(TmaBox) != 0) __trap();
  auto& shared = *reinterpret_cast<HopperShared<Form>*>(hopperMemory);
  if (threadIdx.x == kWarpSize) {
    for (int y = 0; y < gemm.patches.windows.height.stride; ++y) {
      for (int x = 0; x < gemm.patches.windows.width.stride; ++x) ptx::prefetchMap(gemm.a[y][x]);
    }
    ptx::prefetchMap(gemm.b);
    if (gemm.storesByTma) ptx::prefetchMap(gemm.out);
  }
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

template <DType kDType, int kColumns, bool kPingPong>
GemmKernel<HopperGemm> wgmmaKernelOfTile(const Gemm& problem) {
  GemmKernel<HopperGemm> kernel{};
  withLineDirections(problem, [&](auto a, auto b) {
    using Form = HopperForm<kDType, kColumns, kPingPong, decltype(a)::value, decltype(b)::value>;
    static_assert(sizeof(HopperShared<Form>) <= 227 * 1024);
    kernel = {gemmWgmma<Form>, kHopperThreads, sizeof(HopperShared<Form>)};
  });
  return kernel;
}

template <DType kDType>
GemmKernel<HopperGemm> wgmmaKernel(const Gemm& problem, const TileKind& tile) {
  if (tile.columns == 256) return wgmmaKernelOfTile<kDType, 256, false>(problem);
  if (tile.columns == 128)
    return (tile.isPingPong ? wgmmaKernelOfTile<kDType, 128, true> : wgmmaKernelOfTile<kDType, 128, false>)(problem);
  return (tile.isPingPong ? wgmmaKernelOfTile<kDType, 64, true> : wgmmaKernelOfTile<kDType, 64, false>)(problem);
}

}  // namespace halfcore::cuda
