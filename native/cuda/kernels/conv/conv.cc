// Turns each pass of a convolution into matrix products, or into the filters of depthwise or narrow groups.
#include "cuda/kernels/conv/depthwise.h"
#include "cuda/kernels/conv/layouts.h"
#include "cuda/kernels/conv/narrow_groups.h"
#include "cuda/kernels/epilogue/separate.h"
#include "cuda/kernels/gemm/gemm.h"
#include "cuda/kernels/kernels.h"
#include "math/elementwise.h"

namespace halfcore::cuda {
namespace {

WindowAxis windowOf(const ConvAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, -axis.padBefore, axis.dilation};
}

bool isPointwise(const ConvAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.input == axis.output;
}

class Convolution {
 public:
  Convolution(CudaContext& context, const ConvParams& params)
      : context_(context),
        params_(params),
        dtype_(
            arithmeticType(params.pass == ConvParams::Pass::Data ? params.y.dtype : params.x.dtype, context.traits())),
        inputs_(params.inChannels / params.groups),
        outputs_(params.outChannels / params.groups),
        taps_(checkedInt(int64_t{params.height.kernel} * params.width.kernel, "taps")),
        inputPixels_(checkedInt(int64_t{params.batch} * params.height.input * params.width.input, "pixels")),
        outputPixels_(checkedInt(int64_t{params.batch} * params.height.output * params.width.output, "pixels")) {
    checkedInt(int64_t{std::max(params.inChannels, params.outChannels)} * sizeof(float), "bytes in a pixel");
    if (kernelsTakeEpilogue()) fusedEpilogue_ = params.epilogue;
  }

  // After the forward pass or the data gradient.
  void finishEpilogue() const {
    if (params_.epilogue.isEmpty() || !fusedEpilogue_.isEmpty()) return;
    if (isForward()) return applyEpilogue(context_, params_.epilogue, params_.y, outputPixels_, params_.outChannels);
    applyEpilogue(context_, params_.epilogue, params_.x, inputPixels_, params_.inChannels);
  }

  void forward() const {
    const Output out =
        imageOutput(params_.y, params_.height.output, params_.width.output, params_.outChannels, outputs_);
    if (isDepthwise()) {
      const TransposedWeights weights =
          depthwiseWeights({TapOrder::unchanged(params_.height), TapOrder::unchanged(params_.width)});
      return filterDepthwise(context_, "conv.forward", {params_.x, windowsOfX(params_.inChannels)}, weights.from(0),
                             params_.bias, params_.activation, out, params_.moments);
    }
    if (hasNarrowGroups()) {
      filterNarrowGroups(context_, "conv.forward", {params_.x, windowsOfX(params_.inChannels), inputs_}, params_.w.data,
                         taps_ * inputs_, params_.bias, params_.activation, out);
      if (params_.moments != nullptr)
        normMoments(context_, {outputPixels_, params_.outChannels, params_.y, params_.moments});
      return;
    }
    withWindowsOfX(true, [&](Gemm problem) {
      problem.m = outputPixels_;
      problem.n = outputs_;
      problem.k = lengthOf(problem.windows);
      problem.out = problem.hasWindows ? out : pixelsOutput(params_.y, outputPixels_, params_.outChannels, outputs_);
      problem.bias = {params_.bias, outputs_};
      problem.activation = params_.activation;
      withFilters(problem.windows, [&](const void* filters) {
        problem.b = {filters, int64_t{outputs_} * problem.k, problem.k, true};
        runGemm(context_, "conv.forward", problem, params_.moments);
      });
    });
  }

  void dataGradient() const {
    const TapOrders order{TapOrder::byPhase(params_.height), TapOrder::byPhase(params_.width)};
    if (isDepthwise()) {
      const TransposedWeights weights = depthwiseWeights(order);
      return forEachPhase(order, params_.outChannels, [&](const Windows& windows, int firstTap, const Output& out) {
        filterDepthwise(context_, "conv.data", {params_.y, windows}, weights.from(firstTap), params_.bias, {}, out);
      });
    }
    if (hasNarrowGroups()) {
      const TransposedWeights weights(context_, params_.w, params_.cacheOfW,
                                      {params_.groups, outputs_, inputs_, outputs_, order}, dtype_);
      return forEachPhase(order, params_.outChannels, [&](const Windows& windows, int firstTap, const Output& out) {
        filterNarrowGroups(context_, "conv.data", {params_.y, windows, outputs_}, weights.from(firstTap),
                           taps_ * outputs_, params_.bias, {}, out);
      });
    }

    const AlignedLines y(context_, groupsOf(params_.y, outputPixels_, outputs_));
    Gemm problem{
        .dtype = dtype_, .batch = params_.groups, .n = inputs_, .a = y.operand(true), .bias = {params_.bias, inputs_}};
    if (isPointwise()) {
      const AlignedLines w(context_,
                           {params_.w, params_.groups, outputs_, inputs_, int64_t{outputs_} * inputs_, inputs_},
                           OperandReuse::second(params_.cacheOfW));
      problem.m = inputPixels_;
      problem.k = outputs_;
      problem.b = w.operand(false);
      problem.out = pixelsOutput(params_.x, inputPixels_, params_.inChannels, inputs_);
      return runGemm(context_, "conv.data", problem);
    }

    const int channels = y.paddedLength();
    const int64_t pitch = int64_t{taps_} * channels;
    const TransposedWeights weights(context_, params_.w, params_.cacheOfW,
                                    {params_.groups, outputs_, inputs_, channels, order}, dtype_);
    forEachPhase(order, channels, [&](const Windows& windows, int firstTap, const Output& out) {
      problem.m = windows.pixels();
      problem.k = lengthOf(windows);
      problem.b = {weights.from(firstTap), inputs_ * pitch, pitch, true};
      problem.hasWindows = true;
      problem.windows = windows;
      problem.out = out;
      runGemm(context_, "conv.data", problem);
    });
  }

  // The product is the transposed gradient, windows by outputs, so that only `a` is ever gathered.
  void weightGradient() const {
    if (isDepthwise())
      return depthwiseWeightGradient(context_, {params_.x, windowsOfX(params_.inChannels)}, params_.y, params_.w);
    if (hasNarrowGroups())
      return narrowGroupsWeightGradient(context_, {params_.x, windowsOfX(params_.inChannels), inputs_}, params_.y,
                                        params_.w);
    const AlignedLines y(context_, groupsOf(params_.y, outputPixels_, outputs_), OperandReuse::second());
    withWindowsOfX(false, [&](Gemm problem) {
      const int length = problem.hasWindows ? lengthOf(problem.windows) : inputs_;
      const int64_t matrix = int64_t{outputs_} * length;
      const bool isPadded = problem.hasWindows && (foldedPixels() > 1 || problem.windows.channels != inputs_);
      const Scratch padded(context_.host(), isPadded ? params_.groups * matrix * sizeof(float) : 0);
      const Array target = isPadded ? Array{padded.as<float>(), DType::Float32} : params_.w;
      problem.m = length;
      problem.n = outputs_;
      problem.k = outputPixels_;
      problem.b = y.operand(false);
      problem.out = Output::matrix(target, length, matrix, 1, length);
      if (!problem.hasWindows && outputs_ > inputs_) {
        // Tiles are narrower than they are high.
        std::swap(problem.a, problem.b);
        std::swap(problem.m, problem.n);
        problem.out = Output::matrix(target, outputs_, matrix, length, 1);
      }
      runGemm(context_, "conv.weight", problem);
      if (!isPadded) return;
      const PaddedTaps shape{int64_t{params_.outChannels} * params_.height.kernel, params_.width.kernel, foldedPixels(),
                             inputs_, problem.windows.channels};
      unpadTaps(context_, padded.as<float>(), shape, static_cast<float*>(params_.w.data));
    });
  }

 private:
  bool isForward() const { return params_.pass == ConvParams::Pass::Forward; }
  bool isDepthwise() const { return params_.groups > 1 && inputs_ == 1 && outputs_ == 1; }
  bool isPointwise() const { return cuda::isPointwise(params_.height) && cuda::isPointwise(params_.width); }

  bool hasNarrowGroups() const {
    const auto suits = [](const ConvAxis& axis) {
      return axis.kernel <= NarrowGroups::kMostTaps && axis.stride <= NarrowGroups::kLargestStride &&
             axis.dilation == 1;
    };
    return params_.groups > 1 && inputs_ == outputs_ && (inputs_ == 4 || inputs_ == 8 || inputs_ == 16) &&
           params_.inChannels % 8 == 0 && isHalf(dtype_) && suits(params_.height) && suits(params_.width);
  }

  bool kernelsTakeEpilogue() const {
    const DType out = isForward() ? params_.y.dtype : params_.x.dtype;
    if (isDepthwise() || hasNarrowGroups())
      return suitsDepthwise(params_.epilogue, params_.inChannels, params_.w.dtype, out);
    return suitsGemm(params_.epilogue, isForward() ? outputs_ : inputs_, dtype_, out);
  }

  // See Folding. 1 means none.
  int foldedPixels() const {
    return params_.groups > 1 ? 1 : std::clamp(chunkLength(dtype_) / inputs_, 1, params_.width.kernel);
  }

  static int lengthOf(const Windows& windows) {
    return checkedInt(int64_t{windows.taps()} * windows.channels, "weights in a filter");
  }

  Output imageOutput(Array image, int height, int width, int channels, int groupChannels) const {
    const int64_t lineStride = int64_t{width} * channels;
    return {image,          groupChannels,   channels,      1, lineStride, height * lineStride, 0,
            Divider(width), Divider(height), fusedEpilogue_};
  }

  Output pixelsOutput(Array image, int pixels, int channels, int groupChannels) const {
    return Output::matrix(image, pixels, groupChannels, channels, 1).with(fusedEpilogue_);
  }

  StridedLines groupsOf(Array image, int pixels, int groupChannels) const {
    return {image, params_.groups, pixels, groupChannels, groupChannels, int64_t{groupChannels} * params_.groups};
  }

  Windows windowsOfX(int channels) const {
    return {params_.batch, windowOf(params_.height), windowOf(params_.width), channels, channels};
  }

  TransposedWeights depthwiseWeights(const TapOrders& order) const {
    return {context_,
            params_.w,
            params_.cacheOfW,
            {1, params_.outChannels, 1, params_.outChannels, order},
            params_.w.dtype};
  }

  // Calls `body` with a problem whose `a` is the windows of x.
  template <class Body>
  void withWindowsOfX(bool alongK, Body body) const {
    Gemm problem{.dtype = dtype_, .batch = params_.groups, .hasWindows = !isPointwise()};
    const int pixels = foldedPixels();
    if (pixels == 1) {
      const AlignedLines x(context_, groupsOf(params_.x, inputPixels_, inputs_));
      problem.a = x.operand(alongK);
      problem.windows = windowsOfX(x.paddedLength());
      return body(problem);
    }

    // Chunks start wherever some window's folded tap does, and the folded image includes its side padding.
    const ConvAxis& axis = params_.width;
    const int taps = ceilDiv(axis.kernel, pixels);
    const int tapSpacing = taps == 1 ? axis.stride : checkedInt(int64_t{pixels} * axis.dilation, "pixels in a window");
    const int step = std::gcd(axis.stride, tapSpacing);
    const int width = (axis.output - 1) * (axis.stride / step) + (taps - 1) * (tapSpacing / step) + 1;
    const int64_t lines = int64_t{params_.batch} * params_.height.input;
    checkedInt(lines * width, "pixels");
    const Folding folding{inputs_, pixels, axis.input, width, step, -axis.padBefore, axis.dilation};
    OperandCopy copy;
    problem.a = {folded(copy, {}, params_.x, lines, folding), 0, chunkLength(dtype_), alongK};
    problem.windows = windowsOfX(chunkLength(dtype_));
    problem.windows.width = {width, axis.output, taps, axis.stride / step, 0, tapSpacing / step};
    problem.windows.lastTapChannels = (axis.kernel - (taps - 1) * pixels) * inputs_;
    body(problem);
  }

  // Calls `body` with the weights as dense lines that match `windows`.
  template <class Body>
  void withFilters(const Windows& windows, Body body) const {
    const int pixels = foldedPixels();
    if (pixels == 1) {
      const AlignedLines w(context_, {params_.w, 1, int64_t{params_.outChannels} * taps_, inputs_, 0, inputs_},
                           OperandReuse::second(params_.cacheOfW));
      return body(w.operand(true).data);
    }
    const int64_t lines = int64_t{params_.outChannels} * params_.height.kernel;
    const Folding folding{inputs_, pixels, params_.width.kernel, windows.width.taps, pixels, 0, 1};
    OperandCopy copy;
    body(folded(copy, OperandReuse::second(params_.cacheOfW), params_.w, lines, folding));
  }

  const void* folded(OperandCopy& copy, OperandReuse reuse, Array source, int64_t lines, const Folding& folding) const {
    const auto [channels, pixels, inputWidth, width, step, start, spacing] = folding;
    return copy.obtain(context_, reuse, OperandCopy::Layout::Folded, source,
                       {lines, channels, pixels, inputWidth, width, step, start, spacing}, lines * width * kVectorBytes,
                       [&](void* target) { foldLines(context_, source, lines, folding, {target, dtype_}); });
  }

  // Calls visit(windows of y, first re-laid tap, pixels of x) for each phase that some tap reaches, and fills the rest.
  template <class Visit>
  void forEachPhase(const TapOrders& order, int channels, Visit visit) const {
    const ConvAxis& height = params_.height;
    const ConvAxis& width = params_.width;
    const int64_t reachedPixels = params_.batch * reachedInputs(height) * reachedInputs(width);
    if (reachedPixels < inputPixels_) fillXWithBias(reachedPixels);
    const Output whole = imageOutput(params_.x, height.input, width.input, params_.inChannels, inputs_);
    for (int y = 0; y < phaseCount(height); ++y) {
      const std::optional<Phase> rows = phaseOf(height, y);
      for (int x = 0; rows && x < phaseCount(width); ++x) {
        const std::optional<Phase> columns = phaseOf(width, x);
        if (!columns) continue;
        Output out = whole.advanced(y * whole.lineStride + x * whole.rowStride);
        out.rowStride *= width.stride;
        out.lineStride *= height.stride;
        out.width = Divider(columns->window.output);
        out.height = Divider(rows->window.output);
        visit(Windows{params_.batch, rows->window, columns->window, channels, channels},
              order.startOf(rows->tapGroup, columns->tapGroup), out);
      }
    }
  }

  static int64_t reachedInputs(const ConvAxis& axis) {
    int64_t count = 0;
    for (int remainder = 0; remainder < phaseCount(axis); ++remainder) {
      if (const std::optional<Phase> phase = phaseOf(axis, remainder)) count += phase->window.output;
    }
    return count;
  }

  void fillXWithBias(int64_t reachedPixels) const {
    if (!fusedEpilogue_.isEmpty())
      return fillThroughEpilogue(context_, fusedEpilogue_, params_.x, inputPixels_, params_.inChannels, params_.bias,
                                 reachedPixels);
    MapParams fill{.formula = static_cast<int>(math::Formula::copy),
                   .arity = 1,
                   .extents = {2, {inputPixels_, params_.inChannels}},
                   .out = {params_.x.data, params_.x.dtype, {params_.inChannels, 1}}};
    fill.inputs[0].view = {const_cast<float*>(params_.bias), DType::Float32, {0, 1}};
    if (params_.bias == nullptr) {
      // Zeros need no channels, and one dim takes the dense kernel.
      fill.extents = {1, {fill.extents.count()}};
      fill.out.strides[0] = 1;
    }
    map(context_, fill);
  }

  CudaContext& context_;
  const ConvParams& params_;
  DType dtype_;
  int inputs_, outputs_;  // Channels of one group.
  int taps_, inputPixels_, outputPixels_;
  ProductEpilogue fusedEpilogue_{};  // Empty if it takes a kernel of its own.
};

}  // namespace

void conv(CudaContext& context, const ConvParams& params) {
  const Convolution convolution(context, params);
  if (params.pass == ConvParams::Pass::Weight) return convolution.weightGradient();
  params.pass == ConvParams::Pass::Forward ? convolution.forward() : convolution.dataGradient();
  convolution.finishEpilogue();
}

}  // namespace halfcore::cuda
