#include "cuda/kernels/common/line_tiling.cuh"
#include "cuda/kernels/kernels.h"
#include "math/convert.h"

namespace halfcore::cuda {
namespace {

constexpr int kRun = 8;  // Neighbouring elements that a thread sums by itself.

// Value is float, or int64_t for the rest.
template <class Value>
HC_DEVICE Value load(Array in, int64_t index) {
  if constexpr (std::is_same_v<Value, float>) return math::loadFloat(in.data, in.dtype, index);
  return math::loadInteger(in.data, in.dtype, index);
}

HC_DEVICE void store(Array out, int64_t index, float value, RangeFault*) {
  math::storeRounded(out.data, out.dtype, index, value);
}

// Only the chunks' totals are Int64.
HC_DEVICE void store(Array out, int64_t index, int64_t value, RangeFault* fault) {
  if (out.dtype == DType::Int64) {
    static_cast<int64_t*>(out.data)[index] = value;
  } else {
    static_cast<int32_t*>(out.data)[index] = fault->narrowSum(RangeFault::kRunningSum, value);
  }
}

template <class Value>
HC_DEVICE Value sumOfEarlierLanes(const LineShare& share, Value value) {
  __shared__ Value sums[kBlockThreads];
  const int stride = share.tiling.laneStride();
  sums[threadIdx.x] = value;
  __syncthreads();
  for (int reach = 1; reach < share.tiling.lanes(); reach *= 2) {
    if (share.lane >= reach) value += sums[threadIdx.x - reach * stride];
    __syncthreads();
    sums[threadIdx.x] = value;
    __syncthreads();
  }
  return share.lane == 0 ? 0 : sums[threadIdx.x - stride];
}

template <class Value>
__global__ void __launch_bounds__(kBlockThreads) sumChunks(Array in, const LineTiling tiling, Value* totals) {
  const LineShare share(tiling);
  Value total = 0;
  share.forEach([&](int64_t, int64_t index) { total += load<Value>(in, index); });
  total = share.merge(total, Plus{});
  if (share.leads()) totals[share.indexOfChunk()] = total;
}

// `runningTotals` is the scan of the chunks' sums.
template <class Value>
__global__ void __launch_bounds__(kBlockThreads)
    scanChunks(Array in, Array out, const LineTiling tiling, const Value* runningTotals, RangeFault* fault) {
  const LineShare share(tiling);
  const int64_t first = share.begin + share.lane * kRun;
  Value sums[kRun];
  Value total = 0;
#pragma unroll
  for (int step = 0; step < kRun; ++step) {
    if (first + step < share.end) total += load<Value>(in, share.indexOf(first + step));
    sums[step] = total;
  }
  Value before = sumOfEarlierLanes(share, total);
  if (share.chunk > 0 && share.exists()) before += runningTotals[share.indexOfChunk() - tiling.lines.inner];
#pragma unroll
  for (int step = 0; step < kRun; ++step) {
    if (first + step < share.end) store(out, share.indexOf(first + step), before + sums[step], fault);
  }
}

// Sums each chunk, scans those sums in the same way, then scans each chunk. The order is fixed, unlike CUB's.
template <class Value>
void scanAs(CudaContext& context, Lines lines, Array in, Array out) {
  LineTiling tiling(lines, kRun);
  tiling.cutInto(tiling.lanes() * kRun);
  const Lines chunks{lines.outer, tiling.chunks.divisor(), lines.inner};
  const Scratch totals(context.host(),
                       chunks.length > 1 ? chunks.outer * chunks.length * chunks.inner * sizeof(Value) : 0);
  if (chunks.length > 1) {
    context.launch({"scan.totals", lines.outer * lines.length * lines.inner * sizeOf(in.dtype)}, sumChunks<Value>,
                   {tiling.blocks()}, in, tiling, totals.as<Value>());
    const Array inPlace{totals.as<Value>(), std::is_same_v<Value, float> ? DType::Float32 : DType::Int64};
    scanAs<Value>(context, chunks, inPlace, inPlace);
  }
  context.launch(scanChunks<Value>, {tiling.blocks()}, in, out, tiling, totals.as<Value>(),
                 isFloat(in.dtype) ? nullptr : context.watchRanges());
}

__global__ void __launch_bounds__(kBlockThreads) placeTruths(const CompactParams params, const int32_t* counts) {
  const int64_t position = itemIndex();
  if (position >= params.length || static_cast<const uint8_t*>(params.mask.data)[position] == 0) return;
  if (counts[position] <= params.count) params.positions[counts[position] - 1] = static_cast<int32_t>(position);
}

}  // namespace

void compact(CudaContext& context, const CompactParams& params) {
  context.host().noteKernel("compact.scan");
  const Scratch counts(context.host(), params.length * sizeof(int32_t));
  scanAs<int64_t>(context, {1, params.length, 1}, params.mask, {counts.as<int32_t>(), DType::Int32});
  context.launch({"compact.place", counts.roundTripBytes()}, placeTruths, threadsFor(params.length), params,
                 counts.as<int32_t>());
}

void scan(CudaContext& context, const ScanParams& params) {
  context.host().noteKernel("scan.chunks");
  if (isFloat(params.in.dtype)) return scanAs<float>(context, params.lines, params.in, params.out);
  scanAs<int64_t>(context, params.lines, params.in, params.out);
}

}  // namespace halfcore::cuda
