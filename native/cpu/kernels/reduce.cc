#include "cpu/kernels/reduce.h"

#include "cpu/scalar/kernels.h"
#include "cpu/simd/functions.h"
#include "math/convert.h"

namespace halfcore::HC_ISA {
namespace {

using Kind = ReduceParams::Kind;

constexpr int64_t kColumnsAtOnce = 512;

template <Kind kKind>
struct Reducer {
  static constexpr bool kIsSum = kKind != Kind::Max && kKind != Kind::Min;
  static constexpr float kNeutral = kIsSum ? 0.0f : (kKind == Kind::Max ? -kInfinity : kInfinity);
  static constexpr bool kHasCenter = kKind == Kind::SumSquares || kKind == Kind::SumExp;

  HC_INLINE static Vec term(Vec x, Vec center) {
    if (kKind == Kind::SumSquares) return (x - center) * (x - center);
    return kKind == Kind::SumExp ? exp(x - center) : x;
  }
  HC_INLINE static Vec combine(Vec a, Vec b) {
    if (kIsSum) return a + b;
    return kKind == Kind::Max ? math::greater(a, b) : math::lesser(a, b);
  }
  // Four terms, `stride` elements apart.
  template <class Lanes>
  HC_INLINE static Vec four(Array in, int64_t index, int64_t stride, Vec center, Lanes lanes) {
    Vec terms[4];
    HC_UNROLL
    for (int i = 0; i < 4; ++i) terms[i] = term(load(in, index + i * stride, lanes), center);
    return combine(combine(terms[0], terms[1]), combine(terms[2], terms[3]));
  }
};

// All but the combining of the lanes.
template <Kind kKind>
HC_INLINE Vec reduceToVector(Array in, int64_t length, const float* centers) {
  using R = Reducer<kKind>;
  const Vec center = R::kHasCenter ? *centers : 0.0f;
  Vec result = R::kNeutral;
  int64_t i = 0;
  for (; i + 4 * kLanes <= length; i += 4 * kLanes)
    result = R::combine(result, R::four(in, i, kLanes, center, Whole{}));
  for (; i < length; i += kLanes) {
    const int64_t count = least(kLanes, length - i);
    result = R::combine(result, select(firstLanes(count), R::term(load(in, i, Part(count)), center), R::kNeutral));
  }
  return result;
}

template <Kind kKind>
float reduceRow(Array in, int64_t length, const float* centers) {
  return acrossLanes(reduceToVector<kKind>(in, length, centers), Reducer<kKind>::combine).lanes[0];
}

// Up to kLanes rows that follow each other, one to a lane. A transposition combines all their lanes at once, in the
// order of reduceRow.
template <Kind kKind>
HC_INLINE Vec reduceRows(Array in, int64_t length, int64_t rows, const float* centers) {
  using R = Reducer<kKind>;
  Floats block[kLanes];
  withFloatType(in.dtype, [&](auto dtype) HC_LAMBDA {
    const auto fill = [&](const auto& vectorOf) HC_LAMBDA {
      HC_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) block[lane] = vectorOf(least(lane, rows - 1)).lanes;
    };
    const Array typed{in.data, dtype};
    if (length <= kLanes) {
      const Part part(length);
      const Mask isInside = firstLanes(length);
      return fill([&](int64_t row) HC_LAMBDA {
        const Vec term = R::term(load(typed, row * length, part), R::kHasCenter ? centers[row] : 0.0f);
        return R::combine(R::kNeutral, select(isInside, term, R::kNeutral));
      });
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t row = least(lane, rows - 1);
      block[lane] =
          reduceToVector<kKind>(advance(typed, row * length), length, R::kHasCenter ? centers + row : nullptr).lanes;
    }
  });
  transpose(block);
  HC_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    HC_UNROLL
    for (int lane = 0; lane < distance; ++lane) block[lane] = R::combine(block[lane], block[lane + distance]).lanes;
  }
  return block[0];
}

// Rows so short that combining their lanes one row at a time would be much of the work.
bool hasShortRows(Lines lines) { return lines.inner == 1 && lines.length <= 16 * kLanes && lines.outer >= kLanes; }

template <Kind kKind>
void reduceShortRows(const CpuContext& context, const ReduceParams& params) {
  const int64_t rows = params.lines.outer;
  const int64_t length = params.lines.length;
  parallelRanges(
      context, divideUp(rows, kColumnsAtOnce), kColumnsAtOnce * (length + 4), [&](int64_t begin, int64_t end) {
        alignas(kCacheLine) float results[kColumnsAtOnce];
        for (int64_t first = begin * kColumnsAtOnce; first < end * kColumnsAtOnce; first += kColumnsAtOnce) {
          const int64_t count = least(kColumnsAtOnce, rows - first);
          for (int64_t row = first; row < first + count; row += kLanes) {
            store(results + row - first,
                  reduceRows<kKind>(advance(params.in, row * length), length, least(kLanes, rows - row),
                                    Reducer<kKind>::kHasCenter ? params.center + row : nullptr));
          }
          storeColumns(results, count, Reducer<kKind>::kIsSum ? params.scale : 1.0f, advance(params.out, first));
        }
      });
}

// Reads row by row, which is the order of memory.
template <Kind kKind>
void reduceColumns(Array in, int64_t length, int64_t stride, int64_t width, const float* centers, float* results) {
  using R = Reducer<kKind>;
  for (int64_t row = 0; row < length;) {
    const bool takesFour = row + 4 <= length;
    for (int64_t i = 0; i < width; i += kLanes) {
      const Part part = partOf(width - i);
      const Vec center = R::kHasCenter ? load(centers + i, part) : 0.0f;
      const int64_t index = row * stride + i;
      const Vec more = takesFour ? R::four(in, index, stride, center, part) : R::term(load(in, index, part), center);
      store(results + i, R::combine(load(results + i), more));
    }
    row += takesFour ? 4 : 1;
  }
}

// Writes params.out as [outer, stretches, inner].
template <Kind kKind>
void reduceStretches(const CpuContext& context, const ReduceParams& params, int64_t stretch) {
  const Lines lines = params.lines;
  if (hasShortRows(lines)) return reduceShortRows<kKind>(context, params);
  const int64_t stretches = divideUp(lines.length, stretch);
  const int64_t blocks = divideUp(lines.inner, kColumnsAtOnce);
  const int64_t cost = least(stretch, lines.length) * least(lines.inner, kColumnsAtOnce) + 32;
  const float scale = Reducer<kKind>::kIsSum ? params.scale : 1.0f;
  parallelRanges(context, lines.outer * stretches * blocks, cost, [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) float results[kColumnsAtOnce];
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % blocks * kColumnsAtOnce;
      const int64_t row = item / blocks % stretches * stretch;
      const int64_t outer = item / blocks / stretches;
      const int64_t width = least(kColumnsAtOnce, lines.inner - column);
      const int64_t length = least(stretch, lines.length - row);
      const Array in = advance(params.in, (outer * lines.length + row) * lines.inner + column);
      const float* centers = Reducer<kKind>::kHasCenter ? params.center + outer * lines.inner + column : nullptr;
      const Array out = advance(params.out, item / blocks * lines.inner + column);
      if (lines.inner == 1) {
        math::storeFloat(out.data, out.dtype, 0, scale * reduceRow<kKind>(in, length, centers));
        continue;
      }
      for (int64_t i = 0; i < width; i += kLanes) store(results + i, Reducer<kKind>::kNeutral);
      reduceColumns<kKind>(in, length, lines.inner, width, centers, results);
      storeColumns(results, width, scale, out);
    }
  });
}

void reduceValues(const CpuContext& context, const ReduceParams& params) {
  constexpr void (*kByKind[])(const CpuContext&, const ReduceParams&, int64_t) = {
      reduceStretches<Kind::Sum>, reduceStretches<Kind::SumSquares>, reduceStretches<Kind::SumExp>,
      reduceStretches<Kind::Max>, reduceStretches<Kind::Min>};
  const auto pass = kByKind[static_cast<int>(params.kind)];
  const Lines lines = params.lines;
  const int64_t stretch = stretchOf(lines);
  if (lines.length <= stretch) return pass(context, params, stretch);

  const Lines shorter{lines.outer, divideUp(lines.length, stretch), lines.inner};
  const Scratch memory(context.host, shorter.outer * shorter.length * shorter.inner * sizeof(float));
  const Array partial{memory.as<float>(), DType::Float32};
  pass(context, {params.kind, lines, params.in, partial, params.center, 1.0f}, stretch);
  const Kind rest = params.kind == Kind::Max || params.kind == Kind::Min ? params.kind : Kind::Sum;
  reduceValues(context, {rest, shorter, partial, params.out, nullptr, params.scale});
}

HC_INLINE int64_t findInRow(Array in, int64_t length, Vec best) {
  for (int64_t i = 0;; i += kLanes) {
    const Vec x = load(in, i, partOf(length - i));
    const uint32_t found = bitsOf(x == best || math::isNan(x));
    if (found != 0) return i + __builtin_ctz(found);
  }
}

// With no branch on where the best is, which could not be predicted.
HC_INLINE int64_t findInShortRow(Array in, int64_t length, Vec best) {
  uint64_t found = 0;
  for (int64_t i = 0; i < length; i += kLanes) {
    const Vec x = load(in, i, partOf(length - i));
    found |= uint64_t{bitsOf(x == best || math::isNan(x))} << i;
  }
  return __builtin_ctzll(found);
}

template <Kind kKind>
void findInRows(const CpuContext& context, const ReduceParams& params) {
  const int64_t length = params.lines.length;
  const int64_t rowsEach = hasShortRows(params.lines) ? kLanes : 1;
  parallelRanges(
      context, divideUp(params.lines.outer, rowsEach), 2 * rowsEach * length, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * rowsEach; first < end * rowsEach; first += rowsEach) {
          const int64_t rows = least(rowsEach, params.lines.outer - first);
          const Array in = advance(params.in, first * length);
          const Vec best =
              rowsEach > 1 ? reduceRows<kKind>(in, length, rows, nullptr) : reduceRow<kKind>(in, length, nullptr);
          for (int64_t row = 0; row < rows; ++row) {
            const Array own = advance(in, row * length);
            static_cast<int32_t*>(params.out.data)[first + row] = static_cast<int32_t>(
                length <= 64 ? findInShortRow(own, length, best.lanes[row]) : findInRow(own, length, best.lanes[row]));
          }
        }
      });
}

Words findInColumns(Array in, int64_t length, int64_t stride, Part part, bool wantsMax) {
  const float sign = wantsMax ? 1.0f : -1.0f;
  Vec best = sign * load(in, 0, part);
  Words position{};
  for (int64_t row = 1; row < length; ++row) {
    const Vec x = sign * load(in, row * stride, part);
    const Mask improves = !(x <= best) && !math::isNan(best);
    best = select(improves, x, best);
    position = select(improves, allWords(row), position);
  }
  return position;
}

void findPositions(const CpuContext& context, const ReduceParams& params) {
  const Lines lines = params.lines;
  const bool wantsMax = params.kind == Kind::ArgMax;
  if (lines.inner == 1) return (wantsMax ? findInRows<Kind::Max> : findInRows<Kind::Min>)(context, params);
  const int64_t blocks = divideUp(lines.inner, kLanes);
  auto* out = static_cast<int32_t*>(params.out.data);
  parallelRanges(context, lines.outer * blocks, lines.length * least(lines.inner, kLanes),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t item = begin; item < end; ++item) {
                     const int64_t column = item % blocks * kLanes;
                     const Array in = advance(params.in, item / blocks * lines.length * lines.inner + column);
                     const Part part = partOf(lines.inner - column);
                     storeWords(out + item / blocks * lines.inner + column,
                                findInColumns(in, lines.length, lines.inner, part, wantsMax), part);
                   }
                 });
}

}  // namespace

float sumRow(const float* terms, int64_t length) {
  return reduceRow<Kind::Sum>({const_cast<float*>(terms), DType::Float32}, length, nullptr);
}

void addToColumns(const float* terms, int64_t rows, int64_t width, float* sums) {
  reduceColumns<Kind::Sum>({const_cast<float*>(terms), DType::Float32}, rows, width, width, nullptr, sums);
}

void storeColumns(float* results, int64_t width, float scale, Array out) {
  for (int64_t i = 0; i < width; i += kLanes) store(results + i, scale * load(results + i));
  if (isFloat(out.dtype)) return convert({results, DType::Float32}, out, width);
  for (int64_t i = 0; i < width; ++i) math::storeTruncated(out.data, out.dtype, i, results[i]);
}

void sumStretchSums(const CpuContext& context, Lines lines, float* sums, float scale, Array out) {
  reduceValues(context, {Kind::Sum, lines, {sums, DType::Float32}, out, nullptr, scale});
}

void reduce(const CpuContext& context, const ReduceParams& params) {
  if (!isFloat(params.in.dtype)) return scalar::reduceIntegers(context, params);
  context.host.noteKernel(params.lines.inner == 1 ? "reduce.rows" : "reduce.columns");
  (params.kind == Kind::ArgMax || params.kind == Kind::ArgMin ? findPositions : reduceValues)(context, params);
}

}  // namespace halfcore::HC_ISA
