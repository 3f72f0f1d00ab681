#include "cuda/kernels/common/reduce_plan.h"

#include <numeric>

namespace halfcore::cuda {

ReducePlan planReduce(Lines lines, int widestPack, const DeviceTraits& traits) {
  constexpr int kFewestSteps = 8;
  constexpr int64_t kBlocksPerMultiprocessor = 8;
  Lines packs = lines;
  int64_t& run = packs.inner == 1 ? packs.length : packs.inner;
  const auto common = static_cast<int>(std::gcd(run, widestPack));
  const int width = common >= 4 ? common : 1;
  run /= width;

  LineTiling tiling(packs, kFewestSteps);
  const int64_t wanted = traits.multiprocessors * kBlocksPerMultiprocessor / tiling.blocks();
  const int64_t possible = packs.length / tiling.lanes() / kFewestSteps / 2;
  tiling.cutInto(roundUp(ceilDiv(packs.length, std::max<int64_t>(1, std::min(wanted, possible))), tiling.lanes()));
  return {lines, width, tiling, {lines.outer, tiling.chunks.divisor(), lines.inner}};
}

// Rows that are not whole packs, such as those of 810 channels, are folded: a few neighbouring rows count as one wide
// row, and each gives partial sums of its own.
ReducePlan planSum(Lines lines, const DeviceTraits& traits) {
  constexpr int64_t kShortestFoldedLine = 256;
  constexpr int64_t kWorthASecondLaunch = 1 << 16;
  const int64_t rows = ReducePlan::kWidestPack / std::gcd(lines.inner, ReducePlan::kWidestPack);
  const bool folds = lines.inner > 1 && lines.length % rows == 0 && lines.length >= kShortestFoldedLine &&
                     lines.outer * lines.length * lines.inner >= kWorthASecondLaunch;
  if (!folds) return planReduce(lines, ReducePlan::kWidestPack, traits);
  ReducePlan plan = planReduce({lines.outer, lines.length / rows, lines.inner * rows}, ReducePlan::kWidestPack, traits);
  plan.partials = {lines.outer, plan.partials.length * rows, lines.inner};
  return plan;
}

}  // namespace halfcore::cuda
