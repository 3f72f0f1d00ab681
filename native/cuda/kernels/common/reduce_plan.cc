#include "cuda/kernels/common/reduce_plan.h"

#include <numeric>

namespace halfcore::cuda {
namespace {

constexpr int kUsualSteps = 8;

// Long chunks cost the least to merge. Short ones are for a card that would otherwise stand mostly idle.
int64_t chunksFor(const LineTiling& tiling, const DeviceTraits& traits) {
  constexpr int64_t kLongSteps = 2 * int64_t{kUsualSteps}, kShortSteps = kUsualSteps / 2;
  const int64_t steps = tiling.lines.length / tiling.lanes();
  const auto chunksOf = [&](int64_t fewestSteps, int64_t blocksPerMultiprocessor) {
    return std::min(traits.multiprocessors * blocksPerMultiprocessor / tiling.blocks(), steps / fewestSteps);
  };
  return steps < kLongSteps ? 1 : std::max({int64_t{1}, chunksOf(kLongSteps, 8), chunksOf(kShortSteps, 2)});
}

}  // namespace

ReducePlan planReduce(Lines lines, int widestPack, const DeviceTraits& traits) {
  constexpr int kMostNeighbouringElements = 128;  // More would leave few lanes for the last block to merge with.
  Lines packs = lines;
  int64_t& run = packs.inner == 1 ? packs.length : packs.inner;
  const auto common = static_cast<int>(std::gcd(run, widestPack));
  const int width = common >= 4 ? common : 1;
  run /= width;

  LineTiling tiling(packs, kUsualSteps, std::min(kWarpSize, kMostNeighbouringElements / width));
  tiling.cutInto(roundUp(ceilDiv(packs.length, chunksFor(tiling, traits)), tiling.lanes()));
  const int chunks = tiling.chunks.divisor();
  const auto ending = chunks > 1 ? ReducePlan::Ending::LastBlock : ReducePlan::Ending::None;
  return {lines, width, tiling, {lines.outer, chunks, lines.inner}, ending};
}

// Rows that are not whole packs, such as those of 810 channels, are folded: a few neighbouring rows count as one wide
// row, and each gives partial sums of its own. Those of one line then lie in several groups of blocks.
ReducePlan planSum(Lines lines, const DeviceTraits& traits) {
  constexpr int64_t kShortestFoldedLine = 256;
  constexpr int64_t kWorthASecondLaunch = 1 << 16;
  const int64_t rows = ReducePlan::kWidestPack / std::gcd(lines.inner, ReducePlan::kWidestPack);
  const bool folds = rows > 1 && lines.inner > 1 && lines.length % rows == 0 && lines.length >= kShortestFoldedLine &&
                     lines.outer * lines.length * lines.inner >= kWorthASecondLaunch;
  if (!folds) return planReduce(lines, ReducePlan::kWidestPack, traits);
  ReducePlan plan = planReduce({lines.outer, lines.length / rows, lines.inner * rows}, ReducePlan::kWidestPack, traits);
  plan.partials = {lines.outer, plan.partials.length * rows, lines.inner};
  plan.ending = ReducePlan::Ending::SecondKernel;
  return plan;
}

}  // namespace halfcore::cuda
