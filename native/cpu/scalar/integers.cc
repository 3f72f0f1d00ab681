#include <algorithm>
#include <functional>
#include <numeric>

#include "cpu/scalar/kernels.h"
#include "cpu/scalar/sum_check.h"
#include "math/convert.h"
#include "math/elementwise.h"

namespace halfcore::scalar {
namespace {

constexpr int64_t kLinesAtOnce = 512;

// The positions of the best in `width` neighbouring lines.
template <class Element, class Improves>
void findInLines(const ReduceParams& params, int64_t outer, int64_t first, int64_t width, Improves improves) {
  const Lines lines = params.lines;
  const Element* in = static_cast<const Element*>(params.in.data) + outer * lines.length * lines.inner + first;
  int32_t* positions = static_cast<int32_t*>(params.out.data) + outer * lines.inner + first;
  Element best[kLinesAtOnce];
  std::copy_n(in, width, best);
  std::fill_n(positions, width, 0);
  for (int32_t step = 1; step < lines.length; ++step) {
    for (int64_t line = 0; line < width; ++line) {
      const Element value = in[step * lines.inner + line];
      if (!improves(value, best[line])) continue;
      best[line] = value;
      positions[line] = step;
    }
  }
}

// Their sums or extremes, in loops along memory that the compiler vectorises. `Total` holds a stretch's result.
template <class Element, class Total, class Combine>
void foldLines(const ReduceParams& params, int64_t outer, int64_t first, int64_t width, Combine combine,
               SumCheck& check) {
  constexpr int64_t kStretch = 1 << 16;
  const Lines lines = params.lines;
  const Element* in = static_cast<const Element*>(params.in.data) + outer * lines.length * lines.inner + first;
  uint64_t results[kLinesAtOnce];
  Total totals[kLinesAtOnce];
  for (int64_t start = 0; start < lines.length; start += kStretch) {
    const int64_t stop = least(start + kStretch, lines.length);
    std::copy_n(in + start * lines.inner, width, totals);
    if (lines.inner == 1) {
      totals[0] = std::accumulate(in + start + 1, in + stop, totals[0], combine);
    } else {
      for (int64_t step = start + 1; step < stop; ++step) {
        for (int64_t line = 0; line < width; ++line)
          totals[line] = combine(totals[line], in[step * lines.inner + line]);
      }
    }
    for (int64_t line = 0; line < width; ++line) {
      const bool sums = params.kind == ReduceParams::Kind::Sum;
      results[line] = start == 0 ? totals[line]
                      : sums     ? results[line] + totals[line]
                                 : combine(static_cast<Total>(results[line]), totals[line]);
    }
  }
  const bool isChecked = params.kind == ReduceParams::Kind::Sum && params.out.dtype == DType::Int32;
  const int64_t start = outer * lines.inner + first;
  if (params.out.dtype == DType::Bool) {
    std::transform(results, results + width, static_cast<uint8_t*>(params.out.data) + start,
                   [](uint64_t x) { return x != 0; });
    return;
  }
  for (int64_t line = 0; line < width; ++line) {
    const int64_t result = math::wrapped(results[line]);
    math::storeInteger(params.out.data, params.out.dtype, start + line, isChecked ? check.narrow(result) : result);
  }
}

template <class Element>
void reduceElements(const CpuContext& context, const ReduceParams& params) {
  using Kind = ReduceParams::Kind;
  const Lines lines = params.lines;
  const int64_t blocks = divideUp(lines.inner, kLinesAtOnce);
  const int64_t cost = lines.length * least(lines.inner, kLinesAtOnce);
  SumCheck check;
  parallelRanges(context, lines.outer * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % blocks * kLinesAtOnce;
      const int64_t width = least(kLinesAtOnce, lines.inner - first);
      using Sum = std::conditional_t<sizeof(Element) == 1, uint32_t, uint64_t>;
      const int64_t outer = item / blocks;
      if (params.kind == Kind::Sum) {
        foldLines<Element, Sum>(params, outer, first, width, [](Sum a, Sum b) { return a + b; }, check);
      } else if (params.kind == Kind::Max) {
        foldLines<Element, Element>(
            params, outer, first, width, [](Element a, Element b) { return std::max(a, b); }, check);
      } else if (params.kind == Kind::Min) {
        foldLines<Element, Element>(
            params, outer, first, width, [](Element a, Element b) { return std::min(a, b); }, check);
      } else if (params.kind == Kind::ArgMax) {
        findInLines<Element>(params, outer, first, width, std::greater<>());
      } else {
        findInLines<Element>(params, outer, first, width, std::less<>());
      }
    }
  });
  check.throwIfOverflowed();
}

}  // namespace

void reduceIntegers(const CpuContext& context, const ReduceParams& params) {
  context.host.noteKernel("reduce.integer");
  if (params.in.dtype == DType::Int32) return reduceElements<int32_t>(context, params);
  if (params.in.dtype == DType::Int64) return reduceElements<int64_t>(context, params);
  reduceElements<uint8_t>(context, params);
}

}  // namespace halfcore::scalar
