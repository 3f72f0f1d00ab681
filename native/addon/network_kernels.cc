// Decodes the calls of src/native/network-kernels.ts.

#include "addon/exports.h"

namespace halfcore {
namespace {

Activation activation(Call& call) { return {call.choice(Activation::Kind::Silu), call.real()}; }
bool widensFrom(DType result, DType operand) { return result == operand || result == DType::Float32; }
bool fitsInt32(double value) { return value <= INT32_MAX; }

Matrix matrix(Call& call, const Extents& extents, DType& dtype) {
  const Strided view = call.strided(kRead, extents);
  const Matrix result{view.data, view.strides[0], view.strides[1], view.strides[2]};
  Call::require(isFloat(view.dtype) && result.batchStride >= 0 && std::min(result.rowStride, result.columnStride) == 1,
                "a matrix must be floats with a unit stride");
  dtype = view.dtype;
  return result;
}

void matmul(Call& call) {
  MatmulParams params{};
  params.batch = call.smallSize();
  params.m = call.smallSize();
  params.n = call.smallSize();
  params.k = call.smallSize();
  DType dtypeOfB{};
  params.a = matrix(call, {3, {params.batch, params.m, params.k}}, params.dtype);
  params.b = matrix(call, {3, {params.batch, params.k, params.n}}, dtypeOfB);
  params.cacheOfB = call.derivedCache();
  params.bias = call.optionalFloats(kRead, {params.n});
  params.out = call.alignedFloats(kWrite, {params.batch, params.m, params.n});
  Call::require(params.dtype == dtypeOfB && widensFrom(params.out.dtype, params.dtype), "the dtypes do not match");
  call.backend().matmul(params);
}

ConvAxis convAxis(Call& call) {
  const ConvAxis axis{call.smallSize(), call.smallSize(),  call.smallSize(),
                      call.smallSize(), call.smallSize(0), call.smallSize()};
  Call::require(
      fitsInt32(1.0 * axis.output * axis.stride + 1.0 * axis.kernel * axis.dilation + axis.padBefore + axis.input),
      "the window reaches past 2^31 pixels");
  return axis;
}

void conv(Call& call) {
  using Pass = ConvParams::Pass;
  ConvParams params{};
  const Pass pass = params.pass = call.choice(Pass::Weight);
  const int batch = params.batch = call.smallSize();
  const int in = params.inChannels = call.smallSize();
  const int out = params.outChannels = call.smallSize();
  params.groups = call.smallSize();
  const ConvAxis height = params.height = convAxis(call);
  const ConvAxis width = params.width = convAxis(call);
  params.activation = activation(call);
  Call::require(in % params.groups == 0 && out % params.groups == 0, "the groups do not divide the channels");
  Call::require(fitsInt32(1.0 * batch * height.input * width.input) &&
                    fitsInt32(1.0 * batch * height.output * width.output) &&
                    fitsInt32(1.0 * height.kernel * width.kernel * std::max(in, out)),
                "a batch must have under 2^31 pixels, and a filter under 2^31 weights");

  const auto access = [&](Pass writer) { return pass == writer ? kWrite : kRead; };
  params.x = call.alignedFloats(access(Pass::Data), {batch, height.input, width.input, in});
  params.y = call.alignedFloats(access(Pass::Forward), {batch, height.output, width.output, out});
  params.w = call.alignedFloats(access(Pass::Weight), {out, height.kernel, width.kernel, in / params.groups});
  params.cacheOfW = call.derivedCache();
  params.bias = call.optionalFloats(kRead, {pass == Pass::Data ? in : out});
  params.moments = call.optionalFloats(kWrite, {3, out});
  const DType x = params.x.dtype;
  const DType y = params.y.dtype;
  const DType w = params.w.dtype;
  Call::require(pass == Pass::Forward ? x == w && widensFrom(y, w)
                : pass == Pass::Data  ? y == w && widensFrom(x, w)
                                      : x == y && w == DType::Float32,
                "the dtypes do not match");
  call.backend().conv(params);
}

void normMoments(Call& call) {
  NormMomentsParams params{};
  params.rows = call.size();
  params.channels = call.smallSize();
  params.x = call.alignedFloats(kRead, {params.rows, params.channels});
  params.moments = call.floats(kWrite, {3, params.channels});
  call.backend().normMoments(params);
}

uint8_t* optionalMask(Call& call, Call::Access access, int64_t rows, int64_t channels) {
  return call.skipAbsent() ? nullptr : call.typed<uint8_t>(access, DType::UInt8, {rows, (channels + 7) / 8});
}

Array optionalAlignedFloats(Call& call, Call::Access access, int64_t rows, int64_t channels) {
  return call.skipAbsent() ? Array{} : call.alignedFloats(access, {rows, channels});
}

void normForward(Call& call) {
  using Statistics = NormForwardParams::Statistics;
  NormForwardParams params{};
  params.statistics = call.choice(Statistics::Given);
  const int64_t rows = params.rows = call.size();
  const int64_t channels = params.channels = call.smallSize();
  params.parts = call.integer(0);
  params.momentum = call.real();
  params.eps = call.real();
  params.activation = activation(call);
  const auto runningAccess = params.statistics == Statistics::Running ? kRead : kWrite;
  params.x = call.alignedFloats(kRead, {rows, channels});
  params.residual = optionalAlignedFloats(call, kRead, rows, channels);
  params.weight = call.optionalFloats(kRead, {channels});
  params.bias = call.optionalFloats(kRead, {channels});
  params.runningMean = call.optionalFloats(runningAccess, {channels});
  params.runningVar = call.optionalFloats(runningAccess, {channels});
  params.moments = call.optionalFloats(kRead, {params.parts, 3, channels});
  params.y = call.alignedFloats(kWrite, {rows, channels});
  params.mean = call.floats(kWrite, {channels});
  params.invStd = call.floats(kWrite, {channels});
  params.mask = optionalMask(call, kWrite, rows, channels);
  const bool hasRunning = params.runningMean != nullptr;
  Call::require(params.x.dtype == params.y.dtype, "the dtypes do not match");
  Call::require(hasRunning == (params.runningVar != nullptr) &&
                    (hasRunning || params.statistics != Statistics::Running) &&
                    (params.moments != nullptr || params.statistics != Statistics::Given),
                "the statistics are missing");
  call.backend().normForward(params);
}

void normBackward(Call& call) {
  NormBackwardParams params{};
  const int64_t rows = params.rows = call.size();
  const int64_t channels = params.channels = call.smallSize();
  params.training = call.flag();
  params.computeSums = call.flag();
  params.activation = activation(call);
  params.x = call.alignedFloats(kRead, {rows, channels});
  params.gradient = call.alignedFloats(kRead, {rows, channels});
  params.residual = optionalAlignedFloats(call, kRead, rows, channels);
  params.mask = optionalMask(call, kRead, rows, channels);
  params.weight = call.optionalFloats(kRead, {channels});
  params.bias = call.optionalFloats(kRead, {channels});
  params.mean = call.floats(kRead, {channels});
  params.invStd = call.floats(kRead, {channels});
  params.gradWeight = call.floats(kWrite, {channels});
  params.gradBias = call.floats(kWrite, {channels});
  params.gradX = optionalAlignedFloats(call, kWrite, rows, channels);
  params.gradResidual = optionalAlignedFloats(call, kWrite, rows, channels);
  Call::require(params.x.dtype == params.gradient.dtype, "the dtypes do not match");
  call.backend().normBackward(params);
}

ResampleAxis resampleAxis(Call& call) {
  const ResampleAxis axis{call.smallSize(),  call.smallSize(),  call.smallSize(), call.smallSize(),
                          call.smallSize(0), call.smallSize(0), call.real(),      call.flag()};
  Call::require(axis.scale >= 0 && fitsInt32(axis.scale), "the scale is out of range");
  Call::require(fitsInt32(1.0 * axis.output * axis.stride + axis.kernel + axis.padBefore + axis.padAfter + axis.input),
                "the window reaches past 2^31 pixels");
  return axis;
}

void resample(Call& call) {
  ResampleParams params{};
  params.kind = call.choice(ResampleParams::Kind::Bilinear);
  const bool backward = params.backward = call.flag();
  const int64_t batch = params.batch = call.smallSize();
  const int64_t channels = params.channels = call.smallSize();
  const ResampleAxis height = params.height = resampleAxis(call);
  const ResampleAxis width = params.width = resampleAxis(call);
  params.x = call.alignedFloats(backward ? kWrite : kRead, {batch, height.input, width.input, channels});
  params.y = call.alignedFloats(backward ? kRead : kWrite, {batch, height.output, width.output, channels});
  if (!call.skipAbsent()) {
    params.winners = call.array(backward ? kRead : kWrite, {batch, height.output, width.output, channels});
    const int64_t taps = int64_t{height.kernel} * width.kernel;
    Call::require(params.winners.dtype == (taps > 256 ? DType::Int32 : DType::UInt8) && taps <= 1 << 24,
                  "a window may have up to 2^24 pixels");
  }
  Call::require(backward ? widensFrom(params.x.dtype, params.y.dtype) : params.x.dtype == params.y.dtype,
                "the dtypes do not match");
  Call::require(params.winners.data != nullptr || !backward || params.kind != ResampleParams::Kind::Max,
                "the winners are missing");
  call.backend().resample(params);
}

void nms(Call& call) {
  NmsParams params{};
  const int64_t batch = params.batch = call.smallSize();
  const int64_t count = params.count = call.smallSize();
  params.maxOutput = call.smallSize();
  params.iouThreshold = call.real();
  params.hasScoreThreshold = call.flag();
  params.scoreThreshold = call.real();
  params.boxes = call.alignedFloats(kRead, {batch, count, 4});
  params.scores = call.floatArray(kRead, {batch, count});
  if (!call.skipAbsent()) {
    params.classes = call.array(kRead, {batch, count});
    Call::require(params.classes.dtype == DType::Int32 || params.classes.dtype == DType::Int64,
                  "bad dtype for classes");
  }
  params.indices = call.integers(kWrite, {batch, params.maxOutput});
  params.counts = call.integers(kWrite, {batch});
  Call::require(batch * count <= INT32_MAX, "a batch must have under 2^31 boxes");
  call.backend().nms(params);
}

void boxIou(Call& call) {
  BoxIouParams params{};
  params.batch = call.smallSize();
  params.n = call.smallSize();
  params.m = call.smallSize();
  params.a = call.alignedFloats(kRead, {params.batch, params.n, 4});
  params.b = call.alignedFloats(kRead, {params.batch, params.m, 4});
  params.out = call.floats(kWrite, {params.batch, params.n, params.m});
  call.backend().boxIou(params);
}

}  // namespace

void exportNetworkKernels(Napi::Object& exports, Context& context) {
  exportFunction<matmul>(exports, context, "matmul");
  exportFunction<conv>(exports, context, "conv");
  exportFunction<normMoments>(exports, context, "normMoments");
  exportFunction<normForward>(exports, context, "normForward");
  exportFunction<normBackward>(exports, context, "normBackward");
  exportFunction<resample>(exports, context, "resample");
  exportFunction<nms>(exports, context, "nms");
  exportFunction<boxIou>(exports, context, "boxIou");
}

}  // namespace halfcore
