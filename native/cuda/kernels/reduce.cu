#include "cuda/kernels/reduce.h"

#include "cuda/kernels/common/arrivals.cuh"
#include "cuda/kernels/common/line_tiling.cuh"
#include "cuda/kernels/common/row_registers.cuh"
#include "cuda/kernels/fused/fused.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

using Kind = ReduceParams::Kind;

// A rule turns each element into a State, merges two States, and stores the last one.

struct FloatSum {
  using State = float;
  HC_DEVICE static State empty() { return 0; }
  HC_DEVICE static State of(Kind kind, float value, float center, int64_t) {
    if (kind == Kind::Sum) return value;
    return kind == Kind::SumSquares ? (value - center) * (value - center) : math::exp(value - center);
  }
  HC_DEVICE static State merge(Kind, State a, State b) { return a + b; }
  HC_DEVICE static void store(const ReduceParams& params, int64_t line, State sum, RangeFault*) {
    math::storeFloat(params.out.data, params.out.dtype, line, sum * params.scale);
  }
};

struct IntegerSum {
  using State = uint64_t;
  HC_DEVICE static State empty() { return 0; }
  HC_DEVICE static State of(Kind, int64_t value, float, int64_t) { return value; }
  HC_DEVICE static State merge(Kind, State a, State b) { return a + b; }
  HC_DEVICE static void store(const ReduceParams& params, int64_t line, State sum, RangeFault* fault) {
    const auto total = static_cast<int64_t>(sum);
    const Array out = params.out;
    math::storeInteger(out.data, out.dtype, line,
                       out.dtype == DType::Int32 ? fault->narrowSum(RangeFault::kSum, total) : total);
  }
};

template <class Value>
struct Best {
  struct State {
    Value value;
    int64_t position;  // Negative when there is none yet.
  };
  HC_DEVICE static State empty() { return {0, -1}; }
  HC_DEVICE static State of(Kind, Value value, float, int64_t position) { return {value, position}; }
  HC_DEVICE static bool beats(Kind kind, Value a, Value b) {
    const bool wantsGreatest = kind == Kind::Max || kind == Kind::ArgMax;
    return (wantsGreatest ? a > b : a < b) || (math::isNan(a) && !math::isNan(b));
  }
  HC_DEVICE static State merge(Kind kind, State a, State b) {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    const bool keepsA = a.position < b.position ? !beats(kind, b.value, a.value) : beats(kind, a.value, b.value);
    return keepsA ? a : b;
  }
  HC_DEVICE static void store(const ReduceParams& params, int64_t line, State best, RangeFault*) {
    const Array out = params.out;
    if (params.kind == Kind::ArgMax || params.kind == Kind::ArgMin) {
      math::storeInteger(out.data, out.dtype, line, best.position);
    } else if constexpr (std::is_same_v<Value, float>) {
      math::storeFloat(out.data, out.dtype, line, best.value);
    } else {
      math::storeInteger(out.data, out.dtype, line, best.value);
    }
  }
};

// A reader loads kWidth neighbouring elements.

template <DType kDType, int kPackWidth>
struct PackReader {
  static constexpr int kWidth = kPackWidth;
  HC_DEVICE static Pack<kWidth> load(Array in, int64_t pack) {
    return loadPack<kWidth>({in.data, kDType}, pack * kWidth);
  }
};

struct FloatReader {
  static constexpr int kWidth = 1;
  HC_DEVICE static Pack<1> load(Array in, int64_t index) { return loadPack<1>(in, index); }
};

struct IntegerReader {
  static constexpr int kWidth = 1;
  struct Element {
    int64_t value;
    HC_DEVICE int64_t operator[](int) const { return value; }
  };
  HC_DEVICE static Element load(Array in, int64_t index) { return {math::loadInteger(in.data, in.dtype, index)}; }
};

// Follows a ReducePlan. fused/sum_writer.cc adds in this very order.
template <class Rule, class Reader>
__global__ void __launch_bounds__(kBlockThreads, 3)
    reduceChunks(const ReduceParams params, const LineTiling tiling, typename Rule::State* partials, uint32_t* arrivals,
                 RangeFault* fault) {
  using State = typename Rule::State;
  constexpr int kWidth = Reader::kWidth;
  constexpr int kStepsPerBlock = ReducePlan::kStepsPerBlock;
  const LineShare share(tiling);
  const bool alongLine = params.lines.inner == 1;
  const auto merge = [&](State a, State b) { return Rule::merge(params.kind, a, b); };
  const auto lineOf = [&](int lane) { return alongLine ? share.line : share.line * kWidth + lane; };

  State totals[kWidth];
  float centers[kWidth];
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) {
    totals[lane] = Rule::empty();
    centers[lane] = params.center != nullptr && share.exists() ? params.center[lineOf(lane)] : 0.0f;
  }

  for (int64_t first = share.begin + share.lane; first < share.end; first += kStepsPerBlock * tiling.lanes()) {
    const auto steps =
        static_cast<int>(min(int64_t{kStepsPerBlock}, ((share.end - first - 1) >> tiling.laneShift) + 1));
    State block[kWidth];
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) block[lane] = Rule::empty();
#pragma unroll 2
    for (int step = 0; step < steps; ++step) {
      const int64_t position = first + step * tiling.lanes();
      const auto values = Reader::load(params.in, share.indexOf(position));
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        const int64_t place = alongLine ? position * kWidth + lane : position;
        block[lane] = merge(block[lane], Rule::of(params.kind, values[lane], centers[lane], place));
      }
    }
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) totals[lane] = merge(totals[lane], block[lane]);
  }

#pragma unroll
  for (int lane = 1; lane < kWidth; ++lane) totals[0] = alongLine ? merge(totals[0], totals[lane]) : totals[0];
  const auto forEachTotal = [&](auto visit) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (lane == 0 || !alongLine) visit(lane, totals[lane]);
    }
  };
  const auto partialsOf = [&](int chunk) { return partials + share.indexOfChunk(chunk) * (alongLine ? 1 : kWidth); };

  // The last block of a line's chunks goes round again, with their totals in place of its own.
#pragma unroll 1
  for (bool isPartial = partials != nullptr;; isPartial = false) {
    forEachTotal([&](int, State& total) { total = share.merge(total, merge); });
    if (!isPartial) break;
    if (share.leads()) forEachTotal([&](int lane, State total) { partialsOf(share.chunk)[lane] = total; });
    if (arrivals == nullptr || !blockArrivesLast(arrivals + share.lineGroup, tiling.chunks.divisor())) return;
    forEachTotal([&](int, State& total) { total = Rule::empty(); });
    const int chunks = share.exists() ? tiling.chunks.divisor() : 0;
#pragma unroll 2
    for (int chunk = share.lane; chunk < chunks; chunk += tiling.lanes()) {
      forEachTotal([&](int lane, State& total) { total = merge(total, partialsOf(chunk)[lane]); });
    }
  }
  if (share.leads()) forEachTotal([&](int lane, State total) { Rule::store(params, lineOf(lane), total, fault); });
}

__global__ void __launch_bounds__(kBlockThreads)
    addPartials(const LineTiling tiling, const float* __restrict__ partials, Array out, float scale) {
  const LineShare share(tiling);
  float total = 0;
#pragma unroll 8
  for (int position = share.lane; position < share.end; position += tiling.lanes())
    total += partials[share.indexOf(position)];
  total = share.merge(total, Plus());
  if (share.leads()) math::storeFloat(out.data, out.dtype, share.line, total * scale);
}

// The least of a row is the greatest of its negation.
template <bool kStaged>
__global__ void __launch_bounds__(kBlockThreads) findBestOfRows(const ReduceParams params, const RowTeams teams) {
  const RowMember<kStaged> member(teams);
  const float sign = params.kind == Kind::Max || params.kind == Kind::ArgMax ? 1.0f : -1.0f;
  const auto values = member.load(params.in, sign * -INFINITY);
  float result = sign * member.merge([&](int slot) { return sign * values[slot]; },
                                     [](float a, float b) { return math::greater(a, b); });
  if (params.kind == Kind::ArgMax || params.kind == Kind::ArgMin) {
    // Padding that ties with the best comes after it.
    const auto positionIfBest = [&, best = result](int slot) {
      return values[slot] == best || math::isNan(values[slot]) ? static_cast<float>(member.positionOf(slot)) : INFINITY;
    };
    result = member.merge(positionIfBest, [](float a, float b) { return fminf(a, b); });
  }
  if (member.leads()) math::storeFloat(params.out.data, params.out.dtype, member.row, result);
}

template <class Rule, class Reader>
void reduceWith(CudaContext& context, ReduceParams params, const ReducePlan& plan) {
  using State = typename Rule::State;
  params.lines = plan.lines;
  const Scratch partials(context.host(), plan.partialCount() * sizeof(State));
  RangeFault* fault = std::is_same_v<Rule, IntegerSum> ? context.watchRanges() : nullptr;
  context.host().noteKernel(plan.partialCount() > 0 ? "reduce.chunks" : "reduce.lines");
  context.launch(plan.ownHelp(partials), reduceChunks<Rule, Reader>, {plan.tiling.blocks()}, params, plan.tiling,
                 partials.as<State>(), plan.arrivalCounters(context), fault);
  finishSum(context, plan, partials, params.out, params.scale);
}

template <class Rule, int kWidestPack>
void reduceFloats(CudaContext& context, const ReduceParams& params) {
  const auto isAlignedFor = [&](int width) {
    return isAligned(params.in.data, std::min(kVectorBytes, width * sizeOf(params.in.dtype)));
  };
  const int widest = isAlignedFor(kWidestPack) ? kWidestPack : (isAlignedFor(4) ? 4 : 1);
  const bool isPlainSum = params.kind == Kind::Sum && params.center == nullptr && widest == ReducePlan::kWidestPack;
  const ReducePlan plan =
      isPlainSum ? planSum(params.lines, context.traits()) : planReduce(params.lines, widest, context.traits());
  if (plan.width == 1 && isPlainSum && trySumGenerated(context, params)) return;
  if (plan.width == 1) return reduceWith<Rule, FloatReader>(context, params, plan);
  withFloatType(params.in.dtype, [&](auto dtype) {
    if (plan.width == 4) return reduceWith<Rule, PackReader<dtype.value, 4>>(context, params, plan);
    reduceWith<Rule, PackReader<dtype.value, kWidestPack>>(context, params, plan);
  });
}

}  // namespace

void finishSum(CudaContext& context, const ReducePlan& plan, const Scratch& partials, Array out, float scale) {
  if (plan.ending != ReducePlan::Ending::SecondKernel) return;
  constexpr int kFloatsOfSector = 8;  // The lines are few and long, so each gets as many lanes as can be.
  const LineTiling tiling(plan.partials, 1, kFloatsOfSector);
  context.launch({"reduce.partials", partials.roundTripBytes()}, addPartials, {tiling.blocks()}, tiling,
                 partials.as<float>(), out, scale);
}

void reduce(CudaContext& context, const ReduceParams& params) {
  const bool sums = params.kind == Kind::Sum || params.kind == Kind::SumSquares || params.kind == Kind::SumExp;
  if (isFloat(params.in.dtype) && !sums && RowTeams::suit(params.lines, {params.in})) {
    context.host().noteKernel("reduce.rows");
    const RowTeams teams(params.lines);
    return context.launch(RowTeams::isStaged(params.lines) ? findBestOfRows<true> : findBestOfRows<false>, teams.grid(),
                          params, teams);
  }
  if (isFloat(params.in.dtype)) {
    // A best value has its position beside it, which leaves registers for only half as many.
    return sums ? reduceFloats<FloatSum, ReducePlan::kWidestPack>(context, params)
                : reduceFloats<Best<float>, 4>(context, params);
  }
  const ReducePlan plan = planReduce(params.lines, 1, context.traits());
  return sums ? reduceWith<IntegerSum, IntegerReader>(context, params, plan)
              : reduceWith<Best<int64_t>, IntegerReader>(context, params, plan);
}

}  // namespace halfcore::cuda
