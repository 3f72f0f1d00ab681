#include "cuda/kernels/conv/layouts.h"

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/gemm/write_chunk.cuh"

namespace halfcore::cuda {
namespace {

struct FoldPixels {
  static constexpr const char* kName = "layout.fold";
  Array source, target;
  int64_t lines;
  Folding folding;
  Divider channels;
  ColumnTiling chunks;

  HC_DEVICE void run(int block) const {
    const ColumnPlace place(chunks, block);
    const int64_t line = int64_t{place.blockRow} * chunks.height + place.y;
    if (!place.active || line >= lines) return;
    writeChunk(target, line * folding.width + place.column, source, [&](int element) {
      const auto [pixel, channel] = channels.divide(element);
      const int x = place.column * folding.step + folding.start + pixel * folding.spacing;
      const bool exists = pixel < folding.pixels && x >= 0 && x < folding.inputWidth;
      return exists ? (line * folding.inputWidth + x) * folding.channels + channel : -1;
    });
  }
};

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
  Divider weightBlocks, outputBlocks, inputs, tapsAcross;
  int filterLength;  // Taps times inputs.
};

// A block turns a square of outputs and of their filters' weights, through shared memory, so both sides are coalesced.
struct TransposeWeights {
  static constexpr const char* kName = "layout.transpose";
  Array source, target;
  TransposedWeights::Shape shape;
  TransposeGrid grid;

  HC_DEVICE void run(int block) const {
    __shared__ float square[kSide][kSide + 1];
    __shared__ int targetLines[kSide];
    int group = block;
    const int firstWeight = peel(group, grid.weightBlocks) * kSide;
    const int firstOutput = peel(group, grid.outputBlocks) * kSide;
    const int width = min(kSide, grid.filterLength - firstWeight);

    if (threadIdx.x < width) {
      const auto [tap, input] = grid.inputs.divide(firstWeight + threadIdx.x);
      const auto [tapY, tapX] = grid.tapsAcross.divide(tap);
      targetLines[threadIdx.x] =
          input * shape.taps.height.taps * shape.taps.width.taps + shape.taps.placeOf(tapY, tapX);
    }
    // Filters shorter than a warp, as depthwise ones are, lie end to end and are read so.
    for (int cell = threadIdx.x; cell < kSide * width; cell += kBlockThreads) {
      const int line = width == kSide ? cell / kSide : cell / width;
      const int weight = cell - line * width;
      const int output = firstOutput + line;
      const int64_t index = (int64_t{group} * shape.outputs + output) * grid.filterLength + firstWeight + weight;
      square[line][weight] = output < shape.outputs ? loadPack<1>(source, index)[0] : 0.0f;
    }
    __syncthreads();
    const int output = firstOutput + laneIndex();
    for (int weight = threadIdx.x / kSide; weight < width && output < shape.pitch; weight += kBlockThreads / kSide) {
      const int64_t line = int64_t{group} * grid.filterLength + targetLines[weight];
      storePack<1>(target, line * shape.pitch + output, {square[laneIndex()][weight]});
    }
  }
};

}  // namespace

void foldLines(CudaContext& context, Array source, int64_t lines, const Folding& folding, Array target) {
  const ColumnTiling chunks(folding.width, kBlockThreads);
  const int64_t lineBytes =
      int64_t{folding.inputWidth} * folding.channels * sizeOf(source.dtype) + int64_t{folding.width} * kVectorBytes;
  context.host().noteKernel(FoldPixels::kName);
  submitHelperJob<FoldPixels>(context, {{source, target, lines, folding, Divider(folding.channels), chunks},
                                        chunks.grid(ceilDiv(lines, chunks.height)).blocks,
                                        lines * lineBytes});
}

void unpadTaps(CudaContext& context, const float* source, const PaddedTaps& shape, float* target) {
  const ColumnTiling tiling(int64_t{shape.taps} * shape.channels, kBlockThreads);
  context.launch({"layout.unpad", 2 * shape.lines * shape.taps * shape.channels * sizeOf(DType::Float32)}, dropPadding,
                 tiling.grid(ceilDiv(shape.lines, tiling.height)), source, shape, tiling, target);
}

TransposedWeights::TransposedWeights(CudaContext& context, Array weights, WeightCopies* cache, const Shape& shape,
                                     DType dtype)
    : tapBytes_(int64_t{shape.pitch} * sizeOf(dtype)) {
  const TapOrder& height = shape.taps.height;
  const TapOrder& width = shape.taps.width;
  const int filterLength = checkedInt(int64_t{height.taps} * width.taps * shape.inputs, "weights in a filter");
  const auto fill = [&](void* target) {
    const TransposeGrid grid{Divider(ceilDiv(filterLength, kSide)), Divider(ceilDiv(shape.pitch, kSide)),
                             Divider(shape.inputs), Divider(width.taps), filterLength};
    context.host().noteKernel(TransposeWeights::kName);
    submitHelperJob<TransposeWeights>(
        context, {{weights, {target, dtype}, shape, grid},
                  int64_t{shape.groups} * grid.weightBlocks.divisor() * grid.outputBlocks.divisor(),
                  2 * tapBytes_ * shape.groups * filterLength});
  };
  data_ =
      static_cast<const char*>(copy_.obtain(context, OperandReuse::second(cache), OperandCopy::Layout::ByPhase, weights,
                                            {shape.groups, shape.outputs, shape.inputs, shape.pitch, height.taps,
                                             width.taps, height.period, width.period, height.reversed, sizeOf(dtype)},
                                            int64_t{shape.groups} * filterLength * tapBytes_, fill));
}

}  // namespace halfcore::cuda
