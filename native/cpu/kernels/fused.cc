#include "cpu/kernels/elementwise/interpreter.h"
#include "cpu/kernels/reduce.h"
#include "math/convert.h"

namespace halfcore::HC_ISA {
namespace {

// How many terms of a sum wait to be added, and how many columns of them at most.
constexpr int64_t kTermsAtOnce = most(kRowStretch, 4096);
constexpr int64_t kColumnsAtOnce = kTermsAtOnce / kRowsAddedAtOnce;

// Calls body(interpreter, begin, end) on ranges that cover `count` items of `elements` each.
template <class Body>
HC_INLINE void interpretRanges(const CpuContext& context, const FusedProgram& program, int64_t count, int64_t elements,
                               const Body& body) {
  const int64_t cost = elements * (program.steps.count - program.gathers);
  const int64_t tasks = clampTo(count * cost / kTaskElements, 1, least(count, 16 * context.threads));
  const ThreadScratch buffers(context, tasks, program.bufferBytes);
  parallelTasks(context, tasks, [&](int64_t task, int thread) {
    Interpreter interpreter(program, buffers.of<char>(thread));
    body(interpreter, count * task / tasks, count * (task + 1) / tasks);
  });
}

// An item is one tile high and a few wide. Where that is whole rows, a task's items make one block.
void runMaps(const CpuContext& context, const FusedProgram& program) {
  const int64_t width = program.extents.sizes[program.extents.rank - 1];
  const int64_t rows = program.extents.count() / width;
  const TileShape item{program.tile.rows, least(width, 8 * program.tile.columns)};
  const int64_t across = divideUp(width, item.columns);
  const auto runItems = [&](Interpreter& interpreter, int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t row = begin / across * item.rows;
      const int64_t first = begin % across;
      const int64_t down = first == 0 ? most((end - begin) / across, 1) : 1;
      const int64_t along = least(end - begin, across - first);
      const int64_t column = first * item.columns;
      interpreter.runBlock(row, column,
                           {least(down * item.rows, rows - row), least(along * item.columns, width - column)});
      begin += down * along;
    }
  };
  interpretRanges(context, program, divideUp(rows, item.rows) * across, item.count(), runItems);
}

// Writes the sum of each stretch to `out`, which is [outer, stretches, inner]. An item is one stretch of some columns.
class StretchSums {
 public:
  StretchSums(Lines lines, float scale, Array out)
      : lines_(lines),
        stretch_(least(stretchOf(lines), lines.length)),
        stretches_(divideUp(lines.length, stretch_)),
        width_(least(lines.inner, roundUp(evenPiece(lines.inner, kColumnsAtOnce), kGroup))),
        across_(divideUp(lines.inner, width_)),
        scale_(scale),
        out_(out) {}

  int64_t items() const { return lines_.outer * stretches_ * across_; }
  int64_t elementsEach() const { return stretch_ * width_; }

  void run(Interpreter& interpreter, int64_t begin, int64_t end) const {
    alignas(kCacheLine) float terms[kTermsAtOnce];
    const int64_t each = elementsEach();
    if (stretches_ * across_ > 1 || each > kTermsAtOnce) {
      for (int64_t item = begin; item < end; ++item) sumLong(interpreter, item, terms);
      return;
    }
    // Short lines are computed many at a time.
    for (int64_t first = begin; first < end; first += kTermsAtOnce / each) {
      const int64_t count = least(kTermsAtOnce / each, end - first);
      interpreter.runRange(first * each, count * each, terms);
      for (int64_t item = 0; item < count; ++item) {
        sum((first + item) * width_, stretch_, width_, stretch_, [&](int64_t, int64_t) { return terms + item * each; });
      }
    }
  }

 private:
  void sumLong(Interpreter& interpreter, int64_t item, float* terms) const {
    const int64_t column = item % across_ * width_;
    const int64_t row = item / across_ % stretches_ * stretch_;
    const int64_t start = (item / across_ / stretches_ * lines_.length + row) * lines_.inner + column;
    const int64_t width = least(width_, lines_.inner - column);
    const int64_t rowsAtOnce = kTermsAtOnce / width / kRowsAddedAtOnce * kRowsAddedAtOnce;
    const auto compute = [&](int64_t first, int64_t rows) {
      if (across_ == 1) interpreter.runRange(start + first * width, rows * width, terms);
      for (int64_t i = 0; across_ > 1 && i < rows; ++i) {
        interpreter.runRange(start + (first + i) * lines_.inner, width, terms + i * width);
      }
      return terms;
    };
    sum(item / across_ * lines_.inner + column, least(stretch_, lines_.length - row), width, rowsAtOnce, compute);
  }

  // termsOf(first, count) gives some of the rows.
  template <class Terms>
  HC_INLINE void sum(int64_t index, int64_t rows, int64_t width, int64_t rowsAtOnce, const Terms& termsOf) const {
    if (lines_.inner == 1)
      return math::storeFloat(out_.data, out_.dtype, index, scale_ * sumRow(termsOf(0, rows), rows));
    alignas(kCacheLine) float sums[kColumnsAtOnce];
    for (int64_t i = 0; i < width; i += kLanes) store(sums + i, 0.0f);
    for (int64_t row = 0; row < rows; row += rowsAtOnce) {
      const int64_t count = least(rowsAtOnce, rows - row);
      addToColumns(termsOf(row, count), count, width, sums);
    }
    storeColumns(sums, width, scale_, advance(out_, index));
  }

  Lines lines_;
  int64_t stretch_, stretches_, width_, across_;
  float scale_;
  Array out_;
};

void runSum(const CpuContext& context, const FusedProgram& program, const FusedSum& sum) {
  const auto sumStretches = [&](float scale, Array out) {
    const StretchSums sums(sum.lines, scale, out);
    interpretRanges(context, program, sums.items(), sums.elementsEach(),
                    [&](Interpreter& interpreter, int64_t begin, int64_t end) { sums.run(interpreter, begin, end); });
  };
  const Lines shorter{sum.lines.outer, divideUp(sum.lines.length, stretchOf(sum.lines)), sum.lines.inner};
  if (shorter.length == 1) return sumStretches(sum.scale, sum.out);
  const Scratch partial(context.host, shorter.outer * shorter.length * shorter.inner * sizeof(float));
  sumStretches(1.0f, {partial.as<float>(), DType::Float32});
  sumStretchSums(context, shorter, partial.as<float>(), sum.scale, sum.out);
}

}  // namespace

void fused(const CpuContext& context, const FusedParams& params) {
  const FusedProgram program(params);
  const bool sums = params.sum.out.data != nullptr;
  context.host.noteKernel(sums ? "fused.tiled.sum" : "fused.tiled");
  sums ? runSum(context, program, params.sum) : runMaps(context, program);
}

}  // namespace halfcore::HC_ISA
