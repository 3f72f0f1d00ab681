#include "math/resample.h"

#include "cpu/kernels/sampling/channels.h"

// A task is a row of pixels of the array being written, and the lanes are channels. Backward gathers.
namespace halfcore::HC_ISA {
namespace {

using math::OutputRange;
using math::Taps;

constexpr int kLongestRunningSum = 256;

// Long sums have code of their own, which keeps that of small windows tight.
enum class Method { Max, Sum, LongSum };

// One axis's taps for each output, and exactly the outputs that read each input.
class AxisTables {
 public:
  AxisTables(Host& host, const ResampleParams& params, const ResampleAxis& axis)
      : memory_(host, axis.output * sizeof(Taps) + axis.input * sizeof(OutputRange)),
        taps(memory_.as<Taps>()),
        readers(reinterpret_cast<OutputRange*>(taps + axis.output)) {
    for (int output = 0; output < axis.output; ++output) {
      taps[output] = math::tapsOf(params.kind, axis, output);
      if (!params.backward) mostTerms = most(mostTerms, taps[output].end - taps[output].begin);
    }
    for (int input = 0; params.backward && input < axis.input; ++input) {
      OutputRange range = math::readersOf(params.kind, axis, input);
      while (range.begin < range.end && !taps[range.begin].contains(input)) ++range.begin;
      while (range.begin < range.end && !taps[range.end - 1].contains(input)) --range.end;
      readers[input] = range;
      mostTerms = most(mostTerms, range.end - range.begin);
    }
  }

 private:
  Scratch memory_;

 public:
  Taps* const taps;
  OutputRange* const readers;
  int64_t mostTerms = 0;  // Of any one sum along this axis.
};

struct Job {
  ResampleParams params;
  const Taps *rowTaps, *columnTaps;
  const OutputRange *rowReaders, *columnReaders;

  HC_INLINE int64_t inputAt(int64_t image, int row, int column) const {
    return ((image * params.height.input + row) * params.width.input + column) * params.channels;
  }
  HC_INLINE int64_t outputAt(int64_t image, int row, int column) const {
    return ((image * params.height.output + row) * params.width.output + column) * params.channels;
  }
  HC_INLINE uint32_t codeOf(const Taps& rows, const Taps& columns, int row, int column) const {
    return (row - rows.begin) * params.width.kernel + column - columns.begin;
  }
};

template <int kCount>
HC_INLINE void maxPixel(const Job& job, int64_t image, int row, int column, Channels<kCount> channels) {
  const ResampleParams& params = job.params;
  const Taps rows = job.rowTaps[row];
  const Taps columns = job.columnTaps[column];
  Vec best[kCount];
  Words winner[kCount] = {};
  HC_UNROLL
  for (Vec& value : best) value = -kInfinity;
  for (int y = rows.begin; y < rows.end; ++y) {
    for (int x = columns.begin; x < columns.end; ++x) {
      const Words code = allWords(job.codeOf(rows, columns, y, x));
      Vec values[kCount];
      loadSeveral(params.x, job.inputAt(image, y, x) + channels.first, values, channels.part);
      HC_UNROLL
      for (int v = 0; v < kCount; ++v) {
        const Mask holds = values[v] <= best[v] || math::isNan(best[v]);
        best[v] = select(holds, best[v], values[v]);
        winner[v] = select(holds, winner[v], code);
      }
    }
  }
  const int64_t start = job.outputAt(image, row, column);
  storeSeveral(params.y, start + channels.first, best, channels.part);
  if (params.winners.data == nullptr) return;
  HC_UNROLL
  for (int v = 0; v < kCount; ++v) {
    void* at = advance(params.winners, start + channels.of(v)).data;
    params.winners.dtype == DType::UInt8 ? storeBytes(at, winner[v], channels.part)
                                         : storeWords(at, winner[v], channels.part);
  }
}

// Adds to `total` the vectors that termsAt(y, x, vectors) fills in, over a rectangle, row by row.
template <int kCount, class Term>
HC_INLINE void addRectangle(Vec (&total)[kCount], OutputRange rows, OutputRange columns, const Term& termsAt) {
  for (int y = rows.begin; y < rows.end; ++y) {
    Vec sum[kCount] = {};
    for (int x = columns.begin; x < columns.end; ++x) {
      Vec terms[kCount];
      termsAt(y, x, terms);
      HC_UNROLL
      for (int v = 0; v < kCount; ++v) sum[v] = sum[v] + terms[v];
    }
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) total[v] = total[v] + sum[v];
  }
}

HC_INLINE bool isLong(OutputRange range) { return range.end - range.begin > kLongestRunningSum; }

// The same, pairwise.
template <int kCount, class Term>
void addInHalves(Vec (&total)[kCount], OutputRange rows, OutputRange columns, const Term& termsAt) {
  if (!isLong(rows) && !isLong(columns)) return addRectangle(total, rows, columns, termsAt);
  OutputRange& cut = isLong(rows) ? rows : columns;
  const int middle = cut.begin + (cut.end - cut.begin) / 2;
  const OutputRange halves[] = {{cut.begin, middle}, {middle, cut.end}};
  for (const OutputRange half : halves) {
    cut = half;
    Vec sum[kCount] = {};
    addInHalves(sum, rows, columns, termsAt);
    for (int v = 0; v < kCount; ++v) total[v] = total[v] + sum[v];
  }
}

template <Method kMethod, int kCount, class Term>
HC_INLINE void storeSum(Array out, int64_t index, OutputRange rows, OutputRange columns, Channels<kCount> channels,
                        const Term& termsAt) {
  Vec total[kCount] = {};
  if constexpr (kMethod == Method::LongSum) {
    addInHalves(total, rows, columns, termsAt);
  } else {
    addRectangle(total, rows, columns, termsAt);
  }
  storeSeveral(out, index + channels.first, total, channels.part);
}

template <Method kMethod, int kCount>
HC_INLINE void forwardPixel(const Job& job, int64_t image, int row, int column, Channels<kCount> channels) {
  const ResampleParams& params = job.params;
  if (kMethod == Method::Max) return maxPixel(job, image, row, column, channels);
  const Taps rows = job.rowTaps[row];
  const Taps columns = job.columnTaps[column];
  storeSum<kMethod>(params.y, job.outputAt(image, row, column), {rows.begin, rows.end}, {columns.begin, columns.end},
                    channels, [&](int y, int x, Vec(&terms)[kCount]) HC_LAMBDA {
                      loadSeveral(params.x, job.inputAt(image, y, x) + channels.first, terms, channels.part);
                      HC_UNROLL
                      for (Vec& term : terms) term = rows.weight(y) * columns.weight(x) * term;
                    });
}

template <Method kMethod, int kCount>
HC_INLINE void backwardPixel(const Job& job, int64_t image, int row, int column, Channels<kCount> channels) {
  const ResampleParams& params = job.params;
  const auto termsAt = [&](int y, int x, Vec(&terms)[kCount]) HC_LAMBDA {
    const int64_t start = job.outputAt(image, y, x);
    loadSeveral(params.y, start + channels.first, terms, channels.part);
    const float weight = job.rowTaps[y].weight(row) * job.columnTaps[x].weight(column);
    const Words code = allWords(job.codeOf(job.rowTaps[y], job.columnTaps[x], row, column));
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) {
      if (kMethod != Method::Max) {
        terms[v] = weight * terms[v];
        continue;
      }
      const int64_t index = start + channels.of(v);
      const Words winner = params.winners.dtype == DType::UInt8
                               ? loadBytes(static_cast<const uint8_t*>(params.winners.data) + index, channels.part)
                               : loadWords(static_cast<const int32_t*>(params.winners.data) + index, channels.part);
      terms[v] = select(isEqual(winner, code), terms[v], 0.0f);
    }
  };
  storeSum<kMethod>(params.x, job.inputAt(image, row, column), job.rowReaders[row], job.columnReaders[column], channels,
                    termsAt);
}

template <bool kIsBackward, Method kMethod>
void resampleRow(const Job job, int64_t image, int row) {
  const int width = kIsBackward ? job.params.width.input : job.params.width.output;
  for (int column = 0; column < width; ++column) {
    forChannels(job.params.channels, [&](auto channels) HC_LAMBDA {
      if constexpr (kIsBackward) {
        backwardPixel<kMethod>(job, image, row, column, channels);
      } else {
        forwardPixel<kMethod>(job, image, row, column, channels);
      }
    });
  }
}

// Bilinear weights are a row's times a column's. So whole source rows are blended first, in full vectors at any count
// of channels, and each pixel then has only one axis to sum over.
template <bool kIsBackward>
void blendRow(const Job job, int64_t image, int row, float* blended) {
  const ResampleParams& params = job.params;
  const int64_t channels = params.channels;
  const Array source = kIsBackward ? params.y : params.x;
  const auto sourcesOf = [](const Taps* taps, const OutputRange* readers, int place) HC_LAMBDA {
    return kIsBackward ? readers[place] : OutputRange{taps[place].begin, taps[place].end};
  };
  const auto weightOf = [](const Taps* taps, int place, int from)
                            HC_LAMBDA { return kIsBackward ? taps[from].weight(place) : taps[place].weight(from); };
  const OutputRange rows = sourcesOf(job.rowTaps, job.rowReaders, row);
  forChannels((kIsBackward ? params.width.output : params.width.input) * channels, [&](auto part) HC_LAMBDA {
    Vec sums[part.kVectors] = {};
    for (int y = rows.begin; y < rows.end; ++y) {
      addWeighted(sums, weightOf(job.rowTaps, row, y), source,
                  kIsBackward ? job.outputAt(image, y, 0) : job.inputAt(image, y, 0), part);
    }
    storeSeveral({blended, DType::Float32}, part.first, sums, part.part);
  });
  int64_t target = kIsBackward ? job.inputAt(image, row, 0) : job.outputAt(image, row, 0);
  for (int column = 0; column < (kIsBackward ? params.width.input : params.width.output);
       ++column, target += channels) {
    const OutputRange columns = sourcesOf(job.columnTaps, job.columnReaders, column);
    forChannels(channels, [&](auto part) HC_LAMBDA {
      Vec sums[part.kVectors] = {};
      for (int x = columns.begin; x < columns.end; ++x)
        addWeighted(sums, weightOf(job.columnTaps, column, x), {blended, DType::Float32}, x * channels, part);
      storeSeveral(kIsBackward ? params.x : params.y, target + part.first, sums, part.part);
    });
  }
}

void enlargeBilinearly(const CpuContext& context, const Job& job) {
  const ResampleParams& params = job.params;
  const int height = params.backward ? params.height.input : params.height.output;
  const int64_t rows = int64_t{params.batch} * height;
  const int64_t tasks = least(rows, 16 * context.threads);
  const ThreadScratch scratch(context, tasks, params.width.output * int64_t{params.channels} * sizeof(float));
  const auto blendRows = [&](int64_t task, int thread) {
    for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
      (params.backward ? blendRow<true> : blendRow<false>)(job, row / height, static_cast<int>(row % height),
                                                           scratch.of<float>(thread));
    }
  };
  parallelTasks(context, tasks, blendRows, 2 * job.outputAt(params.batch, 0, 0));
}

template <Method kMethod>
auto rowKernel(bool isBackward) {
  return isBackward ? resampleRow<true, kMethod> : resampleRow<false, kMethod>;
}

}  // namespace

void resample(const CpuContext& context, const ResampleParams& params) {
  context.host.noteKernel(params.backward ? "resample.backward" : "resample.forward");
  const AxisTables rows(context.host, params, params.height);
  const AxisTables columns(context.host, params, params.width);
  const Job job{params, rows.taps, columns.taps, rows.readers, columns.readers};
  const bool hasLongSum = most(rows.mostTerms, columns.mostTerms) > kLongestRunningSum;
  if (params.kind == ResampleParams::Kind::Bilinear && params.width.output >= params.width.input && !hasLongSum)
    return enlargeBilinearly(context, job);
  auto kernel = hasLongSum ? rowKernel<Method::LongSum>(params.backward) : rowKernel<Method::Sum>(params.backward);
  if (params.takesMaximum()) kernel = rowKernel<Method::Max>(params.backward);
  const int height = params.backward ? params.height.input : params.height.output;
  const int64_t elements = job.inputAt(1, 0, 0) + job.outputAt(1, 0, 0);
  parallelRanges(context, params.batch * height, 2 * elements / height, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) kernel(job, row / height, static_cast<int>(row % height));
  });
}

}  // namespace halfcore::HC_ISA
