#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/epilogue/pack_epilogue.cuh"
#include "cuda/kernels/gemm/gemm.h"

namespace halfcore::cuda {
namespace {

constexpr int kWidth = 4;
using Sums = Pack<kWidth>;

struct SplitLayout {
  const float* partials;
  int splits, packs;  // Packs in one split.
  int laneShift;      // Threads that share one pack's splits.
  bool transposed, storesPacks;
  Divider packsPerLine, lines;
};

// Rows are whole pairs of packs, so neighbouring threads share a byte of the mask.
HC_DEVICE void storeThroughEpilogue(const Output& out, int channel, int64_t index, const Sums& sums) {
  const uint32_t own = PackEpilogue<kWidth>::from(channel, out.epilogue, out.array).storeSums(index, sums);
  if (out.epilogue.mask == nullptr) return;
  const uint32_t other = __shfl_xor_sync(3U << (laneIndex() & ~1), own, 1);
  if (laneIndex() % 2 == 0) out.epilogue.mask[index >> 3] = own | other << kWidth;
}

HC_DEVICE void addSplits(const Gemm& problem, const SplitLayout& layout, int block) {
  const int lanes = 1 << layout.laneShift;
  const int packsPerBlock = kBlockThreads >> layout.laneShift;
  const int lane = threadIdx.x >> (ceilLog2(kBlockThreads) - layout.laneShift);
  const int pack = block * packsPerBlock + (threadIdx.x & (packsPerBlock - 1));
  Sums sums{};
  if (pack < layout.packs) {
#pragma unroll 4
    for (int split = lane; split < layout.splits; split += lanes) {
      addPack(sums, loadPack<kWidth>(floatArray(layout.partials), (int64_t{split} * layout.packs + pack) * kWidth));
    }
  }
  sums = mergeLanes(sums, lane, lanes, packsPerBlock, [](Sums a, const Sums& b) {
    addPack(a, b);
    return a;
  });
  if (lane != 0 || pack >= layout.packs) return;

  int batch = pack;
  const int first = peel(batch, layout.packsPerLine) * kWidth;
  const int line = peel(batch, layout.lines);
  const auto rowOf = [&](int at) { return layout.transposed ? first + at : line; };
  const auto columnOf = [&](int at) { return layout.transposed ? line : first + at; };
  const auto exists = [&](int at) { return rowOf(at) < problem.m && columnOf(at) < problem.n; };
  const auto offsetOf = [&](int at) {
    return batch * problem.out.batchStride + problem.out.offsetOfRow(rowOf(at)) +
           columnOf(at) * problem.out.columnStride;
  };

  if (problem.bias.data != nullptr) {
    addPack(sums, packOf<kWidth>([&](int at) { return exists(at) ? problem.bias.at(batch, columnOf(at)) : 0.0f; }));
  }
  activatePack(problem.activation, sums);
  if (!problem.out.epilogue.isEmpty())
    return storeThroughEpilogue(problem.out, problem.channelOf(batch, first), offsetOf(0), sums);
  if (layout.storesPacks) return storePack(problem.out.array, offsetOf(0), sums);
#pragma unroll
  for (int at = 0; at < kWidth; ++at) {
    if (exists(at)) storePack<1>(problem.out.array, offsetOf(at), {sums[at]});
  }
}

struct AddSplits {
  static constexpr const char* kName = "gemm.addSplits";
  Gemm problem;
  SplitLayout layout;

  HC_DEVICE void run(int block) const { addSplits(problem, layout, block); }
};

// Then it touches only the partial sums and the output, so a graph can put it off.
bool onlyAdds(const Gemm& problem) {
  return problem.bias.data == nullptr && problem.activation.kind == Activation::Kind::None &&
         problem.out.epilogue.isEmpty();
}

}  // namespace

SplitSums::SplitSums(CudaContext& context, const Gemm& problem, int splits, bool transposed)
    : context_(context),
      problem_(problem),
      splits_(splits),
      transposed_(transposed),
      lines_(transposed ? problem.n : problem.m),
      pitch_(roundUp(transposed ? problem.m : problem.n, kWidth)),
      storage_(context.host(), sizeof(float) * splits * problem.batch * lines_ * pitch_) {}

Output SplitSums::partials() const {
  const int64_t matrix = int64_t{lines_} * pitch_;
  Output out = Output::matrix(floatArray(storage_.as<float>()), problem_.m, matrix, transposed_ ? 1 : pitch_,
                              transposed_ ? pitch_ : 1);
  out.splitStride = problem_.batch * matrix;
  return out;
}

void SplitSums::finish() const {
  constexpr int kSplitsPerLane = 4;
  constexpr int kMostLanes = 32;
  Output along = problem_.out;
  if (transposed_) std::swap(along.rowStride, along.columnStride);
  const SplitLayout layout{.partials = storage_.as<float>(),
                           .splits = splits_,
                           .packs = checkedInt(partials().splitStride / kWidth, "vectors of partial sums"),
                           .laneShift = ceilLog2(std::min(ceilDiv(splits_, kSplitsPerLane), kMostLanes)),
                           .transposed = transposed_,
                           .storesPacks = along.hasAlignedRuns(transposed_ ? problem_.m : problem_.n, kWidth),
                           .packsPerLine = Divider(pitch_ / kWidth),
                           .lines = Divider(lines_)};
  const SizedJob<AddSplits> job{
      {problem_, layout}, ceilDiv(layout.packs, kBlockThreads >> layout.laneShift), storage_.roundTripBytes()};
  if (!onlyAdds(problem_)) return launchHelperJob(context_, job);
  submitHelperJob(context_, job);
  if (Recorder* recorder = context_.recorder()) recorder->lastJobWritesResult(layout.partials);
}

}  // namespace halfcore::cuda
