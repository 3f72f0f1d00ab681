#include "cuda/kernels/norm/partial_moments.h"

#include "cuda/kernels/common/arrivals.cuh"

namespace halfcore::cuda {
namespace {

using Moments = math::Moments<float>;

// A block takes one 32-byte sector of channels and one group of parts, which its lanes share.
constexpr int kChannels = 8;
constexpr int kLanes = kBlockThreads / kChannels;
constexpr int kGroupParts = 16 * kLanes;

HC_DEVICE Moments mergeInBlock(const PartialMoments& partials, int64_t first, int count, int64_t channel, bool exists) {
  const int lane = threadIdx.x / kChannels;
  const float origin = exists ? partials.originAt(first, channel) : 0.0f;
  const Moments own = partials.mergeFrom<4>(origin, first, channel, lane, exists ? count : 0, kLanes);
  Moments total =
      mergeLanes(own, lane, kLanes, kChannels, [](const Moments& a, const Moments& b) { return math::merge(a, b); });
  total.mean += origin;
  return total;
}

// If there are several groups, the last block to finish one merges them, through `groupTables`.
__global__ void __launch_bounds__(kBlockThreads)
    mergeMomentParts(const PartialMoments partials, Divider sectors, int groups, float* groupTables, uint32_t* arrivals,
                     float* moments) {
  const auto [group, sector] = sectors.divide(blockIdx.x);
  const int inSector = threadIdx.x % kChannels;
  const int64_t channel = int64_t{sector} * kChannels + inSector;
  const bool exists = channel < partials.channels;
  const bool leads = exists && threadIdx.x < kChannels;
  const int64_t first = int64_t{group} * kGroupParts;
  const auto count = static_cast<int>(min(int64_t{kGroupParts}, partials.parts - first));
  Moments total = mergeInBlock(partials, first, count, channel, exists);
  if (groups > 1) {
    const PartialMoments table = PartialMoments::tableAt(groupTables, sector, groups, kChannels);
    if (leads) table.set(group, inSector, total);
    if (!blockArrivesLast(arrivals + sector, groups)) return;
    total = mergeInBlock(table, 0, groups, inSector, exists);
  }
  if (leads) writeMoments(moments, partials.channels, channel, total);
}

}  // namespace

void mergeMoments(CudaContext& context, const PartialMoments& partials, float* moments) {
  const Divider sectors(ceilDiv(partials.channels, kChannels));
  const int groups = checkedInt(ceilDiv(partials.parts, kGroupParts), "groups of moments");
  const int64_t tables = groups > 1 ? sectors.divisor() : 0;
  const Scratch groupTables(context.host(), tables * PartialMoments::bytesFor(groups, kChannels));
  const int64_t bytes = PartialMoments::roundTripBytes(partials.parts, partials.channels) +
                        tables * PartialMoments::roundTripBytes(groups, kChannels);
  context.launch({"norm.mergeMoments", bytes}, mergeMomentParts, {int64_t{groups} * sectors.divisor()}, partials,
                 sectors, groups, groupTables.as<float>(), context.arrivalCounters(tables), moments);
}

}  // namespace halfcore::cuda
