#include "cuda/kernels/kernels.h"
#include "cuda/kernels/norm/rows.cuh"
#include "math/moments.h"

namespace halfcore::cuda {
namespace {

HC_INLINE bool recomputesSlope(const NormBackwardParams& params) {
  return params.activation.kind != Activation::Kind::None && params.mask == nullptr;
}

// What both passes start from: x, and the gradient behind the activation.
template <class Octets, bool kRecompute>
class RowGradients {
 public:
  static constexpr int kRowsInFlight = kRecompute ? (Octets::kRowsInFlight + 1) / 2 : Octets::kRowsInFlight;
  struct Fetched {
    RawOctet x, gradient, residual;
    uint32_t mask;
  };

  Octet mean, scale;

  HC_DEVICE RowGradients(const NormBackwardParams& params, const RowShare<Octets>& share, bool needsX)
      : params_(params), share_(share), needsX_(needsX || kRecompute) {
    const float mindedMean = mindedValue(share, params.mean, 0);
    const float mindedScale = mindedValue(share, params.invStd, 0) * mindedValue(share, params.weight, 1);
    if constexpr (kRecompute) bias_ = share.spread(mindedValue(share, params.bias, 0));
    mean = share.spread(mindedMean);
    scale = share.spread(mindedScale);
  }

  // Calls use(row, x, gradient).
  template <Sweep kSweep, class Use>
  HC_DEVICE void forEachRow(Use use) const {
    share_.template forEachRow<kSweep, kRowsInFlight>([&](int64_t row) { return fetch(row); },
                                                      [&](int64_t row, const Fetched& fetched) {
                                                        const Octet x = share_.octets.widen(params_.x, fetched.x);
                                                        use(row, x, behindActivation(x, fetched));
                                                      });
  }

 private:
  HC_DEVICE Fetched fetch(int64_t row) const {
    const int64_t index = share_.indexOf(row);
    Fetched fetched{};
    fetched.gradient = share_.octets.fetch(params_.gradient, index);
    if (needsX_) fetched.x = share_.octets.fetch(params_.x, index);
    if (kRecompute && params_.residual.data != nullptr) fetched.residual = share_.octets.fetch(params_.residual, index);
    if (!kRecompute && params_.mask != nullptr) fetched.mask = params_.mask[share_.maskIndexOf(row)];
    return fetched;
  }

  HC_DEVICE Octet behindActivation(const Octet& x, const Fetched& fetched) const {
    Octet gradient = share_.octets.widen(params_.gradient, fetched.gradient);
    if constexpr (kRecompute) {
      Octet input =
          packOf<kOctet>([&](int lane) { return math::normalise(x[lane], mean[lane], scale[lane], bias_[lane]); });
      if (params_.residual.data != nullptr) addPack(input, share_.octets.widen(params_.residual, fetched.residual));
      withActivation(params_.activation, [&](Activation known) {
        gradient =
            packOf<kOctet>([&](int lane) { return math::activationGradient(known, gradient[lane], input[lane]); });
      });
    } else {
      withActivation(params_.activation, [&](Activation known) {
        gradient = packOf<kOctet>(
            [&](int lane) { return math::maskedGradient(known, gradient[lane], (fetched.mask >> lane & 1) != 0); });
      });
    }
    return gradient;
  }

  const NormBackwardParams& params_;
  const RowShare<Octets>& share_;
  bool needsX_;
  Octet bias_;
};

// Writes [parts, channels] pairs of sum(g) and sum(g * (x - mean)).
template <class Octets, bool kRecompute>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    sumRowGradients(const NormBackwardParams params, const RowTiling tiling, float2* partials) {
  __shared__ OctetTable table;
  const RowShare<Octets> share(tiling);
  const RowGradients<Octets, kRecompute> rows(params, share, true);
  Octet plain{}, weighted{};
  rows.template forEachRow<Sweep::Up>([&](int64_t, const Octet& x, const Octet& gradient) {
    addPack(plain, gradient);
#pragma unroll
    for (int lane = 0; lane < kOctet; ++lane) weighted[lane] += gradient[lane] * (x[lane] - rows.mean[lane]);
  });

  table.fill(plain, weighted);
  if (!share.minds) return;
  float2 total{};
  for (int y = 0; y < tiling.octets.height; ++y) {
    total.x += table.first[y * share.blockChannels() + threadIdx.x];
    total.y += table.second[y * share.blockChannels() + threadIdx.x];
  }
  partials[share.blockRow * tiling.channels + share.mindedChannel] = total;
}

__global__ void __launch_bounds__(kBlockThreads)
    finishGradientSums(const NormBackwardParams params, Divider channelBlocks, const float2* partials, int parts) {
  const PartShare share(channelBlocks);
  const auto add = [](float2 a, float2 b) { return float2{a.x + b.x, a.y + b.y}; };
  float2 total{};
  if (share.channel < params.channels) {
#pragma unroll 4
    for (int part = share.lane; part < parts; part += PartShare::kLanes)
      total = add(total, partials[part * params.channels + share.channel]);
  }
  total = share.merge(total, add);
  if (!share.leads(params.channels)) return;
  params.gradBias[share.channel] = total.x;
  params.gradWeight[share.channel] = total.y * params.invStd[share.channel];
}

template <class Octets, bool kRecompute>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    writeRowGradients(const NormBackwardParams params, const RowTiling tiling) {
  const RowShare<Octets> share(tiling);
  const bool centres = params.training && params.gradX.data != nullptr;
  const auto count = static_cast<float>(params.rows);
  const float mindedOffset = centres ? mindedValue(share, params.gradBias, 0) / count : 0.0f;
  const float mindedTilt =
      centres ? mindedValue(share, params.gradWeight, 0) / count * mindedValue(share, params.invStd, 0) : 0.0f;
  const RowGradients<Octets, kRecompute> rows(params, share, centres);
  const Octet offset = share.spread(mindedOffset), tilt = share.spread(mindedTilt);

  rows.template forEachRow<Sweep::Down>([&](int64_t row, const Octet& x, Octet gradient) {
    if (params.gradResidual.data != nullptr) share.octets.store(params.gradResidual, share.indexOf(row), gradient);
    if (params.gradX.data == nullptr) return;
    if (centres) {
#pragma unroll
      for (int lane = 0; lane < kOctet; ++lane)
        gradient[lane] -= offset[lane] + (x[lane] - rows.mean[lane]) * tilt[lane];
    }
    share.octets.store(params.gradX, share.indexOf(row),
                       packOf<kOctet>([&](int lane) { return gradient[lane] * rows.scale[lane]; }));
  });
}

template <class Octets, bool kRecompute>
void runPasses(Context& context, const NormBackwardParams& params) {
  const RowTiling tiling(context.traits(), params.rows, params.channels);
  if (params.computeSums) {
    context.host().noteKernel("norm.sums");
    const Scratch partials(context.host(), tiling.parts * params.channels * sizeof(float2));
    const Divider channelBlocks = PartShare::channelBlocks(params.channels);
    context.launch(sumRowGradients<Octets, kRecompute>, tiling.grid(), params, tiling, partials.as<float2>());
    context.launch(finishGradientSums, {channelBlocks.divisor()}, params, channelBlocks, partials.as<float2>(),
                   tiling.parts);
  }
  if (params.gradX.data == nullptr && params.gradResidual.data == nullptr) return;
  context.host().noteKernel("norm.backward");
  context.launch(writeRowGradients<Octets, kRecompute>, tiling.grid(), params, tiling);
}

}  // namespace

void normBackward(Context& context, const NormBackwardParams& params) {
  withOctets(params.channels, {params.gradient, params.residual, params.gradX, params.gradResidual}, [&](auto octets) {
    using Octets = typename decltype(octets)::type;
    return recomputesSlope(params) ? runPasses<Octets, true>(context, params)
                                   : runPasses<Octets, false>(context, params);
  });
}

}  // namespace halfcore::cuda
