#include "cuda/kernels/gemm/operands.h"

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/gemm/plan.h"
#include "cuda/kernels/gemm/write_chunk.cuh"

namespace halfcore::cuda {
namespace {

struct PadLines {
  static constexpr const char* kName = "layout.pad";
  StridedLines source;
  Array target;
  ColumnTiling chunks;
  Divider blocksDown;

  HC_DEVICE void run(int block) const {
    const ColumnPlace place(chunks, block);
    const auto [batch, blockRow] = blocksDown.divide(place.blockRow);
    const int64_t line = int64_t{blockRow} * chunks.height + place.y;
    if (!place.active || line >= source.lines) return;
    const int first = place.column * chunkLength(target.dtype);
    const int64_t start = batch * source.batchStride + line * source.pitch + first;
    writeChunk(target, (batch * source.lines + line) * chunks.columns + place.column, source.array,
               [&](int element) { return first + element < source.length ? start + element : -1; });
  }
};

}  // namespace

AlignedLines::AlignedLines(CudaContext& context, const StridedLines& lines, OperandReuse reuse) {
  const DType dtype = arithmeticType(lines.array.dtype, context.traits());
  const int chunk = chunkLength(dtype);
  paddedLength_ = checkedInt(roundUp(lines.length, chunk), "elements in a row");

  StridedLines source = lines;
  if (source.lines == 1) source.pitch = paddedLength_;
  if (source.batch == 1 || source.batchStride == 0) source.batch = 1, source.batchStride = 0;
  data_ = source.array.data;
  batchStride_ = source.batchStride;
  pitch_ = source.pitch;
  const bool isWhole = (source.length | source.pitch | source.batchStride) % chunk == 0;
  if (isWhole && isAligned(data_, kVectorBytes) && dtype == source.array.dtype) return;

  pitch_ = paddedLength_;
  batchStride_ = source.batch == 1 ? 0 : source.lines * pitch_;
  const int64_t elements = source.batch * source.lines * pitch_;
  const auto fill = [&](void* target) {
    const ColumnTiling chunks(paddedLength_ / chunk, kBlockThreads);
    const int64_t blocksDown = ceilDiv(source.lines, chunks.height);
    context.host().noteKernel(PadLines::kName);
    submitHelperJob<PadLines>(context, {{source, {target, dtype}, chunks, Divider(blocksDown)},
                                        chunks.grid(source.batch * blocksDown).blocks,
                                        elements * (sizeOf(source.array.dtype) + sizeOf(dtype))});
  };
  data_ = copy_.obtain(context, reuse, OperandCopy::Layout::Padded, source.array,
                       {source.batch, source.lines, source.length, source.batchStride, source.pitch},
                       elements * sizeOf(dtype), fill);
}

}  // namespace halfcore::cuda
