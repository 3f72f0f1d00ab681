#include "cuda/kernels/epilogue/separate.h"

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/epilogue/pack_epilogue.cuh"

namespace halfcore::cuda {
namespace {

// Eight rows are `channels` whole packs, however odd that is. Such bands are the rows of the tiling, so each thread has
// 16-byte accesses and keeps to the same eight channels, which may wrap round.
constexpr int kWidth = 8;
constexpr int kBandsOfThread = 4;

struct EpiloguePass {
  ProductEpilogue stages;
  Array out;
  int64_t count;
  ColumnTiling packs;
  bool fills;
  const float* bias;
};

// Takes the `kLanes` elements from `index`, and those at each `stride` further on, `turns` times at most.
template <int kLanes>
HC_DEVICE void finishPacks(const EpiloguePass& pass, int firstChannel, int64_t index, int64_t stride, int turns) {
  const auto channelsOf = [&](const float* vector) {
    int channel = firstChannel - 1;
    return packOf<kLanes>([&](int) { return vector[channel = channel + 1 < pass.packs.columns ? channel + 1 : 0]; });
  };
  const PackEpilogue<kLanes> epilogue(pass.stages, pass.out, channelsOf);
  const Pack<kLanes> filling = pass.bias != nullptr ? roundPack(channelsOf(pass.bias), pass.out.dtype) : Pack<kLanes>{};
#pragma unroll 1
  for (; turns > 0 && index + kLanes <= pass.count; --turns, index += stride) {
    const RawPack<kLanes> product = pass.fills ? RawPack<kLanes>{} : fetchPack<kLanes>(pass.out, index);
    const auto operands = epilogue.fetch(index);
    epilogue.store(index, pass.fills ? filling : widenPack(product, pass.out.dtype), operands);
  }
}

__global__ void __launch_bounds__(kBlockThreads) finishProduct(const __grid_constant__ EpiloguePass pass) {
  const int channels = pass.packs.columns;
  const ColumnPlace place(pass.packs);
  if (place.active) {
    const int64_t inBand = int64_t{place.column} * kWidth;
    int64_t channel = inBand;
#pragma unroll
    for (int row = 1; row < kWidth; ++row) channel -= channel >= channels ? channels : 0;
    const int64_t bandLength = int64_t{channels} * kWidth;
    const int64_t band = int64_t{place.blockRow} * kBandsOfThread * pass.packs.height + place.y;
    finishPacks<kWidth>(pass, static_cast<int>(channel), band * bandLength + inBand, pass.packs.height * bandLength,
                        kBandsOfThread);
  }
  // The elements after the last whole pack, counted from the end.
  const int back = threadIdx.x;
  if (blockIdx.x == 0 && back < (pass.count & (kWidth - 1)))
    finishPacks<1>(pass, channels - 1 - back % channels, pass.count - 1 - back, 0, 1);
}

void launchPass(CudaContext& context, const char* name, int64_t bytes, const EpiloguePass& pass) {
  const int64_t bands = ceilDiv(pass.count, int64_t{pass.packs.columns} * kWidth);
  context.host().noteKernel(name);
  context.launch({name, bytes}, finishProduct, pass.packs.grid(ceilDiv(bands, kBandsOfThread * pass.packs.height)),
                 pass);
}

}  // namespace

void applyEpilogue(CudaContext& context, const ProductEpilogue& stages, Array out, int64_t rows, int channels) {
  const int64_t count = rows * channels;
  launchPass(context, "epilogue.separate", 2 * count * sizeOf(out.dtype),
             {.stages = stages, .out = out, .count = count, .packs = ColumnTiling(channels, kWarpSize)});
}

void fillThroughEpilogue(CudaContext& context, const ProductEpilogue& stages, Array out, int64_t rows, int channels,
                         const float* bias, int64_t rewrittenRows) {
  const int arrays = 1 + (stages.residual != nullptr ? 1 : 0) + (stages.gate != nullptr ? 1 : 0) +
                     (stages.unscaled != nullptr ? 1 : 0);
  launchPass(context, "epilogue.fill", arrays * rewrittenRows * channels * sizeOf(out.dtype),
             {stages, out, rows * channels, ColumnTiling(channels, kWarpSize), true, bias});
}

}  // namespace halfcore::cuda
