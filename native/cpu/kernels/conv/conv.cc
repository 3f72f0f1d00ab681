#include "cpu/kernels/conv/sweep.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/winograd/winograd.h"

namespace halfcore::HC_ISA {
namespace {

using Pass = ConvParams::Pass;

int64_t greatestCommonDivisor(int64_t a, int64_t b) { return b == 0 ? a : greatestCommonDivisor(b, a % b); }

int64_t phasesOf(const ConvAxis& axis) { return least(axis.stride, axis.input); }

SweepAxis forwardAxis(const ConvAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.padBefore, axis.dilation, 0, 1, axis.output, 0, 1};
}

// Input phase + i * stride meets tap t in output i + (phase + padBefore - t * dilation) / stride, where that divides.
// Going through such taps backwards makes the outputs rise.
SweepAxis phaseAxis(const ConvAxis& axis, int64_t phase) {
  const int64_t shared = greatestCommonDivisor(axis.stride, axis.dilation);
  const int64_t period = axis.stride / shared;
  const auto reach = [&](int64_t tap) { return phase + axis.padBefore - tap * axis.dilation; };
  int64_t last = axis.kernel - 1;
  while (last >= 0 && reach(last) % axis.stride != 0) --last;
  return {axis.output,
          divideUp(axis.input - phase, axis.stride),
          last < 0 ? 0 : last / period + 1,
          1,
          last < 0 ? 0 : -reach(last) / axis.stride,
          axis.dilation / shared,
          last,
          -period,
          axis.input,
          phase,
          axis.stride};
}

bool isPointwise(const ConvAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.input == axis.output;
}

// A 1 x 1 convolution is a matmul of the arrays as they lie.
void convolvePointwise(const CpuContext& context, const ConvParams& params) {
  const int64_t pixels = int64_t{params.batch} * params.height.input * params.width.input;
  const int64_t in = params.inChannels;
  const int64_t out = params.outChannels;
  const Matrix x{params.x.data, 0, in, 1};
  MatmulParams matmul;
  if (params.pass == Pass::Forward) {
    matmul = {.dtype = params.x.dtype,
              .batch = 1,
              .m = pixels,
              .n = out,
              .k = in,
              .a = x,
              .b = {params.w.data, 0, 1, in},
              .bias = params.bias,
              .out = params.y,
              .epilogue = params.epilogue,
              .cacheOfB = params.cacheOfW};
  } else if (params.pass == Pass::Data) {
    matmul = {.dtype = params.y.dtype,
              .batch = 1,
              .m = pixels,
              .n = in,
              .k = out,
              .a = {params.y.data, 0, out, 1},
              .b = {params.w.data, 0, in, 1},
              .bias = params.bias,
              .out = params.x,
              .epilogue = params.epilogue,
              .cacheOfB = params.cacheOfW};
  } else {
    matmul = {.dtype = params.x.dtype,
              .batch = 1,
              .m = out,
              .n = in,
              .k = pixels,
              .a = {params.y.data, 0, 1, out},
              .b = x,
              .bias = nullptr,
              .out = params.w,
              .epilogue = {},
              .cacheOfB = nullptr};
  }
  gemm(context, {matmul, {}, params.activation, params.moments});
}

}  // namespace

Sweeps::Sweeps(const ConvParams& conv)
    : params(conv),
      isData(conv.pass == Pass::Data),
      source(isData ? conv.y : conv.x),
      target(isData ? conv.x : conv.y),
      sourceChannels(isData ? conv.outChannels : conv.inChannels),
      targetChannels(isData ? conv.inChannels : conv.outChannels),
      epilogue(conv.epilogue, target, targetChannels) {}

int64_t Sweeps::count() const { return isData ? phasesOf(params.height) * phasesOf(params.width) : 1; }

Sweep Sweeps::operator[](int64_t number) const {
  if (!isData) return {forwardAxis(params.height), forwardAxis(params.width)};
  const int64_t across = phasesOf(params.width);
  return {phaseAxis(params.height, number / across), phaseAxis(params.width, number % across)};
}

void conv(const CpuContext& context, const ConvParams& params) {
  constexpr const char* kNames[][4] = {
      {"conv.forward.packed", "conv.forward.depthwise", "conv.forward.packed.winograd", "conv.forward.narrow"},
      {"conv.data.packed", "conv.data.depthwise", "conv.data.packed.winograd", "conv.data.narrow"},
      {"conv.weight.packed", "conv.weight.depthwise", "conv.weight.packed.winograd", "conv.weight.narrow"}};
  const auto& [packed, depthwise, winograd, narrow] = kNames[static_cast<int>(params.pass)];
  const Sweeps sweeps(params);
  if (hasNarrowGroups(params)) {
    context.host.noteKernel(narrow);
    return (params.pass == Pass::Weight ? weightGradientNarrowGroups : convolveNarrowGroups)(context, sweeps);
  }
  if (suitsWinograd(context, sweeps)) {
    context.host.noteKernel(winograd);
    if ((params.pass == Pass::Weight ? weightGradientWinograd : convolveWinograd)(context, sweeps)) return;
    // The result is not finite. Only the plain sums tell which elements are infinite and which are NaN.
  }
  const bool isDepthwise =
      params.groups > 1 && params.groups == params.inChannels && params.groups == params.outChannels;
  context.host.noteKernel(isDepthwise ? depthwise : packed);
  if (isDepthwise) {
    (params.pass == Pass::Weight ? weightGradientDepthwise : convolveDepthwise)(context, sweeps);
  } else if (params.groups == 1 && isPointwise(params.height) && isPointwise(params.width)) {
    convolvePointwise(context, params);
  } else if (params.pass == Pass::Weight) {
    weightGradientPacked(context, params);
  } else {
    convolvePacked(context, sweeps);
  }
}

}  // namespace halfcore::HC_ISA
