#include "cuda/kernels/kernels.h"
#include "cuda/kernels/norm/partial_moments.h"
#include "cuda/kernels/norm/rows.cuh"

namespace halfcore::cuda {
namespace {

// Welford's update, on distances from the block's first row so that a large mean costs no digits.
template <class Octets>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    measureRows(const Array x, const RowTiling tiling, const PartialMoments partials) {
  __shared__ OctetTable table;
  __shared__ float counts[kBlockThreads];
  const RowShare<Octets> share(tiling);
  const float origin =
      share.minds ? loadPack<1>(x, share.firstRowOfBlock() * tiling.channels + share.mindedChannel)[0] : 0.0f;
  const Octet origins = share.spread(origin);

  float count = 0;
  Octet mean{}, m2{};
  share.template forEachRow<Sweep::Up, 2 * Octets::kRowsInFlight>(
      [&](int64_t row) { return share.octets.fetch(x, share.indexOf(row)); },
      [&](int64_t, const RawOctet& raw) {
        const Octet values = share.octets.widen(x, raw);
        count += 1;
        const float weight = 1.0f / count;
#pragma unroll
        for (int lane = 0; lane < kOctet; ++lane) {
          const float distance = values[lane] - origins[lane];
          const float delta = distance - mean[lane];
          mean[lane] += delta * weight;
          m2[lane] += delta * (distance - mean[lane]);
        }
      });

  if (share.x == 0) counts[share.y] = count;
  table.fill(mean, m2);
  if (!share.minds) return;
  math::Moments<float> total{};
#pragma unroll 2
  for (int y = 0; y < tiling.octets.height; ++y) {
    const int cell = y * share.blockChannels() + threadIdx.x;
    total = math::merge(total, {counts[y], table.first[cell], table.second[cell]});
  }
  total.mean += origin;
  partials.set(share.blockRow, share.mindedChannel, total);
}

__global__ void __launch_bounds__(kBlockThreads) adoptRunningStatistics(const NormForwardParams params) {
  if (itemIndex() < params.channels) math::adoptRunningStatistics(params, itemIndex());
}

template <class Octets>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    normaliseRows(const NormForwardParams params, const RowTiling tiling) {
  struct Fetched {
    RawOctet x, residual;
  };
  const RowShare<Octets> share(tiling);
  const float mindedMean = mindedValue(share, params.mean, 0);
  const float mindedScale = mindedValue(share, params.invStd, 0) * mindedValue(share, params.weight, 1);
  const float mindedBias = mindedValue(share, params.bias, 0);
  const Octet mean = share.spread(mindedMean), scale = share.spread(mindedScale), bias = share.spread(mindedBias);
  const bool hasResidual = params.residual.data != nullptr;

  share.template forEachRow<Sweep::Down>(
      [&](int64_t row) {
        const int64_t index = share.indexOf(row);
        return Fetched{share.octets.fetch(params.x, index),
                       hasResidual ? share.octets.fetch(params.residual, index) : RawOctet{}};
      },
      [&](int64_t row, const Fetched& fetched) {
        const Octet x = share.octets.widen(params.x, fetched.x);
        Octet y =
            packOf<kOctet>([&](int lane) { return math::normalise(x[lane], mean[lane], scale[lane], bias[lane]); });
        if (hasResidual) addPack(y, share.octets.widen(params.residual, fetched.residual));
        if (params.mask != nullptr) {
          uint32_t positive = 0;
#pragma unroll
          for (int lane = 0; lane < kOctet; ++lane) positive |= y[lane] > 0 ? 1 << lane : 0;
          params.mask[share.maskIndexOf(row)] = positive;
        }
        activatePack(params.activation, y);
        share.octets.store(params.y, share.indexOf(row), y);
      });
}

template <class Finish>
void measure(Context& context, Array x, const RowTiling& tiling, Finish finish) {
  context.host().noteKernel("norm.moments");
  const Scratch storage(context.host(), PartialMoments::bytesFor(tiling.parts, tiling.channels));
  const PartialMoments partials{storage.as<float>(), tiling.parts, tiling.channels};
  withOctets(tiling.channels, {x}, [&](auto octets) {
    context.launch(measureRows<typename decltype(octets)::type>, tiling.grid(), x, tiling, partials);
  });
  finish(partials);
}

}  // namespace

void normMoments(Context& context, const NormMomentsParams& params) {
  measure(context, params.x, RowTiling(context.traits(), params.rows, params.channels),
          [&](const PartialMoments& partials) { mergeMoments(context, partials, params.moments); });
}

void normForward(Context& context, const NormForwardParams& params) {
  using Statistics = NormForwardParams::Statistics;
  const RowTiling tiling(context.traits(), params.rows, params.channels);
  const auto finish = [&](const PartialMoments& partials) { finishStatistics(context, partials, params); };
  if (params.statistics == Statistics::Batch) {
    measure(context, params.x, tiling, finish);
  } else if (params.statistics == Statistics::Given) {
    finish({const_cast<float*>(params.moments), params.parts, params.channels});
  } else {
    context.launch(adoptRunningStatistics, threadsFor(params.channels), params);
  }
  context.host().noteKernel("norm.forward");
  withOctets(params.channels, {params.x, params.residual}, [&](auto octets) {
    context.launch(normaliseRows<typename decltype(octets)::type>, tiling.grid(), params, tiling);
  });
}

}  // namespace halfcore::cuda
