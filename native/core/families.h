// Generated from src/launch/families.ts by `npm run families`. Do not edit.
// clang-format off
#pragma once

#include <vector>

#include "core/families/attention.h"
#include "core/families/boxes.h"
#include "core/families/conv.h"
#include "core/families/fused.h"
#include "core/families/generate.h"
#include "core/families/indexing.h"
#include "core/families/lines.h"
#include "core/families/map.h"
#include "core/families/matmul.h"
#include "core/families/norm.h"
#include "core/families/resample.h"
#include "core/families/sample_norm.h"
#include "core/families/sampling.h"
#include "core/families/update.h"
#include "core/families/user_kernel.h"
#include "core/launch_operand.h"

// X(kernel function, prefix of its types), in the order of the families' numbers.
#define HC_FAMILIES(X) \
  X(map, Map) \
  X(mapEach, MapEach) \
  X(fused, Fused) \
  X(generate, Generate) \
  X(reduce, Reduce) \
  X(softmax, Softmax) \
  X(scan, Scan) \
  X(compact, Compact) \
  X(sort, Sort) \
  X(gather, Gather) \
  X(scatter, Scatter) \
  X(resample, Resample) \
  X(filterLines, FilterLines) \
  X(gridSample, GridSample) \
  X(roiAlign, RoiAlign) \
  X(attention, Attention) \
  X(attentionBackward, AttentionBackward) \
  X(matmul, Matmul) \
  X(conv, Conv) \
  X(normMoments, NormMoments) \
  X(normForward, NormForward) \
  X(normBackward, NormBackward) \
  X(layerNorm, LayerNorm) \
  X(layerNormBackward, LayerNormBackward) \
  X(groupNorm, GroupNorm) \
  X(groupNormBackward, GroupNormBackward) \
  X(nms, Nms) \
  X(boxIou, BoxIou) \
  X(update, Update) \
  X(rescale, Rescale) \
  X(totalNorm, TotalNorm) \
  X(userKernel, UserKernel)

namespace halfcore {

struct MapOperands {
  LaunchOperand out;
  LaunchOperand a;
  LaunchOperand b;
  LaunchOperand c;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] MapParams& params, MapOperands& operands) {
  params.formula = reader.formulaScalar();
  params.integer = reader.flagScalar();
  params.coefficients.alpha = reader.floatScalar();
  params.coefficients.beta = reader.floatScalar();
  params.extents = reader.extentsScalar();
  reader.operand(operands.out, {.isWritten = true, .isStrided = true});
  reader.operand(operands.a, {.isStrided = true, .orNumber = true});
  reader.operand(operands.b, {.isOptional = true, .isStrided = true, .orNumber = true});
  reader.operand(operands.c, {.isOptional = true, .isStrided = true, .orNumber = true});
}

struct MapEachOperands {
  struct TensorsEntry { LaunchOperand out; LaunchOperand a; LaunchOperand b; };
  std::vector<TensorsEntry> tensors;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] MapEachParams& params, MapEachOperands& operands) {
  params.kind = reader.choice({decltype(params.kind)::Copy, decltype(params.kind)::Add});
  params.integer = reader.flagScalar();
  operands.tensors.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.tensors) {
    reader.operand(entry.out, {.isWritten = true});
    reader.operand(entry.a, {});
    reader.operand(entry.b, {.isOptional = true, .orNumber = true});
  }
}

struct FusedOperands {
  struct InputsEntry { LaunchOperand value; };
  std::vector<InputsEntry> inputs;
  struct OutputsEntry { LaunchOperand value; };
  std::vector<OutputsEntry> outputs;
  LaunchOperand sums;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] FusedParams& params, FusedOperands& operands) {
  params.extents = reader.extentsScalar();
  params.instructions.count = reader.lengthScalar(params.instructions.kCapacity);
  for (auto& entry : params.instructions) {
    entry.formula = reader.formulaScalar();
    entry.integer = reader.flagScalar();
    entry.coefficients.alpha = reader.floatScalar();
    entry.coefficients.beta = reader.floatScalar();
    entry.a = reader.count32Scalar();
    entry.b = reader.count32Scalar();
    entry.c = reader.count32Scalar();
    entry.dtype = reader.dtypeScalar();
    entry.isStored = reader.flagScalar();
  }
  params.sum.firstLengthDim = reader.count32Scalar();
  params.sum.firstInnerDim = reader.count32Scalar();
  params.sum.scale = reader.floatScalar();
  operands.inputs.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.inputs) {
    reader.operand(entry.value, {.isStrided = true, .orNumber = true});
  }
  operands.outputs.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.outputs) {
    reader.operand(entry.value, {.isWritten = true, .isStrided = true});
  }
  reader.operand(operands.sums, {.isWritten = true, .isOptional = true});
}

struct GenerateOperands {
  LaunchOperand stream;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] GenerateParams& params, GenerateOperands& operands) {
  params.kind = reader.choice({decltype(params.kind)::Sequence, decltype(params.kind)::Uniform, decltype(params.kind)::Normal, decltype(params.kind)::Bernoulli, decltype(params.kind)::Bits});
  params.count = reader.sizeScalar();
  params.seed = reader.bits64Scalar();
  params.counter = reader.countScalar();
  params.start = reader.doubleScalar();
  params.step = reader.doubleScalar();
  params.probability = reader.floatScalar();
  reader.operand(operands.stream, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
}

struct ReduceOperands {
  LaunchOperand x;
  LaunchOperand center;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ReduceParams& params, ReduceOperands& operands) {
  params.kind = reader.choice({decltype(params.kind)::Sum, decltype(params.kind)::SumSquares, decltype(params.kind)::SumExp, decltype(params.kind)::Max, decltype(params.kind)::Min, decltype(params.kind)::ArgMax, decltype(params.kind)::ArgMin});
  params.lines.outer = reader.sizeScalar();
  params.lines.length = reader.sizeScalar();
  params.lines.inner = reader.sizeScalar();
  params.scale = reader.floatScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.center, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
}

struct SoftmaxOperands {
  LaunchOperand x;
  LaunchOperand gradient;
  LaunchOperand labels;
  LaunchOperand weights;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] SoftmaxParams& params, SoftmaxOperands& operands) {
  params.kind = reader.choice({decltype(params.kind)::Softmax, decltype(params.kind)::LogSoftmax, decltype(params.kind)::CrossEntropy});
  params.lines.outer = reader.sizeScalar();
  params.lines.length = reader.sizeScalar();
  params.lines.inner = reader.sizeScalar();
  params.ignoreIndex = reader.integerScalar();
  params.smoothing = reader.floatScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.gradient, {.isOptional = true});
  reader.operand(operands.labels, {.isOptional = true});
  reader.operand(operands.weights, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
}

struct ScanOperands {
  LaunchOperand x;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ScanParams& params, ScanOperands& operands) {
  params.lines.outer = reader.sizeScalar();
  params.lines.length = reader.sizeScalar();
  params.lines.inner = reader.sizeScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.out, {.isWritten = true});
}

struct CompactOperands {
  LaunchOperand mask;
  LaunchOperand positions;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] CompactParams& params, CompactOperands& operands) {
  params.length = reader.size32Scalar();
  params.count = reader.size32Scalar();
  reader.operand(operands.mask, {});
  reader.operand(operands.positions, {.isWritten = true});
}

struct SortOperands {
  LaunchOperand x;
  LaunchOperand order;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] SortParams& params, SortOperands& operands) {
  params.rows = reader.size32Scalar();
  params.length = reader.size32Scalar();
  params.descending = reader.flagScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.order, {.isWritten = true});
}

struct GatherOperands {
  LaunchOperand table;
  LaunchOperand index;
  LaunchOperand fill;
  LaunchOperand values;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] GatherParams& params, GatherOperands& operands) {
  params.indexing.extents = reader.extentsScalar();
  params.indexing.dim = reader.count32Scalar();
  params.indexing.tableSize = reader.countScalar();
  params.indexing.allowPadding = reader.flagScalar();
  reader.operand(operands.table, {.isStrided = true});
  reader.operand(operands.index, {.isStrided = true});
  reader.operand(operands.fill, {.orNumber = true});
  reader.operand(operands.values, {.isWritten = true, .isStrided = true});
}

struct ScatterOperands {
  LaunchOperand values;
  LaunchOperand index;
  LaunchOperand table;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ScatterParams& params, ScatterOperands& operands) {
  params.indexing.extents = reader.extentsScalar();
  params.indexing.dim = reader.count32Scalar();
  params.indexing.tableSize = reader.countScalar();
  params.indexing.allowPadding = reader.flagScalar();
  params.add = reader.flagScalar();
  reader.operand(operands.values, {.isStrided = true});
  reader.operand(operands.index, {.isStrided = true});
  reader.operand(operands.table, {.isWritten = true, .isStrided = true});
}

struct ResampleOperands {
  LaunchOperand source;
  LaunchOperand savedWinners;
  LaunchOperand out;
  LaunchOperand winners;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ResampleParams& params, ResampleOperands& operands) {
  params.kind = reader.choice({decltype(params.kind)::Max, decltype(params.kind)::AdaptiveMax, decltype(params.kind)::Average, decltype(params.kind)::Adaptive, decltype(params.kind)::Nearest, decltype(params.kind)::NearestExact, decltype(params.kind)::Bilinear});
  params.backward = reader.flagScalar();
  params.batch = reader.size32Scalar();
  params.channels = reader.size32Scalar();
  params.height.input = reader.size32Scalar();
  params.height.output = reader.size32Scalar();
  params.height.kernel = reader.size32Scalar();
  params.height.stride = reader.size32Scalar();
  params.height.padBefore = reader.count32Scalar();
  params.height.padAfter = reader.count32Scalar();
  params.height.scale = reader.floatScalar();
  params.height.alignCorners = reader.flagScalar();
  params.height.countsPadding = reader.flagScalar();
  params.width.input = reader.size32Scalar();
  params.width.output = reader.size32Scalar();
  params.width.kernel = reader.size32Scalar();
  params.width.stride = reader.size32Scalar();
  params.width.padBefore = reader.count32Scalar();
  params.width.padAfter = reader.count32Scalar();
  params.width.scale = reader.floatScalar();
  params.width.alignCorners = reader.flagScalar();
  params.width.countsPadding = reader.flagScalar();
  reader.operand(operands.source, {});
  reader.operand(operands.savedWinners, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
  reader.operand(operands.winners, {.isWritten = true, .isOptional = true});
}

struct FilterLinesOperands {
  LaunchOperand x;
  LaunchOperand starts;
  LaunchOperand weights;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] FilterLinesParams& params, FilterLinesOperands& operands) {
  params.lines.outer = reader.sizeScalar();
  params.lines.length = reader.sizeScalar();
  params.lines.inner = reader.sizeScalar();
  params.outputs = reader.size32Scalar();
  params.taps = reader.size32Scalar();
  reader.operand(operands.x, {});
  reader.operand(operands.starts, {});
  reader.operand(operands.weights, {});
  reader.operand(operands.out, {.isWritten = true});
}

struct GridSampleOperands {
  LaunchOperand x;
  LaunchOperand grid;
  LaunchOperand gradient;
  LaunchOperand y;
  LaunchOperand gradX;
  LaunchOperand gradGrid;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] GridSampleParams& params, GridSampleOperands& operands) {
  params.mode = reader.choice({decltype(params.mode)::Nearest, decltype(params.mode)::Bilinear, decltype(params.mode)::Bicubic});
  params.padding = reader.choice({decltype(params.padding)::Zeros, decltype(params.padding)::Border, decltype(params.padding)::Reflection});
  params.alignCorners = reader.flagScalar();
  params.batch = reader.size32Scalar();
  params.channels = reader.size32Scalar();
  params.points = reader.size32Scalar();
  params.axes = reader.size32Scalar();
  params.depth = reader.size32Scalar();
  params.height = reader.size32Scalar();
  params.width = reader.size32Scalar();
  reader.operand(operands.x, {.isOptional = true});
  reader.operand(operands.grid, {});
  reader.operand(operands.gradient, {.isOptional = true});
  reader.operand(operands.y, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradX, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradGrid, {.isWritten = true, .isOptional = true});
}

struct RoiAlignOperands {
  LaunchOperand source;
  LaunchOperand rois;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] RoiAlignParams& params, RoiAlignOperands& operands) {
  params.backward = reader.flagScalar();
  params.batch = reader.size32Scalar();
  params.channels = reader.size32Scalar();
  params.height = reader.size32Scalar();
  params.width = reader.size32Scalar();
  params.boxes = reader.size32Scalar();
  params.binsDown = reader.size32Scalar();
  params.binsAcross = reader.size32Scalar();
  params.spatialScale = reader.floatScalar();
  params.samplingRatio = reader.count32Scalar();
  params.aligned = reader.flagScalar();
  reader.operand(operands.source, {});
  reader.operand(operands.rois, {});
  reader.operand(operands.out, {.isWritten = true});
}

struct AttentionOperands {
  LaunchOperand query;
  LaunchOperand key;
  LaunchOperand value;
  LaunchOperand mask;
  LaunchOperand seed;
  LaunchOperand out;
  LaunchOperand normalisers;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] AttentionParams& params, AttentionOperands& operands) {
  params.problem.batch = reader.size32Scalar();
  params.problem.heads = reader.size32Scalar();
  params.problem.queries = reader.size32Scalar();
  params.problem.keys = reader.size32Scalar();
  params.problem.keySize = reader.size32Scalar();
  params.problem.valueSize = reader.size32Scalar();
  params.problem.scale = reader.floatScalar();
  params.problem.isCausal = reader.flagScalar();
  params.problem.dropout = reader.floatScalar();
  reader.operand(operands.query, {.isStrided = true});
  reader.operand(operands.key, {.isStrided = true});
  reader.operand(operands.value, {.isStrided = true});
  reader.operand(operands.mask, {.isOptional = true, .isStrided = true});
  reader.operand(operands.seed, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true, .isStrided = true});
  reader.operand(operands.normalisers, {.isWritten = true, .isOptional = true});
}

struct AttentionBackwardOperands {
  LaunchOperand query;
  LaunchOperand key;
  LaunchOperand value;
  LaunchOperand mask;
  LaunchOperand seed;
  LaunchOperand out;
  LaunchOperand gradient;
  LaunchOperand normalisers;
  LaunchOperand gradQuery;
  LaunchOperand gradKey;
  LaunchOperand gradValue;
  LaunchOperand gradScores;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] AttentionBackwardParams& params, AttentionBackwardOperands& operands) {
  params.problem.batch = reader.size32Scalar();
  params.problem.heads = reader.size32Scalar();
  params.problem.queries = reader.size32Scalar();
  params.problem.keys = reader.size32Scalar();
  params.problem.keySize = reader.size32Scalar();
  params.problem.valueSize = reader.size32Scalar();
  params.problem.scale = reader.floatScalar();
  params.problem.isCausal = reader.flagScalar();
  params.problem.dropout = reader.floatScalar();
  reader.operand(operands.query, {.isStrided = true});
  reader.operand(operands.key, {.isStrided = true});
  reader.operand(operands.value, {.isStrided = true});
  reader.operand(operands.mask, {.isOptional = true, .isStrided = true});
  reader.operand(operands.seed, {.isOptional = true});
  reader.operand(operands.out, {.isStrided = true});
  reader.operand(operands.gradient, {.isStrided = true});
  reader.operand(operands.normalisers, {});
  reader.operand(operands.gradQuery, {.isWritten = true, .isStrided = true});
  reader.operand(operands.gradKey, {.isWritten = true, .isStrided = true});
  reader.operand(operands.gradValue, {.isWritten = true, .isStrided = true});
  reader.operand(operands.gradScores, {.isWritten = true, .isOptional = true});
}

struct MatmulOperands {
  LaunchOperand a;
  LaunchOperand b;
  LaunchOperand bias;
  LaunchOperand out;
  LaunchOperand normMean;
  LaunchOperand normScale;
  LaunchOperand normBias;
  LaunchOperand residual;
  LaunchOperand gate;
  LaunchOperand mask;
  LaunchOperand gateMask;
  LaunchOperand gradientScale;
  LaunchOperand unscaled;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] MatmulParams& params, MatmulOperands& operands) {
  params.batch = reader.size32Scalar();
  params.m = reader.size32Scalar();
  params.n = reader.size32Scalar();
  params.k = reader.size32Scalar();
  params.epilogue.roundsNorm = reader.flagScalar();
  params.epilogue.roundsSum = reader.flagScalar();
  params.epilogue.activation.kind = reader.choice({decltype(params.epilogue.activation.kind)::None, decltype(params.epilogue.activation.kind)::Relu, decltype(params.epilogue.activation.kind)::LeakyRelu, decltype(params.epilogue.activation.kind)::Silu});
  params.epilogue.activation.slope = reader.floatScalar();
  reader.operand(operands.a, {.isStrided = true});
  reader.operand(operands.b, {.isStrided = true});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
  reader.operand(operands.normMean, {.isOptional = true});
  reader.operand(operands.normScale, {.isOptional = true});
  reader.operand(operands.normBias, {.isOptional = true});
  reader.operand(operands.residual, {.isOptional = true});
  reader.operand(operands.gate, {.isOptional = true});
  reader.operand(operands.mask, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gateMask, {.isOptional = true});
  reader.operand(operands.gradientScale, {.isOptional = true});
  reader.operand(operands.unscaled, {.isWritten = true, .isOptional = true});
}

struct ConvOperands {
  LaunchOperand a;
  LaunchOperand b;
  LaunchOperand bias;
  LaunchOperand out;
  LaunchOperand moments;
  LaunchOperand normMean;
  LaunchOperand normScale;
  LaunchOperand normBias;
  LaunchOperand residual;
  LaunchOperand gate;
  LaunchOperand mask;
  LaunchOperand gateMask;
  LaunchOperand gradientScale;
  LaunchOperand unscaled;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ConvParams& params, ConvOperands& operands) {
  params.pass = reader.choice({decltype(params.pass)::Forward, decltype(params.pass)::Data, decltype(params.pass)::Weight});
  params.batch = reader.size32Scalar();
  params.inChannels = reader.size32Scalar();
  params.outChannels = reader.size32Scalar();
  params.groups = reader.size32Scalar();
  params.height.input = reader.size32Scalar();
  params.height.output = reader.size32Scalar();
  params.height.kernel = reader.size32Scalar();
  params.height.stride = reader.size32Scalar();
  params.height.padBefore = reader.count32Scalar();
  params.height.dilation = reader.size32Scalar();
  params.width.input = reader.size32Scalar();
  params.width.output = reader.size32Scalar();
  params.width.kernel = reader.size32Scalar();
  params.width.stride = reader.size32Scalar();
  params.width.padBefore = reader.count32Scalar();
  params.width.dilation = reader.size32Scalar();
  params.activation.kind = reader.choice({decltype(params.activation.kind)::None, decltype(params.activation.kind)::Relu, decltype(params.activation.kind)::LeakyRelu, decltype(params.activation.kind)::Silu});
  params.activation.slope = reader.floatScalar();
  params.epilogue.roundsNorm = reader.flagScalar();
  params.epilogue.roundsSum = reader.flagScalar();
  params.epilogue.activation.kind = reader.choice({decltype(params.epilogue.activation.kind)::None, decltype(params.epilogue.activation.kind)::Relu, decltype(params.epilogue.activation.kind)::LeakyRelu, decltype(params.epilogue.activation.kind)::Silu});
  params.epilogue.activation.slope = reader.floatScalar();
  reader.operand(operands.a, {});
  reader.operand(operands.b, {});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.out, {.isWritten = true});
  reader.operand(operands.moments, {.isWritten = true, .isOptional = true});
  reader.operand(operands.normMean, {.isOptional = true});
  reader.operand(operands.normScale, {.isOptional = true});
  reader.operand(operands.normBias, {.isOptional = true});
  reader.operand(operands.residual, {.isOptional = true});
  reader.operand(operands.gate, {.isOptional = true});
  reader.operand(operands.mask, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gateMask, {.isOptional = true});
  reader.operand(operands.gradientScale, {.isOptional = true});
  reader.operand(operands.unscaled, {.isWritten = true, .isOptional = true});
}

struct NormMomentsOperands {
  LaunchOperand x;
  LaunchOperand moments;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] NormMomentsParams& params, NormMomentsOperands& operands) {
  params.rows = reader.sizeScalar();
  params.channels = reader.size32Scalar();
  reader.operand(operands.x, {});
  reader.operand(operands.moments, {.isWritten = true});
}

struct NormForwardOperands {
  LaunchOperand x;
  LaunchOperand residual;
  LaunchOperand weight;
  LaunchOperand bias;
  LaunchOperand moments;
  LaunchOperand fixedMean;
  LaunchOperand fixedVar;
  LaunchOperand runningMean;
  LaunchOperand runningVar;
  LaunchOperand y;
  LaunchOperand mean;
  LaunchOperand invStd;
  LaunchOperand scale;
  LaunchOperand mask;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] NormForwardParams& params, NormForwardOperands& operands) {
  params.statistics = reader.choice({decltype(params.statistics)::Running, decltype(params.statistics)::Batch, decltype(params.statistics)::Given});
  params.rows = reader.sizeScalar();
  params.channels = reader.size32Scalar();
  params.parts = reader.countScalar();
  params.momentum = reader.floatScalar();
  params.eps = reader.floatScalar();
  params.activation.kind = reader.choice({decltype(params.activation.kind)::None, decltype(params.activation.kind)::Relu, decltype(params.activation.kind)::LeakyRelu, decltype(params.activation.kind)::Silu, decltype(params.activation.kind)::Relu6, decltype(params.activation.kind)::Hardswish, decltype(params.activation.kind)::Mish, decltype(params.activation.kind)::Gelu});
  params.activation.slope = reader.floatScalar();
  params.roundsSteps = reader.flagScalar();
  reader.operand(operands.x, {.isOptional = true});
  reader.operand(operands.residual, {.isOptional = true});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.moments, {.isOptional = true});
  reader.operand(operands.fixedMean, {.isOptional = true});
  reader.operand(operands.fixedVar, {.isOptional = true});
  reader.operand(operands.runningMean, {.isWritten = true, .isOptional = true});
  reader.operand(operands.runningVar, {.isWritten = true, .isOptional = true});
  reader.operand(operands.y, {.isWritten = true, .isOptional = true});
  reader.operand(operands.mean, {.isWritten = true});
  reader.operand(operands.invStd, {.isWritten = true});
  reader.operand(operands.scale, {.isWritten = true, .isOptional = true});
  reader.operand(operands.mask, {.isWritten = true, .isOptional = true});
}

struct NormBackwardOperands {
  LaunchOperand x;
  LaunchOperand gradient;
  LaunchOperand residual;
  LaunchOperand mask;
  LaunchOperand weight;
  LaunchOperand bias;
  LaunchOperand mean;
  LaunchOperand invStd;
  LaunchOperand givenGradWeight;
  LaunchOperand givenGradBias;
  LaunchOperand gradWeight;
  LaunchOperand gradBias;
  LaunchOperand gradX;
  LaunchOperand gradResidual;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] NormBackwardParams& params, NormBackwardOperands& operands) {
  params.rows = reader.sizeScalar();
  params.channels = reader.size32Scalar();
  params.training = reader.flagScalar();
  params.activation.kind = reader.choice({decltype(params.activation.kind)::None, decltype(params.activation.kind)::Relu, decltype(params.activation.kind)::LeakyRelu, decltype(params.activation.kind)::Silu, decltype(params.activation.kind)::Relu6, decltype(params.activation.kind)::Hardswish, decltype(params.activation.kind)::Mish, decltype(params.activation.kind)::Gelu});
  params.activation.slope = reader.floatScalar();
  params.roundsSteps = reader.flagScalar();
  reader.operand(operands.x, {.isOptional = true});
  reader.operand(operands.gradient, {});
  reader.operand(operands.residual, {.isOptional = true});
  reader.operand(operands.mask, {.isOptional = true});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.mean, {});
  reader.operand(operands.invStd, {});
  reader.operand(operands.givenGradWeight, {.isOptional = true});
  reader.operand(operands.givenGradBias, {.isOptional = true});
  reader.operand(operands.gradWeight, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradBias, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradX, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradResidual, {.isWritten = true, .isOptional = true});
}

struct LayerNormOperands {
  LaunchOperand x;
  LaunchOperand weight;
  LaunchOperand bias;
  LaunchOperand y;
  LaunchOperand mean;
  LaunchOperand invStd;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] LayerNormParams& params, LayerNormOperands& operands) {
  params.rows = reader.sizeScalar();
  params.length = reader.size32Scalar();
  params.eps = reader.floatScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.y, {.isWritten = true});
  reader.operand(operands.mean, {.isWritten = true});
  reader.operand(operands.invStd, {.isWritten = true});
}

struct LayerNormBackwardOperands {
  LaunchOperand x;
  LaunchOperand gradient;
  LaunchOperand weight;
  LaunchOperand mean;
  LaunchOperand invStd;
  LaunchOperand gradX;
  LaunchOperand gradWeight;
  LaunchOperand gradBias;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] LayerNormBackwardParams& params, LayerNormBackwardOperands& operands) {
  params.rows = reader.sizeScalar();
  params.length = reader.size32Scalar();
  reader.operand(operands.x, {});
  reader.operand(operands.gradient, {});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.mean, {});
  reader.operand(operands.invStd, {});
  reader.operand(operands.gradX, {.isWritten = true});
  reader.operand(operands.gradWeight, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradBias, {.isWritten = true, .isOptional = true});
}

struct GroupNormOperands {
  LaunchOperand x;
  LaunchOperand weight;
  LaunchOperand bias;
  LaunchOperand y;
  LaunchOperand mean;
  LaunchOperand invStd;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] GroupNormParams& params, GroupNormOperands& operands) {
  params.images.batch = reader.size32Scalar();
  params.images.pixels = reader.sizeScalar();
  params.images.channels = reader.size32Scalar();
  params.images.groups = reader.size32Scalar();
  params.eps = reader.floatScalar();
  reader.operand(operands.x, {});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.bias, {.isOptional = true});
  reader.operand(operands.y, {.isWritten = true});
  reader.operand(operands.mean, {.isWritten = true});
  reader.operand(operands.invStd, {.isWritten = true});
}

struct GroupNormBackwardOperands {
  LaunchOperand x;
  LaunchOperand gradient;
  LaunchOperand weight;
  LaunchOperand mean;
  LaunchOperand invStd;
  LaunchOperand gradX;
  LaunchOperand gradWeight;
  LaunchOperand gradBias;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] GroupNormBackwardParams& params, GroupNormBackwardOperands& operands) {
  params.images.batch = reader.size32Scalar();
  params.images.pixels = reader.sizeScalar();
  params.images.channels = reader.size32Scalar();
  params.images.groups = reader.size32Scalar();
  reader.operand(operands.x, {});
  reader.operand(operands.gradient, {});
  reader.operand(operands.weight, {.isOptional = true});
  reader.operand(operands.mean, {});
  reader.operand(operands.invStd, {});
  reader.operand(operands.gradX, {.isWritten = true});
  reader.operand(operands.gradWeight, {.isWritten = true, .isOptional = true});
  reader.operand(operands.gradBias, {.isWritten = true, .isOptional = true});
}

struct NmsOperands {
  LaunchOperand boxes;
  LaunchOperand scores;
  LaunchOperand classes;
  LaunchOperand indices;
  LaunchOperand counts;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] NmsParams& params, NmsOperands& operands) {
  params.batch = reader.size32Scalar();
  params.count = reader.size32Scalar();
  params.maxOutput = reader.size32Scalar();
  params.iouThreshold = reader.floatScalar();
  params.hasScoreThreshold = reader.flagScalar();
  params.scoreThreshold = reader.floatScalar();
  reader.operand(operands.boxes, {});
  reader.operand(operands.scores, {});
  reader.operand(operands.classes, {.isOptional = true});
  reader.operand(operands.indices, {.isWritten = true});
  reader.operand(operands.counts, {.isWritten = true});
}

struct BoxIouOperands {
  LaunchOperand a;
  LaunchOperand b;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] BoxIouParams& params, BoxIouOperands& operands) {
  params.batch = reader.size32Scalar();
  params.n = reader.size32Scalar();
  params.m = reader.size32Scalar();
  reader.operand(operands.a, {});
  reader.operand(operands.b, {});
  reader.operand(operands.out, {.isWritten = true});
}

struct UpdateOperands {
  LaunchOperand firstOverflow;
  LaunchOperand rate;
  LaunchOperand momentum;
  struct TensorsEntry { LaunchOperand value; LaunchOperand rounded; LaunchOperand gradient; LaunchOperand first; LaunchOperand second; LaunchOperand steps; };
  std::vector<TensorsEntry> tensors;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] UpdateParams& params, UpdateOperands& operands) {
  params.rule.kind = reader.choice({decltype(params.rule.kind)::Sgd, decltype(params.rule.kind)::Adam, decltype(params.rule.kind)::AdamW});
  params.rule.lr = reader.floatScalar();
  params.rule.weightDecay = reader.floatScalar();
  params.rule.momentum = reader.floatScalar();
  params.rule.dampening = reader.floatScalar();
  params.rule.nesterov = reader.flagScalar();
  params.rule.oneMinusBeta1 = reader.floatScalar();
  params.rule.oneMinusBeta2 = reader.floatScalar();
  params.rule.eps = reader.floatScalar();
  reader.operand(operands.firstOverflow, {.isOptional = true});
  reader.operand(operands.rate, {.isOptional = true});
  reader.operand(operands.momentum, {.isOptional = true});
  operands.tensors.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.tensors) {
    reader.operand(entry.value, {.isWritten = true});
    reader.operand(entry.rounded, {.isWritten = true, .isOptional = true});
    reader.operand(entry.gradient, {});
    reader.operand(entry.first, {.isWritten = true, .isOptional = true});
    reader.operand(entry.second, {.isWritten = true, .isOptional = true});
    reader.operand(entry.steps, {.isWritten = true});
  }
}

struct RescaleOperands {
  struct TensorsEntry { LaunchOperand value; };
  std::vector<TensorsEntry> tensors;
  LaunchOperand factor;
  LaunchOperand firstOverflow;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] RescaleParams& params, RescaleOperands& operands) {
  operands.tensors.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.tensors) {
    reader.operand(entry.value, {.isWritten = true});
  }
  reader.operand(operands.factor, {});
  reader.operand(operands.firstOverflow, {.isWritten = true, .isOptional = true});
}

struct TotalNormOperands {
  struct TensorsEntry { LaunchOperand value; };
  std::vector<TensorsEntry> tensors;
  LaunchOperand out;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] TotalNormParams& params, TotalNormOperands& operands) {
  operands.tensors.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.tensors) {
    reader.operand(entry.value, {});
  }
  reader.operand(operands.out, {.isWritten = true});
}

struct UserKernelOperands {
  struct InputsEntry { LaunchOperand value; };
  std::vector<InputsEntry> inputs;
  struct OutputsEntry { LaunchOperand value; };
  std::vector<OutputsEntry> outputs;
};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] UserKernelParams& params, UserKernelOperands& operands) {
  params.kernel = reader.count32Scalar();
  params.ints.count = reader.lengthScalar(params.ints.kCapacity);
  for (auto& entry : params.ints) {
    entry.value = reader.integerScalar();
  }
  params.floats.count = reader.lengthScalar(params.floats.kCapacity);
  for (auto& entry : params.floats) {
    entry.value = reader.floatScalar();
  }
  params.grid.x = reader.size32Scalar();
  params.grid.y = reader.size32Scalar();
  params.grid.z = reader.size32Scalar();
  params.block.x = reader.size32Scalar();
  params.block.y = reader.size32Scalar();
  params.block.z = reader.size32Scalar();
  params.sharedBytes = reader.count32Scalar();
  operands.inputs.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.inputs) {
    reader.operand(entry.value, {});
  }
  operands.outputs.resize(reader.lengthScalar(INT32_MAX));
  for (auto& entry : operands.outputs) {
    reader.operand(entry.value, {.isWritten = true});
  }
}

}  // namespace halfcore
