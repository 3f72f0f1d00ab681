#include <algorithm>
#include <atomic>

#include "core/error.h"
#include "cpu/scalar/index_runs.h"
#include "cpu/scalar/sum_check.h"

namespace halfcore::scalar {
namespace {

// Leaves out the indices that are not in [first, end).
template <bool kAdds, class Total, class Element, class Index>
HC_INLINE void scatterRun(Total* __restrict table, const Index* indices, const Element* __restrict values,
                          const Run& run, int64_t tableStep, int64_t first, int64_t end) {
  const auto write = [](Total& target, Element value) { target = kAdds ? target + value : value; };
  const auto isOwn = [=](int64_t index) { return index >= first && index < end; };
  const auto scatterBy = [&](Offsets step, int64_t pitch, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = indices[i * step.index];
      if (isOwn(index)) write(table[i * step.table + index * pitch], values[i * step.values]);
    }
  };
  if (run.step.table == 0 && run.step.index == 1 && run.step.values == 1 && tableStep == 1) {
    scatterBy({0, 1, 1}, 1, run.count);
  } else if (!movesTogether(run)) {
    scatterBy(run.step, tableStep, run.count);
  } else if (isOwn(indices[0])) {
    Total* row = table + indices[0] * tableStep;
    for (int64_t i = 0, count = run.count; i < count; ++i) write(row[i], values[i]);
  }
}

// The lines along the indexed dim. Only positions of one line can meet in an element of the table.
struct ScatterLines {
  explicit ScatterLines(const Indexing& indexing)
      : starts(startsOf(indexing)),
        line{{},
             {0, indexing.index.strides[indexing.dim], indexing.values.strides[indexing.dim]},
             indexing.extents.sizes[indexing.dim]},
        count(indexing.extents.count() / line.count) {}

  static Indexing startsOf(Indexing indexing) {
    indexing.extents.sizes[indexing.dim] = 1;
    return indexing;
  }

  // Otherwise neighbouring lines are walked side by side.
  bool areDense() const { return line.step.index == 1 && line.step.values <= 1; }

  Offsets startOf(int64_t number) const { return starts.positionAt(number); }

  Runs starts;
  Run line;
  int64_t count;
};

// Each element gets its terms in the order of their line, however the work is shared.
template <class Element, bool kAdds, class Total = Element>
void scatterElements(const CpuContext& context, const Indexing& indexing) {
  const ScatterLines lines(indexing);
  const Run& line = lines.line;
  withIndexType(indexing, [&](const auto* indices) {
    const auto scatterAt = [&](Offsets start, const Run& run, int64_t first, int64_t end) {
      scatterRun<kAdds>(static_cast<Total*>(indexing.table.data) + start.table, indices + start.index,
                        static_cast<const Element*>(indexing.values.data) + start.values, run, lines.starts.tableStep,
                        first, end);
    };
    if (lines.areDense()) {
      return parallelRanges(context, lines.count, 2 * line.count, [&](int64_t begin, int64_t end) {
        for (; begin < end; ++begin) scatterAt(lines.startOf(begin), line, 0, indexing.tableSize);
      });
    }
    // With too few runs for the threads, each also takes only a share of the table's rows.
    const int64_t runs = lines.starts.count();
    const int64_t shares = movesTogether(lines.starts.at(0)) ? divideUp(context.threads, runs) : 1;
    parallelRanges(context, runs * shares, 2 * indexing.extents.count() / (runs * shares),
                   [&](int64_t task, int64_t end) {
                     for (; task < end; ++task) {
                       const Run run = lines.starts.at(task / shares);
                       const int64_t rows = divideUp(indexing.tableSize, shares);
                       for (int64_t step = 0; step < line.count; ++step) {
                         scatterAt({run.start.table, run.start.index + step * line.step.index,
                                    run.start.values + step * line.step.values},
                                   run, task % shares * rows, (task % shares + 1) * rows);
                       }
                     }
                   });
  });
}

// Float32 sums through float64 totals of one line at a time, which costs less than finding out whether any sum is long.
void addLinesWidened(const CpuContext& context, const Indexing& indexing, const ScatterLines& lines) {
  const int64_t size = indexing.tableSize;
  const int64_t tasks = least(lines.count, 16 * context.threads);
  const ThreadScratch scratch(context, tasks, size * sizeof(double));
  withIndexType(indexing, [&](const auto* indices) {
    const auto addLines = [&](int64_t task, int thread) {
      auto* totals = scratch.of<double>(thread);
      for (int64_t number = lines.count * task / tasks; number < lines.count * (task + 1) / tasks; ++number) {
        const Offsets start = lines.startOf(number);
        float* table = static_cast<float*>(indexing.table.data) + start.table;
        std::copy_n(table, size, totals);
        scatterRun<true>(totals, indices + start.index, static_cast<const float*>(indexing.values.data) + start.values,
                         lines.line, 1, 0, size);
        std::transform(totals, totals + size, table, [](double total) { return static_cast<float>(total); });
      }
    };
    parallelTasks(context, tasks, addLines, 2 * indexing.extents.count());
  });
}

// Whether some element of the table gets 256 terms or more, too many for a running total in float32.
bool hasLongSum(const CpuContext& context, const Indexing& indexing) {
  const int64_t length = indexing.extents.sizes[indexing.dim];
  if (length <= UINT8_MAX || indexing.tableSize == 0) return false;
  Indexing distinct = distinctIndices(indexing);
  distinct.extents.sizes[indexing.dim] = length;
  const ScatterLines lines(distinct);
  const int64_t tasks = least(lines.count, context.threads);
  const int64_t stride = lines.line.step.index;
  const int64_t places = indexing.tableSize + 1;  // The first is for padding.
  const ThreadScratch scratch(context, tasks, places);
  std::atomic<bool> isLong = false;
  withIndexType(indexing, [&](const auto* indices) {
    const auto countLines = [&](int64_t task, int thread) {
      auto* counts = scratch.of<uint8_t>(thread);
      std::fill_n(counts, places, 0);
      for (int64_t number = task; number < lines.count && !isLong; number += tasks) {
        const auto* line = indices + lines.startOf(number).index;
        bool wraps = false;
        for (int64_t step = 0; step < length; ++step) {
          const int64_t index = line[step * stride];
          wraps |= ++counts[index + 1] == 0 && index >= 0;
        }
        if (wraps) isLong = true;
        if (places < 32 * length) {
          std::fill_n(counts, places, 0);
        } else {
          for (int64_t step = 0; step < length; ++step) counts[int64_t{line[step * stride]} + 1] = 0;
        }
      }
    };
    parallelTasks(context, tasks, countLines, 2 * lines.count * length);
  });
  return isLong;
}

// Adds into a copy of the table that holds `Total`s, and writes narrow(total) back.
template <class Element, class Total, class Narrow>
void addWidened(const CpuContext& context, const Indexing& indexing, const Narrow& narrow) {
  if (indexing.tableSize == 0) return;
  int64_t span = 1;
  for (int dim = 0; dim < indexing.extents.rank; ++dim) {
    const int64_t size = dim == indexing.dim ? indexing.tableSize : indexing.extents.sizes[dim];
    if (indexing.table.strides[dim] < 0) throw Error(Error::Code::Argument, "the table's strides are negative");
    span += (size - 1) * indexing.table.strides[dim];
  }
  const Scratch memory(context.host, span * sizeof(Total));
  auto* table = static_cast<Element*>(indexing.table.data);
  auto* totals = memory.as<Total>();
  std::copy_n(table, span, totals);
  Indexing widened = indexing;
  widened.table.data = totals;
  scatterElements<Element, true, Total>(context, widened);
  std::transform(totals, totals + span, table, narrow);
}

}  // namespace

void scatter(const CpuContext& context, const ScatterParams& params) {
  context.host.noteKernel(params.add ? "scatter.add" : "scatter.assign");
  const Indexing& indexing = params.indexing;
  checkIndices(context, indexing);
  if (!params.add) {
    withBitsOf(indexing.values.dtype, [&](auto bits) { scatterElements<decltype(bits), false>(context, indexing); });
  } else if (indexing.values.dtype == DType::Int32) {
    SumCheck check;
    addWidened<int32_t, int64_t>(context, indexing, [&](int64_t total) { return check.narrow(total); });
    check.throwIfOverflowed();
  } else if (const ScatterLines lines(indexing); lines.areDense() && lines.starts.tableStep == 1 &&
                                                 lines.line.count > UINT8_MAX &&
                                                 indexing.tableSize <= lines.line.count) {
    addLinesWidened(context, indexing, lines);
  } else if (hasLongSum(context, indexing)) {
    addWidened<float, double>(context, indexing, [](double total) { return static_cast<float>(total); });
  } else {
    scatterElements<float, true>(context, indexing);
  }
}

}  // namespace halfcore::scalar
