#include "cpu/kernels/norm/channels.h"

namespace halfcore::HC_ISA {
namespace {

void findStatistics(const CpuContext& context, const NormForwardParams& params) {
  const int64_t channels = params.channels;
  if (params.statistics == NormForwardParams::Statistics::Running) {
    for (int64_t channel = 0; channel < channels; ++channel) math::adoptRunningStatistics(params, channel);
    return;
  }
  const Scratch memory(context.host, 3 * channels * sizeof(float));
  auto* moments = memory.as<float>();
  if (params.statistics == NormForwardParams::Statistics::Batch) {
    context.host.noteKernel("norm.moments");
    measureTensor(context, {params.rows, channels, params.x, moments});
  } else {
    mergeParts(params.moments, params.parts, channels, moments);
  }
  for (int64_t c = 0; c < channels; ++c) {
    math::finishChannel(params, c, {moments[c], moments[channels + c], moments[2 * channels + c]});
  }
}

Form formOf(const NormForwardParams& params) {
  const bool isRelu = params.activation.kind == Activation::Kind::Relu;
  if (params.residual.data != nullptr)
    return isRelu && params.residual.dtype == params.x.dtype ? Form::ReluOfSum : Form::Any;
  if (params.mask != nullptr) return Form::Any;
  return formOfActivation(params.activation);
}

// `params` is a copy, so that the compiler knows that no store changes it.
template <DType kDType, Form kForm>
void normaliseBlock(const NormForwardParams params, const NormBlocks::Block block) {
  const Normaliser normaliser(params, block);
  constexpr bool kIsRelu = kForm == Form::Relu || kForm == Form::ReluOfSum;
  const ResultWriter y({params.y.data, kDType}, params.rows, params.channels, params.residual.data != nullptr ? 3 : 2);
  const int64_t maskPitch = divideUp(params.channels, 8);
  for (int64_t row = block.firstRow; row < block.firstRow + block.rows; ++row) {
    const int64_t start = row * params.channels + block.firstChannel;
    uint8_t* mask = params.mask != nullptr ? params.mask + row * maskPitch + block.firstChannel / 8 : nullptr;
    forEachVector(block.channels, [&](int64_t c, auto lanes) HC_LAMBDA {
      Vec value = normaliser.apply(load(params.x.data, kDType, start + c, lanes), c);
      if (kForm != Form::Plain && params.roundsSteps) value = roundTo(kDType, value);
      if (isPresent<kForm>(params.residual.data)) {
        value = value + load(typed<kDType, kForm>(params.residual), start + c, lanes);
        if (params.roundsSteps) value = roundTo(kDType, value);
      }
      if (kForm >= Form::ReluOfSum && mask != nullptr) storeMask(mask, c, block.channels - c, value > 0.0f, lanes);
      y.write(start + c,
              kIsRelu ? max(0.0f, value) : math::activateAnyKind(activationOf<kForm>(params.activation), value), lanes);
    });
  }
}

}  // namespace

void normForward(const CpuContext& context, const NormForwardParams& params) {
  context.host.noteKernel("norm.forward");
  findStatistics(context, params);
  for (int64_t c = 0; params.scale != nullptr && c < params.channels; c += kLanes) {
    const Part part = partOf(params.channels - c);
    store(params.scale + c, scaleOf(params, c, part), part);
  }
  if (params.y.data == nullptr) return;
  NormBlocks(context, params.rows, params.channels).forEach(context, [&](const NormBlocks::Block& block) {
    withForm(formOf(params), params.x.dtype,
             [&]<DType kDType, Form kForm>() { normaliseBlock<kDType, kForm>(params, block); });
  });
}

}  // namespace halfcore::HC_ISA
