#include "cuda/kernels/conv/layouts.h"

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/gemm/write_chunk.cuh"

namespace halfcore::cuda {
namespace {

__global__ void __launch_bounds__(kBlockThreads) foldPixels(Array source, int64_t lines, const Folding folding,
                                                            Divider channels, const ColumnTiling chunks, Array target) {
  const ColumnPlace place(chunks);
  const int64_t line = int64_t{place.blockRow} * chunks.height + place.y;
  if (!place.active || line >= lines) return;
  writeChunk(target, line * folding.width + place.column, source, [&](int element) {
    const auto [pixel, channel] = channels.divide(element);
    const int x = place.column * folding.step + folding.start + pixel * folding.spacing;
    const bool exists = pixel < folding.pixels && x >= 0 && x < folding.inputWidth;
    return exists ? (line * folding.inputWidth + x) * folding.channels + channel : -1;
  });
}

__global__ void __launch_bounds__(kBlockThreads)
    dropPadding(const float* source, const PaddedTaps shape, const ColumnTiling tiling, float* target) {
  const ColumnPlace place(tiling);
  const int64_t line = int64_t{place.blockRow} * tiling.height + place.y;
  if (!place.active || line >= shape.lines) return;
  const int used = shape.pixels * shape.channels;
  target[line * tiling.columns + place.column] =
      source[(line * ceilDiv(shape.taps, shape.pixels) + place.column / used) * shape.pitch + place.column % used];
}

constexpr int kSide = kWarpSize;

struct TransposeGrid {
  Divider inputBlocks, outputBlocks, tapsAcross, tapsDown;
};

// A block turns a square of outputs and inputs of one tap, through shared memory, so both sides are coalesced.
__global__ void __launch_bounds__(kBlockThreads)
    transposeWeights(Array source, const TransposedWeights::Shape shape, const TransposeGrid grid, Array target) {
  __shared__ float square[kSide][kSide + 1];
  int group = blockIdx.x;
  const int firstInput = peel(group, grid.inputBlocks) * kSide;
  const int firstOutput = peel(group, grid.outputBlocks) * kSide;
  const int tapX = peel(group, grid.tapsAcross);
  const int tapY = peel(group, grid.tapsDown);
  const int taps = shape.taps.height.taps * shape.taps.width.taps;
  const int tap = tapY * shape.taps.width.taps + tapX;
  const int place = shape.taps.placeOf(tapY, tapX);

  for (int line = threadIdx.x / kSide; line < kSide; line += kBlockThreads / kSide) {
    const int output = firstOutput + line;
    const int input = firstInput + laneIndex();
    const int64_t index = ((int64_t{group} * shape.outputs + output) * taps + tap) * shape.inputs + input;
    square[line][laneIndex()] = output < shape.outputs && input < shape.inputs ? loadPack<1>(source, index)[0] : 0.0f;
  }
  __syncthreads();
  for (int line = threadIdx.x / kSide; line < kSide; line += kBlockThreads / kSide) {
    const int input = firstInput + line;
    const int output = firstOutput + laneIndex();
    const int64_t index = ((int64_t{group} * shape.inputs + input) * taps + place) * shape.pitch + output;
    if (input < shape.inputs && output < shape.pitch) storePack<1>(target, index, {square[laneIndex()][line]});
  }
}

}  // namespace

void foldLines(Context& context, Array source, int64_t lines, const Folding& folding, Array target) {
  const ColumnTiling chunks(folding.width, kBlockThreads);
  context.host().noteKernel("layout.fold");
  context.launch(foldPixels, chunks.grid(ceilDiv(lines, chunks.height)), source, lines, folding,
                 Divider(folding.channels), chunks, target);
}

void unpadTaps(Context& context, const float* source, const PaddedTaps& shape, float* target) {
  const ColumnTiling tiling(int64_t{shape.taps} * shape.channels, kBlockThreads);
  context.launch(dropPadding, tiling.grid(ceilDiv(shape.lines, tiling.height)), source, shape, tiling, target);
}

TransposedWeights::TransposedWeights(Context& context, Array weights, DerivedCache* cache, const Shape& shape,
                                     DType dtype)
    : tapBytes_(int64_t{shape.pitch} * sizeOf(dtype)) {
  const TapOrder& height = shape.taps.height;
  const TapOrder& width = shape.taps.width;
  const int64_t tapsOfGroups = int64_t{shape.groups} * height.taps * width.taps;
  const auto fill = [&](void* target) {
    const TransposeGrid grid{Divider(ceilDiv(shape.inputs, kSide)), Divider(ceilDiv(shape.pitch, kSide)),
                             Divider(width.taps), Divider(height.taps)};
    context.host().noteKernel("layout.transpose");
    context.launch(transposeWeights, {tapsOfGroups * grid.inputBlocks.divisor() * grid.outputBlocks.divisor()}, weights,
                   shape, grid, {target, dtype});
  };
  data_ =
      static_cast<const char*>(copy_.obtain(context.host(), cache, OperandCopy::Layout::ByPhase, weights,
                                            {shape.groups, shape.outputs, shape.inputs, shape.pitch, height.taps,
                                             width.taps, height.period, width.period, height.reversed, sizeOf(dtype)},
                                            tapsOfGroups * shape.inputs * tapBytes_, fill));
}

}  // namespace halfcore::cuda
