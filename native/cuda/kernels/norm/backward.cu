// Compiled with --fmad=false, so that every form of the kernels rounds alike, and the slopes have the maps' bits.
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/norm/activations.cuh"
#include "cuda/kernels/norm/part_tree.cuh"
#include "math/moments.h"

namespace halfcore::cuda {
namespace {

HC_INLINE bool recomputesSlope(const NormBackwardParams& params) {
  return params.activation.kind != Activation::Kind::None && params.mask == nullptr;
}

// What both passes start from: x, and the gradient behind the activation.
template <class Vectors, bool kRecompute>
class RowGradients {
 public:
  static constexpr int kRowsInFlight = kRecompute ? (Vectors::kRowsInFlight + 1) / 2 : Vectors::kRowsInFlight;
  struct Fetched {
    RawVec8 x, gradient, residual;
    uint32_t mask;
  };

  Vec8 mean, scale;

  HC_DEVICE RowGradients(const NormBackwardParams& params, const RowShare<Vectors>& share, bool needsX)
      : params_(params), share_(share), needsX_(needsX || kRecompute) {
    const float ownedMean = ownedValue(share, params.mean, 0);
    const float ownedScale = ownedValue(share, params.invStd, 0) * ownedValue(share, params.weight, 1);
    if constexpr (kRecompute) bias_ = share.spread(ownedValue(share, params.bias, 0));
    mean = share.spread(ownedMean);
    scale = share.spread(ownedScale);
  }

  // Calls use(row, x, gradient).
  template <Sweep kSweep, class Use>
  HC_DEVICE void forEachRow(Use use) const {
    share_.template forEachRow<kSweep, kRowsInFlight>([&](int64_t row) { return fetch(row); },
                                                      [&](int64_t row, const Fetched& fetched) {
                                                        const Vec8 x = share_.vectors.widen(params_.x, fetched.x);
                                                        use(row, x, behindActivation(x, fetched));
                                                      });
  }

 private:
  HC_DEVICE Fetched fetch(int64_t row) const {
    const int64_t index = share_.indexOf(row);
    Fetched fetched{};
    fetched.gradient = share_.vectors.fetch(params_.gradient, index);
    if (needsX_) fetched.x = share_.vectors.fetch(params_.x, index);
    if (kRecompute && params_.residual.data != nullptr)
      fetched.residual = share_.vectors.fetch(params_.residual, index);
    if (!kRecompute && params_.mask != nullptr) fetched.mask = params_.mask[share_.maskIndexOf(row)];
    return fetched;
  }

  HC_DEVICE Vec8 behindActivation(const Vec8& x, const Fetched& fetched) const {
    Vec8 gradient = share_.vectors.widen(params_.gradient, fetched.gradient);
    if constexpr (kRecompute) {
      Vec8 input = packOf<kVectorWidth>(
          [&](int lane) { return math::normalise(x[lane], mean[lane], scale[lane], bias_[lane]); });
      if (params_.residual.data != nullptr) addPack(input, share_.vectors.widen(params_.residual, fetched.residual));
      const bool isSeparate = params_.roundsSteps;
      if (isSeparate) input = roundPack(input, params_.x.dtype);
      if (params_.activation.suitsProducts()) {
        withActivation(params_.activation, [&](Activation known) {
          gradient = packOf<kVectorWidth>([&](int lane) {
            if (known.kind == Activation::Kind::Silu)
              return evaluate<math::Formula::siluGradient>(gradient[lane], input[lane], 0, {});
            return isSeparate ? math::separateGradient(known, gradient[lane], input[lane])
                              : math::activationGradient(known, gradient[lane], input[lane]);
          });
        });
      } else {
        gradient = gradientInNorm(params_.activation.kind, gradient, input);
      }
      if (isSeparate) gradient = roundPack(gradient, params_.x.dtype);
    } else {
      withActivation(params_.activation, [&](Activation known) {
        gradient = packOf<kVectorWidth>(
            [&](int lane) { return math::maskedGradient(known, gradient[lane], (fetched.mask >> lane & 1) != 0); });
      });
    }
    return gradient;
  }

  const NormBackwardParams& params_;
  const RowShare<Vectors>& share_;
  bool needsX_;
  Vec8 bias_;
};

HC_DEVICE float2 addParts(const float2* first, int64_t stride, int count) {
  float2 total{};
#pragma unroll 1
  for (int part = 0; part < count; part += kPartsInFlight) {
    float2 next[kPartsInFlight] = {};
#pragma unroll
    for (int ahead = 0; ahead < kPartsInFlight; ++ahead) {
      if (part + ahead < count) next[ahead] = first[(part + ahead) * stride];
    }
#pragma unroll
    for (const float2& each : next) total = {total.x + each.x, total.y + each.y};
  }
  return total;
}

// Writes gradBias and gradWeight, through [slots, channels] pairs of sum(g) and sum(g * (x - mean)).
template <class Vectors, bool kRecompute>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    sumRowGradients(const NormBackwardParams params, const RowTiling tiling, const PartTree tree, float2* partials) {
  const RowShare<Vectors> share(tiling);
  const RowGradients<Vectors, kRecompute> rows(params, share, true);
  Vec8 plain{}, weighted{};
  rows.template forEachRow<Sweep::Up>([&](int64_t, const Vec8& x, const Vec8& gradient) {
    addPack(plain, gradient);
#pragma unroll
    for (int lane = 0; lane < kVectorWidth; ++lane)
      weighted[lane] = fmaf(gradient[lane], x[lane] - rows.mean[lane], weighted[lane]);
  });

  float2 total = sumDownBlock(share, plain, weighted);
  float2* owned = partials + share.ownedChannel;
  const bool isWhole = tree.reduce(
      share.blockColumn(), share.blockRow, total,
      [&](int slot, float2 own) {
        if (share.ownsChannel) owned[slot * tiling.channels] = own;
      },
      [&](int first, int slots) {
        return addParts(owned + first * tiling.channels, tiling.channels, share.ownsChannel ? slots : 0);
      });
  if (!isWhole || !share.ownsChannel) return;
  params.gradBias[share.ownedChannel] = total.x;
  params.gradWeight[share.ownedChannel] = total.y * params.invStd[share.ownedChannel];
}

template <class Vectors, bool kRecompute>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    writeRowGradients(const NormBackwardParams params, const RowTiling tiling) {
  const RowShare<Vectors> share(tiling);
  const bool centres = params.training && params.gradX.data != nullptr;
  const auto count = static_cast<float>(params.rows);
  const float ownedOffset = centres ? ownedValue(share, params.gradBias, 0) / count : 0.0f;
  const float ownedTilt =
      centres ? ownedValue(share, params.gradWeight, 0) / count * ownedValue(share, params.invStd, 0) : 0.0f;
  const RowGradients<Vectors, kRecompute> rows(params, share, centres);
  const Vec8 offset = share.spread(ownedOffset), tilt = share.spread(ownedTilt);

  rows.template forEachRow<Sweep::Down>([&](int64_t row, const Vec8& x, Vec8 gradient) {
    if (params.gradResidual.data != nullptr) share.vectors.store(params.gradResidual, share.indexOf(row), gradient);
    if (params.gradX.data == nullptr) return;
    if (centres) {
#pragma unroll
      for (int lane = 0; lane < kVectorWidth; ++lane)
        gradient[lane] -= fmaf(x[lane] - rows.mean[lane], tilt[lane], offset[lane]);
    }
    share.vectors.store(params.gradX, share.indexOf(row),
                        packOf<kVectorWidth>([&](int lane) { return gradient[lane] * rows.scale[lane]; }));
  });
}

template <class Vectors, bool kRecompute>
void runPasses(CudaContext& context, const NormBackwardParams& params) {
  const RowTiling tiling(context.traits(), params.rows, params.channels);
  if (params.computeSums) {
    context.host().noteKernel("norm.sums");
    const PartTree tree(context, tiling);
    const Scratch partials(context.host(), tree.slots() * params.channels * sizeof(float2));
    const int64_t bytes = 2 * params.rows * params.channels * sizeOf(params.x.dtype) + partials.roundTripBytes();
    context.launch({"norm.sums", bytes}, sumRowGradients<Vectors, kRecompute>, tiling.grid(), params, tiling, tree,
                   partials.as<float2>());
  }
  if (params.gradX.data == nullptr && params.gradResidual.data == nullptr) return;
  context.host().noteKernel("norm.backward");
  context.launch(writeRowGradients<Vectors, kRecompute>, tiling.grid(), params, tiling);
}

}  // namespace

void normBackward(CudaContext& context, const NormBackwardParams& params) {
  withVectors(params.channels, {params.gradient, params.residual, params.gradX, params.gradResidual},
              [&](auto vectors) {
                using Vectors = typename decltype(vectors)::type;
                return recomputesSlope(params) ? runPasses<Vectors, true>(context, params)
                                               : runPasses<Vectors, false>(context, params);
              });
}

}  // namespace halfcore::cuda
