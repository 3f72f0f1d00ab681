// A warp takes 256 channels of one bin or, going backward, of one pixel, which gathers from the boxes that cover it.
#include "cuda/kernels/common/vectors.cuh"
#include "cuda/kernels/kernels.h"
#include "math/sampling.h"

namespace halfcore::cuda {
namespace {

using math::PixelRange;
using math::Roi;

constexpr int kWarpChannels = kWarpSize * kVectorWidth;

// A warp for each stretch of channels of each cell of [count, rows, columns].
struct WarpGrid {
  int warps;
  Divider stretches, columns, rows;

  WarpGrid(int64_t count, int rowCount, int columnCount, int channels)
      : warps(checkedInt(count * rowCount * columnCount * ceilDiv(channels, kWarpChannels), "bins or pixels")),
        stretches(ceilDiv(channels, kWarpChannels)),
        columns(columnCount),
        rows(rowCount) {}

  LaunchShape shape() const { return threadsFor(int64_t{warps} * kWarpSize); }
};

class WarpCell {
 public:
  int number, row, column;

  HC_DEVICE WarpCell(const WarpGrid& grid, int channels)
      : number(static_cast<int>(itemIndex() / kWarpSize)),
        channels_(channels),
        channel_(peel(number, grid.stretches) * kWarpChannels + laneIndex() * kVectorWidth),
        cell_(number),
        vectors_(channels, channel_) {
    column = peel(number, grid.columns);
    row = peel(number, grid.rows);
  }

  HC_DEVICE bool leads() const { return channel_ == 0; }
  HC_DEVICE Vec8 load(Array array, int64_t cell) const {
    return channel_ < channels_ ? vectors_.load(array, cell * channels_ + channel_) : Vec8{};
  }
  HC_DEVICE void store(Array array, const Vec8& values) const {
    if (channel_ < channels_) vectors_.store(array, int64_t{cell_} * channels_ + channel_, values);
  }

 private:
  int channels_, channel_, cell_;
  AnyVectors vectors_;
};

// The sum of weightAt(i) * termAt(i), in order. The lanes work out 32 weights at once, and the warp skips those of 0.
template <class WeightAt, class TermAt>
HC_DEVICE Vec8 sumWeighted(PixelRange range, WeightAt weightAt, TermAt termAt) {
  Vec8 sum{};
#pragma unroll 1
  for (int first = range.begin; first < range.end; first += kWarpSize) {
    const float weight = first + laneIndex() < range.end ? weightAt(first + laneIndex()) : 0.0f;
#pragma unroll 1
    for (unsigned waiting = __ballot_sync(kWholeWarp, weight != 0); waiting != 0; waiting &= waiting - 1) {
      const int lane = __ffs(waiting) - 1;
      addScaled(sum, __shfl_sync(kWholeWarp, weight, lane), termAt(first + lane));
    }
  }
  return sum;
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    poolBins(const RoiAlignParams params, const WarpGrid grid, RangeFault* fault) {
  if (itemIndex() / kWarpSize >= grid.warps) return;
  const WarpCell bin(grid, params.channels);
  const Roi roi(params, bin.number);
  if (roi.image == Roi::kBadImage && bin.leads()) fault->raise(RangeFault::kRoi, bin.number, params.batch);
  if (!roi.readsImage()) return bin.store(params.y, packOf<kVectorWidth>([&](int) { return roi.filler(); }));
  const PixelRange columns = roi.across.pixelsOf(bin.column, bin.column + 1);
  const auto sumRow = [&](int row) {
    const int start = (roi.image * params.height + row) * params.width;
    return sumWeighted(
        columns, [&](int column) { return roi.across.weightOf(bin.column, column); },
        [&](int column) { return bin.load(params.x, start + column); });
  };
  bin.store(params.y, sumWeighted(
                          roi.down.pixelsOf(bin.row, bin.row + 1),
                          [&](int row) { return roi.down.weightOf(bin.row, row); }, sumRow));
}

// The pixels that a box may read. Its rows are numbered through the whole batch.
struct alignas(16) Cover {
  PixelRange rows, columns;
};

__global__ void __launch_bounds__(kBlockThreads) findCovers(const RoiAlignParams params, Cover* covers) {
  if (itemIndex() >= params.boxes) return;
  const Roi roi(params, itemIndex());
  const PixelRange rows = roi.down.pixelsOf(0, params.binsDown);
  const int top = roi.image * params.height;
  covers[itemIndex()] =
      roi.readsImage() ? Cover{{top + rows.begin, top + rows.end}, roi.across.pixelsOf(0, params.binsAcross)} : Cover{};
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    gatherBins(const RoiAlignParams params, const WarpGrid grid, const Cover* covers) {
  if (itemIndex() / kWarpSize >= grid.warps) return;
  const WarpCell pixel(grid, params.channels);
  const auto isCovered = [&](int box) {
    const Cover cover = covers[box];
    return cover.rows.contains(pixel.number * params.height + pixel.row) && cover.columns.contains(pixel.column) ? 1.0f
                                                                                                                 : 0.0f;
  };
  const auto sumBox = [&](int box) {
    const Roi roi(params, box);
    const auto sumBins = [&](int down) {
      const int64_t start = (int64_t{box} * params.binsDown + down) * params.binsAcross;
      return sumWeighted(
          {0, params.binsAcross}, [&](int across) { return roi.across.weightOf(across, pixel.column); },
          [&](int across) { return pixel.load(params.y, start + across); });
    };
    return sumWeighted({0, params.binsDown}, [&](int down) { return roi.down.weightOf(down, pixel.row); }, sumBins);
  };
  pixel.store(params.x, sumWeighted({0, params.boxes}, isCovered, sumBox));
}

}  // namespace

void roiAlign(CudaContext& context, const RoiAlignParams& params) {
  if (!params.backward) {
    const WarpGrid grid(params.boxes, params.binsDown, params.binsAcross, params.channels);
    context.host().noteKernel("roiAlign.forward");
    return context.launch(poolBins, grid.shape(), params, grid, context.watchRanges());
  }
  const WarpGrid grid(params.batch, params.height, params.width, params.channels);
  const Scratch covers(context.host(), params.boxes * sizeof(Cover));
  context.host().noteKernel("roiAlign.backward");
  context.launch({"roiAlign.covers", covers.roundTripBytes()}, findCovers, threadsFor(params.boxes), params,
                 covers.as<Cover>());
  context.launch(gatherBins, grid.shape(), params, grid, covers.as<Cover>());
}

}  // namespace halfcore::cuda
