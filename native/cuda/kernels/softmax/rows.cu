// Dense rows that stay in registers, so that each is read once, in vectors.
#include "cuda/kernels/common/row_registers.cuh"
#include "cuda/kernels/softmax/softmax.cuh"

namespace halfcore::cuda {
namespace {

using Kind = SoftmaxParams::Kind;

template <bool kStaged>
struct SoftmaxRow {
  using Member = RowMember<kStaged>;
  static constexpr int kSlots = Member::kSlots;
  typename Member::Slots shifted, raised;  // x - max, and its exponential.
  float max, total;

  HC_DEVICE SoftmaxRow(const Member& member, Array x) : shifted(member.load(x, -INFINITY)) {
    // A NaN that this maximum misses still reaches the total.
    max = member.merge([&](int slot) { return shifted[slot]; }, [](float a, float b) { return fmaxf(a, b); });
    shifted = packOf<kSlots>([&](int slot) { return shifted[slot] - max; });
    raised = packOf<kSlots>([&](int slot) { return math::exp(shifted[slot]); });
    total = member.merge([&](int slot) { return raised[slot]; }, Plus{});
  }
};

template <bool kStaged>
__global__ void __launch_bounds__(kBlockThreads, 3) softmaxRows(const SoftmaxParams params, const RowTeams teams) {
  constexpr int kSlots = kRowSlots<kStaged>;
  const RowMember<kStaged> member(teams);
  const SoftmaxRow<kStaged> row(member, params.x);
  const bool isLog = params.kind == Kind::LogSoftmax;
  const float share = 1.0f / row.total;
  Pack<kSlots> result = packOf<kSlots>([&](int slot) { return row.raised[slot] * share; });
  if (params.gradient.data != nullptr) {
    const Pack<kSlots> p = result, g = member.load(params.gradient, 0.0f);
    if (isLog) {
      const float total = member.merge([&](int slot) { return g[slot]; }, Plus{});
      result = packOf<kSlots>([&](int slot) { return g[slot] - p[slot] * total; });
    } else {
      const float total = member.merge([&](int slot) { return g[slot] * p[slot]; }, Plus{});
      result = packOf<kSlots>([&](int slot) { return p[slot] * (g[slot] - total); });
    }
  } else if (isLog) {
    const float logTotal = math::log(row.total);
    result = packOf<kSlots>([&](int slot) { return row.shifted[slot] - logTotal; });
  }
  member.store(params.out, result);
}

template <bool kStaged>
__global__ void __launch_bounds__(kBlockThreads, 3)
    crossEntropyRows(const SoftmaxParams params, const RowTeams teams, RangeFault* fault) {
  constexpr int kSlots = kRowSlots<kStaged>;
  const RowMember<kStaged> member(teams);
  const SmoothedLabel target(params, member.row, member.exists(), member.leads(), fault);
  const SoftmaxRow<kStaged> row(member, params.x);
  const auto weightOf = [&](int slot) {
    return member.has(slot) ? SmoothedLabel::weightOf(params, member.positionOf(slot)) : 0.0f;
  };

  if (params.gradient.data != nullptr) {
    const float share = target.total(params, [&] { return member.merge(weightOf, Plus{}); }) / row.total;
    const auto label = static_cast<int>(target.label);
    Pack<kSlots> excess = packOf<kSlots>([&](int slot) {
      return row.raised[slot] * share - (member.positionOf(slot) == label ? target.onLabel : 0.0f);
    });
    if (params.smoothing != 0)
      excess = packOf<kSlots>([&](int slot) { return excess[slot] - target.everywhere * weightOf(slot); });
    const float gradient = target.counts ? loadPack<1>(params.gradient, member.row)[0] : 0.0f;
    return member.store(params.out,
                        packOf<kSlots>([&](int slot) { return target.counts ? gradient * excess[slot] : 0.0f; }));
  }
  const float logTotal = math::log(row.total);
  const auto weighted = [&](int slot) {
    return member.has(slot) ? weightOf(slot) * (row.shifted[slot] - logTotal) : 0.0f;
  };
  const float spread = params.smoothing == 0 ? 0.0f : member.merge(weighted, Plus{});
  if (!member.leads()) return;
  if (!target.counts) return storePack<1>(params.out, member.row, {0.0f});
  const float picked = loadPack<1>(params.x, member.row * teams.length + target.label)[0];
  storePack<1>(params.out, member.row,
               {0.0f - target.onLabel * (picked - row.max - logTotal) - target.everywhere * spread});
}

}  // namespace

bool trySoftmaxOfRows(CudaContext& context, const SoftmaxParams& params) {
  const bool isLoss = params.kind == Kind::CrossEntropy;
  if (!RowTeams::suit(params.lines, {params.x, params.out, isLoss ? Array{} : params.gradient})) return false;
  const RowTeams teams(params.lines);
  const bool isStaged = RowTeams::isStaged(params.lines);
  context.host().noteKernel(isLoss ? "softmax.crossEntropy.rows" : "softmax.rows");
  if (isLoss) {
    context.launch(isStaged ? crossEntropyRows<true> : crossEntropyRows<false>, teams.grid(), params, teams,
                   context.watchRanges());
  } else {
    context.launch(isStaged ? softmaxRows<true> : softmaxRows<false>, teams.grid(), params, teams);
  }
  return true;
}

}  // namespace halfcore::cuda
