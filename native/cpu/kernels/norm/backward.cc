#include "cpu/kernels/norm/channels.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kStretchRows = 128;

Form formOf(const NormBackwardParams& params) {
  const auto isUsual = [&](Array result) { return result.data != nullptr && result.dtype == params.x.dtype; };
  const bool isRelu = params.activation.kind == Activation::Kind::Relu;
  if (!params.training || !isUsual(params.gradX) || params.residual.data != nullptr) return Form::Any;
  if (params.mask != nullptr) return isRelu && isUsual(params.gradResidual) ? Form::ReluOfSum : Form::Any;
  if (params.gradResidual.data != nullptr) return Form::Any;
  return formOfActivation(params.activation);
}

// One row of a block. It holds copies, so that the compiler knows that no store changes them.
template <DType kDType, Form kForm>
struct Row {
  const void *xs, *gradients;
  Array residual;
  const uint8_t* mask;
  Activation activation;
  bool roundsSteps;
  int64_t start, channels;

  HC_INLINE Row(const NormBackwardParams& params, const NormBlocks::Block& block, int64_t row)
      : xs(params.x.data),
        gradients(params.gradient.data),
        residual(params.residual),
        mask(params.mask != nullptr ? params.mask + row * ((params.channels + 7) >> 3) + (block.firstChannel >> 3)
                                    : nullptr),
        activation(activationOf<kForm>(params.activation)),
        roundsSteps(params.roundsSteps),
        start(row * params.channels + block.firstChannel),
        channels(block.channels) {}

  template <class Lanes>
  HC_INLINE Vec x(int64_t c, Lanes lanes) const {
    return load(xs, kDType, start + c, lanes);
  }

  HC_INLINE void prefetchAt(int64_t offset) const {
    __builtin_prefetch(static_cast<const char*>(xs) + (start + offset) * sizeOf(kDType));
    __builtin_prefetch(static_cast<const char*>(gradients) + (start + offset) * sizeOf(kDType));
  }

  // The gradient of the activation's input.
  template <class Lanes>
  HC_INLINE Vec g(const Normaliser& normaliser, int64_t c, Lanes lanes) const {
    const Vec gradient = load(gradients, kDType, start + c, lanes);
    if (kForm == Form::ReluOfSum) return keepMasked(gradient, mask, c, channels - c, lanes);
    if (isPresent<kForm>(mask))
      return math::maskedGradient(activation, gradient, loadMask(mask, c, channels - c, lanes));
    if (activation.kind == Activation::Kind::None) return gradient;
    Vec input = normaliser.apply(x(c, lanes), c);
    if (roundsSteps) {
      const Vec product = math::separateGradient(activation, gradient, roundTo(kDType, input));
      return activation.kind == Activation::Kind::Relu ? product : roundTo(kDType, product);
    }
    if (kForm == Form::Any && residual.data != nullptr) input = input + load(residual, start + c, lanes);
    return math::activationGradient(activation, gradient, input);
  }
};

// Writes the block's sum of g, and `params.channels` further on its sum of g * (x - mean).
template <DType kDType, Form kForm>
void sumBlock(const NormBackwardParams params, const NormBlocks::Block block, float* totals) {
  const Normaliser normaliser(params, block);
  // The hardware's prefetcher loses track of two rows that are read side by side.
  const int64_t ahead = roundUp(1024, 2 * params.channels);
  PerChannel plain, weighted;
  for (int64_t first = 0; first < block.rows; first += kStretchRows) {
    for (int64_t c = 0; c < block.channels; c += kLanes) {
      plain.set(c, 0.0f);
      weighted.set(c, 0.0f);
    }
    // Several rows at a time, so that the sums go to memory less often.
    const auto addRows = [&](const auto&... rows) HC_LAMBDA {
      forEachVector(block.channels, [&](int64_t c, auto lanes) HC_LAMBDA {
        Vec sum = plain[c];
        Vec weightedSum = weighted[c];
        const auto add = [&](const Row<kDType, kForm>& row) HC_LAMBDA {
          row.prefetchAt(c + ahead);
          const Vec g = row.g(normaliser, c, lanes);
          sum = sum + g;
          weightedSum = fma(g, row.x(c, lanes) - normaliser.mean[c], weightedSum);
        };
        (add(rows), ...);
        plain.set(c, sum);
        weighted.set(c, weightedSum);
      });
    };
    const auto rowAt = [&](int64_t number)
                           HC_LAMBDA { return Row<kDType, kForm>(params, block, block.firstRow + number); };
    const int64_t end = least(first + kStretchRows, block.rows);
    int64_t number = first;
    for (; number + 2 <= end; number += 2) addRows(rowAt(number), rowAt(number + 1));
    if (number < end) addRows(rowAt(number));
    for (int64_t c = 0; c < block.channels; c += kLanes) {
      const Part part = partOf(block.channels - c);
      float* second = totals + params.channels;
      store(totals + c, first == 0 ? plain[c] : plain[c] + load(totals + c, part), part);
      store(second + c, first == 0 ? weighted[c] : weighted[c] + load(second + c, part), part);
    }
  }
}

template <DType kDType, Form kForm>
void differentiateBlock(const NormBackwardParams params, const NormBlocks::Block block) {
  const Normaliser normaliser(params, block);
  const bool centers = kForm != Form::Any || (params.training && params.gradX.data != nullptr);
  const int64_t tensors = params.gradResidual.data != nullptr ? 4 : 3;
  const ResultWriter gradX(typed<kDType, kForm>(params.gradX), params.rows, params.channels, tensors);
  const ResultWriter gradResidual(typed<kDType, kForm>(params.gradResidual), params.rows, params.channels, tensors);
  PerChannel offset, tilt;
  for (int64_t c = 0; centers && c < block.channels; c += kLanes) {
    const Part part = partOf(block.channels - c);
    const int64_t channel = block.firstChannel + c;
    const auto rows = static_cast<float>(params.rows);
    offset.set(c, load(params.gradBias + channel, part) / rows);
    tilt.set(c, load(params.gradWeight + channel, part) / rows * load(params.invStd + channel, part));
  }
  for (int64_t number = 0; number < block.rows; ++number) {
    const Row<kDType, kForm> row(params, block, block.firstRow + number);
    // Two streams that take turns are slower than none, so then each has the row to itself.
    const bool isApart = isPresent<kForm>(params.gradResidual.data) && gradResidual.streams();
    if (isApart) {
      forEachVector(block.channels, [&](int64_t c, auto lanes) HC_LAMBDA {
        gradResidual.write(row.start + c, row.g(normaliser, c, lanes), lanes);
      });
    }
    forEachVector(block.channels, [&](int64_t c, auto lanes) HC_LAMBDA {
      Vec g = row.g(normaliser, c, lanes);
      if (isPresent<kForm>(params.gradResidual.data) && !isApart) gradResidual.write(row.start + c, g, lanes);
      if (centers) g = g - fma(row.x(c, lanes) - normaliser.mean[c], tilt[c], offset[c]);
      if (kForm != Form::Any || params.gradX.data != nullptr)
        gradX.write(row.start + c, g * normaliser.scale[c], lanes);
    });
  }
}

void computeSums(const CpuContext& context, const NormBackwardParams& params, const NormBlocks& blocks) {
  const int64_t channels = params.channels;
  const Scratch memory(context.host, blocks.bands * 2 * channels * sizeof(float));
  auto* parts = memory.as<float>();
  blocks.forEachBackwards(context, [&](const NormBlocks::Block& block) {
    float* totals = parts + block.band * 2 * channels + block.firstChannel;
    withForm(formOf(params), params.x.dtype,
             [&]<DType kDType, Form kForm>() { sumBlock<kDType, kForm>(params, block, totals); });
  });
  for (int64_t c = 0; c < channels; c += kLanes) {
    const Part part = partOf(channels - c);
    Vec plain = 0.0f;
    Vec weighted = 0.0f;
    for (int64_t band = 0; band < blocks.bands; ++band) {
      plain = plain + load(parts + 2 * band * channels + c, part);
      weighted = weighted + load(parts + (2 * band + 1) * channels + c, part);
    }
    store(params.gradBias + c, plain, part);
    store(params.gradWeight + c, weighted * load(params.invStd + c, part), part);
  }
}

}  // namespace

void normBackward(const CpuContext& context, const NormBackwardParams& params) {
  context.host.noteKernel("norm.backward");
  const NormBlocks blocks(context, params.rows, params.channels);
  if (params.computeSums) computeSums(context, params, blocks);
  if (params.gradX.data == nullptr && params.gradResidual.data == nullptr) return;
  blocks.forEach(context, [&](const NormBlocks::Block& block) {
    withForm(formOf(params), params.x.dtype,
             [&]<DType kDType, Form kForm>() { differentiateBlock<kDType, kForm>(params, block); });
  });
}

}  // namespace halfcore::HC_ISA
