#include <algorithm>
#include <functional>

#include "cpu/scalar/kernels.h"
#include "cpu/scalar/sum_check.h"
#include "math/convert.h"
#include "math/elementwise.h"

namespace halfcore::scalar {
namespace {

constexpr int64_t kLinesAtOnce = 64;

// Reduces `width` neighbouring lines. `improves` is null for a sum.
template <class Element, class Improves>
void reduceLines(const ReduceParams& params, int64_t outer, int64_t first, int64_t width, Improves improves,
                 SumCheck& check) {
  const Lines lines = params.lines;
  const Element* in = static_cast<const Element*>(params.in.data) + outer * lines.length * lines.inner + first;
  const bool wantsPosition = params.kind == ReduceParams::Kind::ArgMax || params.kind == ReduceParams::Kind::ArgMin;
  int64_t results[kLinesAtOnce];
  int64_t positions[kLinesAtOnce] = {};
  std::copy_n(in, width, results);
  // A stretch of each line in turn keeps the running result in a register, and the rows in the cache.
  for (int64_t start = 1; start < lines.length; start += 256) {
    const int64_t stop = least(start + 256, lines.length);
    for (int64_t line = 0; line < width; ++line) {
      int64_t result = results[line];
      for (int64_t step = start; step < stop; ++step) {
        const int64_t value = in[step * lines.inner + line];
        if constexpr (std::is_null_pointer_v<Improves>) {
          result = math::wrapped(math::unwrapped(result) + math::unwrapped(value));
        } else if (improves(value, result)) {
          result = value;
          positions[line] = step;
        }
      }
      results[line] = result;
    }
  }
  for (int64_t line = 0; line < width; ++line) {
    if (std::is_null_pointer_v<Improves> && params.out.dtype == DType::Int32)
      results[line] = check.narrow(results[line]);
    math::storeInteger(params.out.data, params.out.dtype, outer * lines.inner + first + line,
                       wantsPosition ? positions[line] : results[line]);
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
      if (params.kind == Kind::Sum) {
        reduceLines<Element>(params, item / blocks, first, width, nullptr, check);
      } else if (params.kind == Kind::Max || params.kind == Kind::ArgMax) {
        reduceLines<Element>(params, item / blocks, first, width, std::greater<>(), check);
      } else {
        reduceLines<Element>(params, item / blocks, first, width, std::less<>(), check);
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
