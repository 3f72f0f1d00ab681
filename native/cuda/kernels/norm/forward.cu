// Compiled with --fmad=false, so that the activations have the maps' bits.
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/norm/activations.cuh"
#include "cuda/kernels/norm/part_tree.cuh"
#include "cuda/kernels/norm/partial_moments.h"

namespace halfcore::cuda {
namespace {

using Moments = math::Moments<float>;
using Statistics = NormForwardParams::Statistics;

template <class Vectors>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    measureRows(const Array x, const RowTiling tiling, const PartTree tree, float* tables, float* moments) {
  const RowShare<Vectors> share(tiling);
  Moments total = measureBlock(share, x);
  const PartialMoments parts =
      PartialMoments::tableAt(tables, share.blockColumn(), tree.slots(), share.blockChannels());
  const bool isWhole = tree.reduce(
      share.blockColumn(), share.blockRow, total,
      [&](int slot, const Moments& own) {
        if (share.ownsChannel) parts.set(slot, threadIdx.x, own);
      },
      [&](int first, int slots) {
        if (!share.ownsChannel) return Moments{};
        const float firstMean = parts.originAt(first, threadIdx.x);
        Moments merged = parts.mergeFrom<kPartsInFlight>(firstMean, first, threadIdx.x, 0, slots, 1);
        merged.mean += firstMean;
        return merged;
      });
  if (isWhole && share.ownsChannel) writeMoments(moments, tiling.channels, share.ownedChannel, total);
}

struct ChannelNorm {
  float mean, scale;
};

// From the running statistics, or from moments of one part. Every block works this out for itself, which saves a
// kernel. One thread of each channel also `records` the launch's vectors.
HC_DEVICE ChannelNorm normOf(const NormForwardParams& params, int64_t channel, bool records) {
  const bool isFixed = params.statistics == Statistics::Running;
  const float weight = params.weight != nullptr ? params.weight[channel] : 1.0f;
  const Moments batch =
      isFixed ? Moments{} : PartialMoments{const_cast<float*>(params.moments), 1, params.channels}.get(0, channel);
  const float variance = isFixed ? params.runningVar[channel] : math::biasedVariance(batch);
  const ChannelNorm norm{isFixed ? params.runningMean[channel] : batch.mean,
                         math::inverseStd(variance, params.eps) * weight};
  if (!records) return norm;
  isFixed ? math::adoptRunningStatistics(params, channel) : math::finishChannel(params, channel, batch);
  if (params.scale != nullptr) params.scale[channel] = norm.scale;
  return norm;
}

__global__ void __launch_bounds__(kBlockThreads) recordStatistics(const NormForwardParams params) {
  if (itemIndex() < params.channels) normOf(params, itemIndex(), true);
}

template <class Vectors>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    normaliseRows(const NormForwardParams params, const RowTiling tiling) {
  struct Fetched {
    RawVec8 x, residual;
  };
  const RowShare<Vectors> share(tiling);
  const float ownedBias = ownedValue(share, params.bias, 0);
  const ChannelNorm owned = share.ownsChannel ? normOf(params, share.ownedChannel, share.blockRow == 0) : ChannelNorm{};
  const Vec8 mean = share.spread(owned.mean), scale = share.spread(owned.scale), bias = share.spread(ownedBias);
  const bool hasResidual = params.residual.data != nullptr;

  share.template forEachRow<Sweep::Down>(
      [&](int64_t row) {
        const int64_t index = share.indexOf(row);
        return Fetched{share.vectors.fetch(params.x, index),
                       hasResidual ? share.vectors.fetch(params.residual, index) : RawVec8{}};
      },
      [&](int64_t row, const Fetched& fetched) {
        const Vec8 x = share.vectors.widen(params.x, fetched.x);
        Vec8 y = packOf<kVectorWidth>(
            [&](int lane) { return math::normalise(x[lane], mean[lane], scale[lane], bias[lane]); });
        if (params.roundsSteps) y = roundPack(y, params.y.dtype);
        if (hasResidual) {
          addPack(y, share.vectors.widen(params.residual, fetched.residual));
          if (params.roundsSteps) y = roundPack(y, params.y.dtype);
        }
        if (params.mask != nullptr) params.mask[share.maskIndexOf(row)] = positiveBits(y);
        if (params.activation.suitsProducts()) {
          activatePack(params.activation, y);
        } else {
          y = activateInNorm(params.activation.kind, y);
        }
        share.vectors.store(params.y, share.indexOf(row), y);
      });
}

// For statistics that are running, or given in one part.
void normalise(CudaContext& context, const NormForwardParams& params) {
  if (params.y.data == nullptr) {
    context.host().noteKernel("norm.statistics");
    return context.launch({"norm.statistics", 0}, recordStatistics, threadsFor(params.channels), params);
  }
  context.host().noteKernel("norm.forward");
  const RowTiling tiling(context.traits(), params.rows, params.channels);
  withVectors(params.channels, {params.x, params.residual}, [&](auto vectors) {
    context.launch(normaliseRows<typename decltype(vectors)::type>, tiling.grid(), params, tiling);
  });
}

}  // namespace

void normMoments(CudaContext& context, const NormMomentsParams& params) {
  context.host().noteKernel("norm.moments");
  const RowTiling tiling(context.traits(), params.rows, params.channels);
  const PartTree tree(context, tiling);
  const int columns = tiling.vectors.blocksAcross.divisor();
  const Scratch tables(context.host(), columns * PartialMoments::bytesFor(tree.slots(), tiling.blockChannels()));
  const int64_t bytes = params.rows * params.channels * sizeOf(params.x.dtype) +
                        columns * PartialMoments::roundTripBytes(tree.slots(), tiling.blockChannels());
  withVectors(params.channels, {params.x}, [&](auto vectors) {
    context.launch({"norm.moments", bytes}, measureRows<typename decltype(vectors)::type>, tiling.grid(), params.x,
                   tiling, tree, tables.as<float>(), params.moments);
  });
}

void normForward(CudaContext& context, const NormForwardParams& params) {
  const bool isGiven = params.statistics == Statistics::Given;
  if (params.statistics == Statistics::Running || (isGiven && params.parts == 1)) return normalise(context, params);
  const Scratch moments(context.host(), PartialMoments::bytesFor(1, params.channels));
  if (isGiven) {
    mergeMoments(context, {const_cast<float*>(params.moments), params.parts, params.channels}, moments.as<float>());
  } else {
    normMoments(context, {params.rows, params.channels, params.x, moments.as<float>()});
  }
  NormForwardParams merged = params;
  merged.moments = moments.as<float>();
  normalise(context, merged);
}

}  // namespace halfcore::cuda
