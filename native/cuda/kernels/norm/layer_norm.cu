// A row lies in the registers of a team of threads, so each way is one pass. A thread keeps the same eight columns
// through all its rows, and with them its weights and its sums for their gradients.
#include <algorithm>

#include "cuda/kernels/common/vectors.cuh"
#include "cuda/kernels/norm/parameter_sums.h"
#include "math/moments.h"

namespace halfcore::cuda {
namespace {

constexpr int kMostThreads = kLongestNormalisedRow / kVectorWidth;

struct TeamTiling {
  int64_t rows;
  int length;
  Divider lanes;  // Of a team: part of a warp, or whole ones.
  int teams, steps;

  TeamTiling(const DeviceTraits& device, int64_t rowCount, int rowLength, int mostSteps)
      : rows(rowCount), length(rowLength) {
    constexpr int kBlocksPerMultiprocessor = 2;
    const int vectors = ceilDiv(length, kVectorWidth);
    lanes = Divider(vectors <= kWarpSize ? 1 << ceilLog2(vectors) : roundUp(vectors, kWarpSize));
    // A large block loads the weights, and stores their gradients, for more rows at once.
    teams = (rows * lanes.divisor() >= int64_t{device.multiprocessors} * kMostThreads
                 ? kMostThreads
                 : std::max(kBlockThreads, lanes.divisor())) /
            lanes.divisor();
    steps = static_cast<int>(
        std::clamp<int64_t>(ceilDiv(rows, teams * device.multiprocessors * kBlocksPerMultiprocessor), 1, mostSteps));
  }

  LaunchShape grid() const { return {ceilDiv(rows, teams * steps), teams * lanes.divisor()}; }
};

class TeamMember {
 public:
  int team, column;
  AnyVectors vectors;

  HC_DEVICE explicit TeamMember(const TeamTiling& tiling)
      : team(threadIdx.x),
        column(peel(team, tiling.lanes) * kVectorWidth),
        vectors(tiling.length, column),
        tiling_(tiling) {}

  HC_DEVICE bool has(int lane) const { return column + lane < tiling_.length; }
  HC_DEVICE int64_t rowAt(int step) const {
    return (int64_t{blockIdx.x} * tiling_.steps + step) * tiling_.teams + team;
  }
  HC_DEVICE bool worksAt(int step) const { return has(0) && step < tiling_.steps && rowAt(step) < tiling_.rows; }
  HC_DEVICE int64_t indexAt(int step) const { return rowAt(step) * tiling_.length + column; }
  HC_DEVICE RawVec8 fetch(Array array, int step) const {
    return worksAt(step) ? vectors.fetch(array, indexAt(step)) : RawVec8{};
  }

  // The block reads the vector once for all its teams. The whole block must call it.
  HC_DEVICE Vec8 columnsOf(const float* optional, float otherwise) const {
    if (optional == nullptr) return packOf<kVectorWidth>([&](int) { return otherwise; });
    for (int at = threadIdx.x; at < tiling_.lanes.divisor() * kVectorWidth; at += blockDim.x)
      table()[at] = at < tiling_.length ? optional[at] : 0.0f;
    __syncthreads();
    const Vec8 columns = loadPack<kVectorWidth>(floatArray(table()), column);
    __syncthreads();
    return columns;
  }

  // Two means over the team's row, from each thread's sums. The whole block must call it.
  HC_DEVICE float2 meansOf(float first, float second) const {
    __shared__ float2 ofWarps[kMostThreads / kWarpSize];
    const int lanes = tiling_.lanes.divisor();
    float2 total{sumOfLanes(first, min(lanes, kWarpSize)), sumOfLanes(second, min(lanes, kWarpSize))};
    if (lanes > kWarpSize) {
      if (laneIndex() == 0) ofWarps[threadIdx.x / kWarpSize] = total;
      __syncthreads();
      total = {};
      for (int warp = team * lanes / kWarpSize; warp < (team + 1) * lanes / kWarpSize; ++warp)
        total = {total.x + ofWarps[warp].x, total.y + ofWarps[warp].y};
      __syncthreads();
    }
    const auto count = static_cast<float>(tiling_.length);
    return {total.x / count, total.y / count};
  }

  // Adds up the teams' vectors, into a row. The whole block must call it.
  HC_DEVICE void storeTotals(const Vec8& sums, float* row) const {
    storePack(floatArray(table()), threadIdx.x * kVectorWidth, sums);
    __syncthreads();
    for (int at = threadIdx.x; at < tiling_.length; at += blockDim.x) {
      float total = 0;
      for (int each = 0; each < tiling_.teams; ++each)
        total += table()[each * tiling_.lanes.divisor() * kVectorWidth + at];
      row[at] = total;
    }
    __syncthreads();
  }

 private:
  HC_DEVICE static float* table() {
    __shared__ alignas(16) float floats[kMostThreads * kVectorWidth];
    return floats;
  }

  const TeamTiling& tiling_;
};

__global__ void __launch_bounds__(kMostThreads) normaliseLayer(const LayerNormParams params, const TeamTiling tiling) {
  const TeamMember member(tiling);
  const Vec8 weight = member.columnsOf(params.weight, 1), bias = member.columnsOf(params.bias, 0);
  RawVec8 next = member.fetch(params.x, 0);
#pragma unroll 1
  for (int step = 0; step < tiling.steps; ++step) {
    const Vec8 x = member.vectors.widen(params.x, next);
    next = member.fetch(params.x, step + 1);
    const Vec8 ones = packOf<kVectorWidth>([](int) { return 1.0f; });
    const float rough = member.meansOf(dot(x, ones), 0).x;
    // The distances also tell what the mean lost to rounding.
    const Vec8 distances = packOf<kVectorWidth>([&](int lane) { return member.has(lane) ? x[lane] - rough : 0.0f; });
    const auto [correction, meanSquare] = member.meansOf(dot(distances, ones), dot(distances, distances));
    if (!member.worksAt(step)) continue;
    const float mean = rough + correction;
    const float invStd = math::inverseStd(math::greater(meanSquare - correction * correction, 0.0f), params.eps);
    member.vectors.store(params.y, member.indexAt(step), packOf<kVectorWidth>([&](int lane) {
                           return fmaf((distances[lane] - correction) * invStd, weight[lane], bias[lane]);
                         }));
    if (member.column != 0) continue;
    params.mean[member.rowAt(step)] = mean;
    params.invStd[member.rowAt(step)] = invStd;
  }
}

__global__ void __launch_bounds__(kMostThreads)
    differentiateLayer(const LayerNormBackwardParams params, const TeamTiling tiling, const ParameterSums sums) {
  struct Fetched {
    RawVec8 x, gradient;
    float mean, invStd;
  };
  const TeamMember member(tiling);
  const auto fetch = [&](int step) {
    if (!member.worksAt(step)) return Fetched{};
    return Fetched{member.fetch(params.x, step), member.fetch(params.gradient, step), params.mean[member.rowAt(step)],
                   params.invStd[member.rowAt(step)]};
  };
  const Vec8 weight = member.columnsOf(params.weight, 1);
  Vec8 biasSums{}, weightSums{};
  Fetched next = fetch(0);
#pragma unroll 1
  for (int step = 0; step < tiling.steps; ++step) {
    const Vec8 x = member.vectors.widen(params.x, next.x);
    const Vec8 gradient = member.vectors.widen(params.gradient, next.gradient);
    const float invStd = next.invStd;
    const Vec8 normalised =
        packOf<kVectorWidth>([&](int lane) { return member.has(lane) ? (x[lane] - next.mean) * invStd : 0.0f; });
    next = fetch(step + 1);
    addPack(biasSums, gradient);
#pragma unroll
    for (int lane = 0; lane < kVectorWidth; ++lane)
      weightSums[lane] = fmaf(gradient[lane], normalised[lane], weightSums[lane]);
    const Vec8 g = packOf<kVectorWidth>([&](int lane) { return __fmul_rn(gradient[lane], weight[lane]); });
    const float2 means = member.meansOf(dot(gradient, weight), dot(g, normalised));
    if (!member.worksAt(step)) continue;
    member.vectors.store(params.gradX, member.indexAt(step), packOf<kVectorWidth>([&](int lane) {
                           return (g[lane] - fmaf(normalised[lane], means.y, means.x)) * invStd;
                         }));
  }
  if (params.gradBias == nullptr) return;
  member.storeTotals(biasSums, sums.ofBias(blockIdx.x));
  member.storeTotals(weightSums, sums.ofWeight(blockIdx.x));
}

}  // namespace

void layerNorm(CudaContext& context, const LayerNormParams& params) {
  constexpr int kMostSteps = 16;  // Enough to repay loading the weights.
  const TeamTiling tiling(context.traits(), params.rows, params.length, kMostSteps);
  context.host().noteKernel("layerNorm.forward");
  context.launch(normaliseLayer, tiling.grid(), params, tiling);
}

void layerNormBackward(CudaContext& context, const LayerNormBackwardParams& params) {
  constexpr int kMostSteps = 256;  // Keeps each running sum short.
  const TeamTiling tiling(context.traits(), params.rows, params.length, kMostSteps);
  const int64_t parts = params.gradBias != nullptr ? tiling.grid().blocks : 0;
  const Scratch memory(context.host(), ParameterSums::bytesFor(parts, params.length));
  const ParameterSums sums{memory.as<float>(), parts, params.length};
  context.host().noteKernel("layerNorm.backward");
  context.launch(differentiateLayer, tiling.grid(), params, tiling, sums);
  sums.finish(context, params);
}

}  // namespace halfcore::cuda
