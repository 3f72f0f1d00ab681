#include "cpu/kernels/elementwise/tiles.h"
#include "cpu/scalar/kernels.h"
#include "cpu/simd/functions.h"
#include "math/convert.h"

namespace halfcore::HC_ISA {
namespace {

using Kind = SoftmaxParams::Kind;

constexpr int64_t kStepsInBlock = 64;
constexpr int64_t kStepsInGroup = 256 * kStepsInBlock;
// Lines of up to so many steps keep their exponentials between passes.
constexpr int64_t kKeptSteps = 4096 / kLanes;

// One vector's worth of a walk along lines. `Lanes` is Whole or Part.
template <class Lanes>
struct Step {
  int64_t number;
  int64_t index;
  Lanes lanes;
};

// Either one dense line, whose elements fill the lanes, or one line in each lane.
template <bool kIsRow>
struct Walk {
  int64_t start, length, stride;
  int64_t firstLine, lines;

  HC_INLINE int64_t steps() const { return kIsRow ? divideUp(length, kLanes) : length; }
  // Along the line.
  HC_INLINE Words positionsAt(int64_t step) const {
    return kIsRow ? laneNumbers() + static_cast<uint32_t>(step * kLanes) : allWords(step);
  }

  template <class Visit>
  HC_INLINE void forEach(int64_t first, int64_t end, const Visit& visit) const {
    const int64_t pitch = kIsRow ? kLanes : stride;
    const int64_t wholeEnd = least(end, kIsRow ? length / kLanes : (lines == kLanes ? length : 0));
    int64_t number = first;
    for (; number < wholeEnd; ++number) visit(Step<Whole>{number, start + number * pitch, {}});
    for (; number < end; ++number)
      visit(Step<Part>{number, start + number * pitch, Part(kIsRow ? length % kLanes : lines)});
  }

  // Gives each line's result in all of its lanes.
  template <class Term, class Combine>
  HC_INLINE Vec fold(float neutral, const Term& term, const Combine& combine) const {
    Vec total = neutral;
    Vec group = neutral;
    for (int64_t first = 0; first < steps(); first += kStepsInBlock) {
      Vec block = neutral;
      forEach(first, least(first + kStepsInBlock, steps()), [&](const auto step) HC_LAMBDA {
        const bool overhangs = kIsRow && kIsPart<decltype(step.lanes)>;
        block = combine(block, overhangs ? select(firstLanes(length % kLanes), term(step), neutral) : term(step));
      });
      group = combine(group, block);
      if ((first + kStepsInBlock) % kStepsInGroup != 0) continue;
      total = combine(total, group);
      group = neutral;
    }
    total = combine(total, group);
    return kIsRow ? acrossLanes(total, combine) : total;
  }

  template <class Term>
  HC_INLINE Vec sum(const Term& term) const {
    return fold(0.0f, term, [](Vec a, Vec b) HC_LAMBDA { return a + b; });
  }

  template <class Value>
  HC_INLINE void write(Array out, const Value& value) const {
    forEach(0, steps(), [&](const auto step) HC_LAMBDA { store(out, step.index, value(step), step.lanes); });
  }
};

template <class Lanes>
HC_INLINE Vec read(Array array, Step<Lanes> step) {
  return load(array, step.index, step.lanes);
}

template <bool kIsRow, class Raised>
HC_INLINE void crossEntropy(const SoftmaxParams& params, const Walk<kIsRow>& walk, Vec top, Vec total,
                            const Raised& raised) {
  constexpr uint32_t kIgnored = UINT32_MAX;
  Words labels = allWords(kIgnored);
  Vec picked = 0.0f;
  Vec onLabel = 1.0f - params.smoothing;
  for (int64_t line = 0; line < walk.lines; ++line) {
    const int64_t label = math::loadInteger(params.labels.data, params.labels.dtype, walk.firstLine + line);
    if (label == params.ignoreIndex) continue;
    labels[line] = static_cast<uint32_t>(label);
    if (params.weights != nullptr) onLabel.lanes[line] *= params.weights[label];
    picked.lanes[line] = math::loadFloat(params.x.data, params.x.dtype, walk.start + label * walk.stride + line);
  }
  if (kIsRow) {
    labels = allWords(labels[0]);
    onLabel = onLabel.lanes[0];
  }
  const Mask isIgnored = isEqual(labels, allWords(kIgnored));
  const float share = params.smoothing / static_cast<float>(walk.length);
  const bool spreadsUnevenly = params.weights != nullptr && params.smoothing != 0;
  const auto weightAt = [&](const auto step) HC_LAMBDA {
    if (!spreadsUnevenly) return Vec(1.0f);
    return kIsRow ? load(params.weights + step.number * kLanes, step.lanes) : Vec(params.weights[step.number]);
  };
  Vec targetTotal = params.weights != nullptr ? onLabel : 1.0f;
  if (spreadsUnevenly) targetTotal = targetTotal + share * walk.sum(weightAt);

  if (params.gradient.data == nullptr) {
    Vec shortfall = params.smoothing == 1 ? 0.0f : onLabel * (top - picked);
    if (params.smoothing != 0) {
      shortfall = shortfall + share * walk.sum([&](const auto step)
                                                   HC_LAMBDA { return weightAt(step) * (top - read(params.x, step)); });
    }
    return store(params.out, walk.firstLine, select(isIgnored, 0.0f, targetTotal * log(total) + shortfall),
                 Part(walk.lines));
  }
  const Vec upstream = load(params.gradient, walk.firstLine, Part(walk.lines));
  const Vec gradient = kIsRow ? Vec(upstream.lanes[0]) : upstream;
  const Vec scale = targetTotal / total;
  walk.write(params.out, [&](const auto step) HC_LAMBDA {
    const Vec target = select(isEqual(walk.positionsAt(step.number), labels), onLabel, 0.0f) + share * weightAt(step);
    return select(isIgnored, 0.0f, gradient * (raised(step) * scale - target));
  });
}

template <bool kIsRow>
void softmaxLines(const SoftmaxParams params, const Walk<kIsRow> walk) {
  const auto x = [&](const auto step) HC_LAMBDA { return read(params.x, step); };
  const auto g = [&](const auto step) HC_LAMBDA { return read(params.gradient, step); };
  // A NaN that this maximum misses still reaches the total.
  const Vec top = walk.fold(-kInfinity, x, [](Vec a, Vec b) HC_LAMBDA { return max(a, b); });
  Vec kept[kKeptSteps];
  const Vec total =
      walk.sum([&](const auto step) HC_LAMBDA { return kept[step.number & (kKeptSteps - 1)] = exp(x(step) - top); });
  const bool keeps = walk.steps() <= kKeptSteps;
  const auto raised = [&](const auto step) HC_LAMBDA { return keeps ? kept[step.number] : exp(x(step) - top); };
  const Vec share = 1.0f / total;
  const bool isLog = params.kind == Kind::LogSoftmax;

  if (params.kind == Kind::CrossEntropy) {
    crossEntropy(params, walk, top, total, raised);
  } else if (params.gradient.data == nullptr) {
    const Vec logTotal = isLog ? log(total) : 0.0f;
    walk.write(params.out,
               [&](const auto step) HC_LAMBDA { return isLog ? (x(step) - top) - logTotal : raised(step) * share; });
  } else {
    const Vec common =
        walk.sum([&](const auto step) HC_LAMBDA { return isLog ? g(step) : g(step) * (raised(step) * share); });
    walk.write(params.out, [&](const auto step) HC_LAMBDA {
      const Vec p = raised(step) * share;
      return isLog ? g(step) - p * common : p * (g(step) - common);
    });
  }
}

// Only the first pass over a line loads from memory, so the later ones overlap with the next lines' loads.
HC_INLINE void prefetchOperands(const SoftmaxParams& params, int64_t start, int64_t count) {
  const bool isLoss = params.kind == Kind::CrossEntropy;
  const auto prefetch = [=](Array array) HC_LAMBDA {
    const char* data = static_cast<const char*>(advance(array, start).data);
    for (int64_t byte = 0; byte < count * sizeOf(array.dtype); byte += kCacheLine) __builtin_prefetch(data + byte);
  };
  prefetch(params.x);
  if (params.gradient.data != nullptr && !isLoss) prefetch(params.gradient);
  if (params.gradient.data != nullptr || !isLoss) prefetch(params.out);
}

// Short rows would leave lanes empty, and spend their time combining lanes. So a tile of them is transposed.
constexpr int64_t kLongestTransposedRow = 6 * kLanes;

void softmaxShortRows(const SoftmaxParams& params, int64_t first, int64_t rows) {
  alignas(kCacheLine) float x[kMapTileElements], gradient[kMapTileElements], results[kMapTileElements];
  const int64_t length = params.lines.length;
  const auto transposed = [&](Array array, float* tile) {
    loadTile({advance(array, first * length).data, array.dtype, 1, length}, {length, rows}, tile);
    return Array{tile, DType::Float32};
  };
  const bool isLoss = params.kind == Kind::CrossEntropy;
  const bool isBackward = params.gradient.data != nullptr;
  SoftmaxParams tiled = params;
  tiled.x = transposed(params.x, x);
  if (isBackward && !isLoss) tiled.gradient = transposed(params.gradient, gradient);
  if (isBackward || !isLoss) tiled.out = {results, DType::Float32};
  for (int64_t row = 0; row < rows; row += kLanes) {
    prefetchOperands(params, (first + rows + row) * length, kLanes * length);
    softmaxLines<false>(tiled, {row, length, rows, first + row, least(kLanes, rows - row)});
  }
  if (isLoss && !isBackward) return;
  loadTile({results, DType::Float32, 1, rows}, {rows, length}, x);
  convert(tiled.x, advance(params.out, first * length), rows * length);
}

void checkLabels(const SoftmaxParams& params) {
  for (int64_t line = 0; line < params.lines.outer * params.lines.inner; ++line) {
    const int64_t label = math::loadInteger(params.labels.data, params.labels.dtype, line);
    if (label != params.ignoreIndex && (label < 0 || label >= params.lines.length)) {
      scalar::throwIndexOutOfRange("index", label, params.lines.length);
    }
  }
}

}  // namespace

void softmax(const CpuContext& context, const SoftmaxParams& params) {
  const Lines lines = params.lines;
  context.host.noteKernel(lines.inner == 1 ? "softmax.rows" : "softmax.columns");
  if (params.kind == Kind::CrossEntropy) checkLabels(params);
  if (lines.inner == 1 && lines.length <= kLongestTransposedRow) {
    const int64_t rows = kMapTileElements / lines.length / kLanes * kLanes;
    return parallelRanges(context, divideUp(lines.outer, rows), 4 * kMapTileElements, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * rows; first < end * rows; first += rows)
        softmaxShortRows(params, first, least(rows, lines.outer - first));
    });
  }
  const int64_t blocks = divideUp(lines.inner, kLanes);
  const int64_t cost = 4 * lines.length * least(lines.inner, kLanes) + 128;
  parallelRanges(context, lines.outer * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t outer = item / blocks;
      const int64_t column = item % blocks * kLanes;
      const int64_t start = outer * lines.length * lines.inner + column;
      if (lines.inner == 1) {
        softmaxLines<true>(params, {start, lines.length, 1, outer, 1});
      } else {
        softmaxLines<false>(params, {start, lines.length, lines.inner, outer * lines.inner + column,
                                     least(kLanes, lines.inner - column)});
      }
    }
  });
}

}  // namespace halfcore::HC_ISA
