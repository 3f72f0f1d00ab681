// A row fits the first-level cache, so each way is one pass over memory.
#include "cpu/kernels/norm/parameter_sums.h"
#include "cpu/simd/functions.h"
#include "math/moments.h"

namespace halfcore::HC_ISA {
namespace {

struct TwoSums {
  Vec first = 0.0f, second = 0.0f;
};

// Calls add(sums, index, lanes) along a row, with several sums so that the additions overlap. Gives totals in all
// lanes.
template <class Add>
HC_INLINE TwoSums sumAlong(int64_t length, const Add& add) {
  constexpr int kChains = 4;
  TwoSums chains[kChains];
  int64_t start = 0;
  for (; start + kChains * kLanes <= length; start += kChains * kLanes) {
    HC_UNROLL
    for (int chain = 0; chain < kChains; ++chain) add(chains[chain], start + chain * kLanes, Whole{});
  }
  TwoSums total{(chains[0].first + chains[1].first) + (chains[2].first + chains[3].first),
                (chains[0].second + chains[1].second) + (chains[2].second + chains[3].second)};
  forEachVector(length - start, [&](int64_t index, auto lanes) HC_LAMBDA { add(total, start + index, lanes); });
  return {sumOfLanes(total.first), sumOfLanes(total.second)};
}

template <DType kDType>
void normaliseRows(const LayerNormParams params, int64_t begin, int64_t end) {
  const int64_t length = params.length;
  const auto count = static_cast<float>(length);
  for (int64_t row = begin; row < end; ++row) {
    const auto x = [&](int64_t c, auto lanes)
                       HC_LAMBDA { return load(params.x.data, kDType, row * length + c, lanes); };
    const Vec rough =
        sumAlong(length, [&](TwoSums& sums, int64_t c, auto lanes) HC_LAMBDA { sums.first = sums.first + x(c, lanes); })
            .first /
        count;
    // The distances also tell what the mean lost to rounding.
    const TwoSums spread = sumAlong(length, [&](TwoSums& sums, int64_t c, auto lanes) HC_LAMBDA {
      __builtin_prefetch(advance({params.x.data, kDType}, (row + 1) * length + c).data);
      Vec distance = x(c, lanes) - rough;
      if (kIsPart<decltype(lanes)>) distance = select(firstLanes(length - c), distance, 0.0f);
      sums = {sums.first + distance, fma(distance, distance, sums.second)};
    });
    const float correction = spread.first.lanes[0] / count;
    const float mean = params.mean[row] = rough.lanes[0] + correction;
    const float variance = math::greater(spread.second.lanes[0] / count - correction * correction, 0.0f);
    const float invStd = params.invStd[row] = math::inverseStd(variance, params.eps);
    withFloatType(params.y.dtype, [&](auto dtype) HC_LAMBDA {
      forEachVector(length, [&](int64_t c, auto lanes) HC_LAMBDA {
        const Vec y =
            fma((x(c, lanes) - mean) * invStd, loadOr(params.weight, c, 1, lanes), loadOr(params.bias, c, 0, lanes));
        store(params.y.data, dtype, row * length + c, y, lanes);
      });
    });
  }
}

template <DType kDType, DType kUpstream>
void differentiateRows(const LayerNormBackwardParams params, int64_t begin, int64_t end, float* biasSums,
                       float* weightSums) {
  const int64_t length = params.length;
  const auto count = static_cast<float>(length);
  for (int64_t row = begin; row < end; ++row) {
    const Vec mean = params.mean[row];
    const Vec invStd = params.invStd[row];
    const auto normalised = [&](int64_t c, auto lanes) HC_LAMBDA {
      const Vec value = (load(params.x.data, kDType, row * length + c, lanes) - mean) * invStd;
      return kIsPart<decltype(lanes)> ? select(firstLanes(length - c), value, 0.0f) : value;
    };
    const auto upstream = [&](int64_t c, auto lanes)
                              HC_LAMBDA { return load(params.gradient.data, kUpstream, row * length + c, lanes); };
    const TwoSums totals = sumAlong(length, [&](TwoSums& sums, int64_t c, auto lanes) HC_LAMBDA {
      const Vec gradient = upstream(c, lanes);
      const Vec value = normalised(c, lanes);
      ParameterSums::add(biasSums, weightSums, c, gradient, value, lanes);
      const Vec g = gradient * loadOr(params.weight, c, 1, lanes);
      sums = {sums.first + g, fma(g, value, sums.second)};
    });
    const Vec offset = totals.first / count;
    const Vec tilt = totals.second / count;
    forEachVector(length, [&](int64_t c, auto lanes) HC_LAMBDA {
      __builtin_prefetch(advance({params.x.data, kDType}, (row + 1) * length + c).data);
      __builtin_prefetch(advance({params.gradient.data, kUpstream}, (row + 1) * length + c).data);
      const Vec g = upstream(c, lanes) * loadOr(params.weight, c, 1, lanes);
      store(params.gradX, row * length + c, (g - fma(normalised(c, lanes), tilt, offset)) * invStd, lanes);
    });
  }
}

}  // namespace

void layerNorm(const CpuContext& context, const LayerNormParams& params) {
  context.host.noteKernel("layerNorm.forward");
  parallelRanges(context, params.rows, 2 * params.length + 64, [&](int64_t begin, int64_t end) {
    withFloatType(params.x.dtype, [&](auto dtype) HC_LAMBDA { normaliseRows<dtype>(params, begin, end); });
  });
}

void layerNormBackward(const CpuContext& context, const LayerNormBackwardParams& params) {
  context.host.noteKernel("layerNorm.backward");
  constexpr int64_t kFewestBandRows = 16;
  const int64_t bandRows = clampTo(divideUp(params.rows, 4 * context.threads), kFewestBandRows, kMostBandRows);
  const int64_t bands = divideUp(params.rows, bandRows);
  const ParameterSums sums(context, bands, params.length);
  const auto runBand = [&](int64_t band, int) {
    sums.clear(band);
    withFloatType(params.x.dtype, [&](auto dtype) HC_LAMBDA {
      withFloatType(params.gradient.dtype, [&](auto upstream) HC_LAMBDA {
        differentiateRows<decltype(dtype){}, upstream>(
            params, band * bandRows, least((band + 1) * bandRows, params.rows), sums.ofBias(band), sums.ofWeight(band));
      });
    });
  };
  parallelTasks(context, bands, runBand, 3 * params.rows * params.length);
  sums.finish(context, params);
}

}  // namespace halfcore::HC_ISA
