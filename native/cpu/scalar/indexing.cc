#include <algorithm>
#include <array>

#include "core/bad_roi.h"
#include "core/error.h"
#include "cpu/scalar/kernels.h"
#include "cpu/scalar/sum_check.h"
#include "math/convert.h"

namespace halfcore::scalar {
namespace {

constexpr int64_t kRunLength = 2048;

struct Offsets {
  int64_t table, index, values;
};

// Part of the last dim of an Indexing's extents.
struct Run {
  Offsets start, step;
  int64_t count;
};

// The positions of an Indexing, as runs. The table's stride along the indexed dim is set apart as `tableStep`.
class Runs {
 public:
  explicit Runs(const Indexing& indexing) : tableStep(indexing.table.strides[indexing.dim]), space_(indexing) {
    space_.table.strides[indexing.dim] = 0;
    coalesce(space_.extents, std::array{&space_.values, &space_.table, &space_.index});
    length_ = space_.extents.sizes[space_.extents.rank - 1];
    runsInRow_ = divideUp(length_, kRunLength);
  }

  // Calls body(run), which spends `cost` on each position, for every run.
  template <class Body>
  void forEach(const CpuContext& context, int64_t cost, const Body& body) const {
    parallelRanges(context, count(), cost * least(length_, kRunLength), [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end; ++run) body(at(run));
    });
  }

  int64_t count() const { return space_.extents.count() / length_ * runsInRow_; }

  Run at(int64_t run) const {
    const int last = space_.extents.rank - 1;
    const int64_t first = run % runsInRow_ * kRunLength;
    const Offsets step = stepsAlong(last);
    Offsets start{first * step.table, first * step.index, first * step.values};
    int64_t row = run / runsInRow_;
    for (int dim = last - 1; dim >= 0; row /= space_.extents.sizes[dim--]) {
      const int64_t place = row % space_.extents.sizes[dim];
      const Offsets along = stepsAlong(dim);
      start = {start.table + place * along.table, start.index + place * along.index,
               start.values + place * along.values};
    }
    return {start, step, least(kRunLength, length_ - first)};
  }

  const int64_t tableStep;

 private:
  Offsets stepsAlong(int dim) const {
    return {space_.table.strides[dim], space_.index.strides[dim], space_.values.strides[dim]};
  }

  Indexing space_;
  int64_t length_, runsInRow_;
};

int64_t indexAt(const Indexing& indexing, int64_t offset) {
  return math::loadInteger(indexing.index.data, indexing.index.dtype, offset);
}

// Has each index once, however often it is broadcast.
Indexing distinctIndices(const Indexing& indexing) {
  Indexing distinct = indexing;
  distinct.values = distinct.table = indexing.index;
  for (int dim = 0; dim < indexing.extents.rank; ++dim) {
    if (indexing.index.strides[dim] == 0) distinct.extents.sizes[dim] = 1;
  }
  return distinct;
}

// Comes before anything is written.
void checkIndices(const Indexing& indexing) {
  const Runs runs(distinctIndices(indexing));
  const int64_t lowest = indexing.allowPadding ? -1 : 0;
  for (int64_t number = 0; number < runs.count(); ++number) {
    const Run run = runs.at(number);
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t index = indexAt(indexing, run.start.index + i * run.step.index);
      if (index < lowest || index >= indexing.tableSize) throwIndexOutOfRange("index", index, indexing.tableSize);
    }
  }
}

// Calls pair(table offset, values offset) for each position of the run, or pad(values offset).
template <class Pair, class Pad>
HC_INLINE void forPositions(const Indexing& indexing, Run run, int64_t tableStep, const Pair& pair, const Pad& pad) {
  const int64_t shared = indexAt(indexing, run.start.index);
  if (run.step.index == 0 && run.step.table == 1 && run.step.values == 1 && shared >= 0) {
    const int64_t first = run.start.table + shared * tableStep;
    for (int64_t i = 0; i < run.count; ++i) pair(first + i, run.start.values + i);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    const int64_t index = indexAt(indexing, run.start.index + i * run.step.index);
    const int64_t value = run.start.values + i * run.step.values;
    if (index < 0) {
      pad(value);
    } else {
      pair(run.start.table + i * run.step.table + index * tableStep, value);
    }
  }
}

template <class Element>
void gatherElements(const CpuContext& context, const GatherParams& params) {
  const Indexing& indexing = params.indexing;
  const auto* table = static_cast<const Element*>(indexing.table.data);
  auto* values = static_cast<Element*>(indexing.values.data);
  const auto fill = static_cast<Element>(params.fillBits);
  const Runs runs(indexing);
  runs.forEach(context, 2, [&](const Run& run) {
    forPositions(
        indexing, run, runs.tableStep, [=](int64_t from, int64_t to) { values[to] = table[from]; },
        [=](int64_t to) { values[to] = fill; });
  });
}

// Only positions along the indexed dim can meet in one element, so each task walks the whole of it, in order.
template <class Element, bool kAdds, class Total = Element>
void scatterElements(const CpuContext& context, const Indexing& indexing) {
  auto* table = static_cast<Total*>(indexing.table.data);
  const auto* values = static_cast<const Element*>(indexing.values.data);
  const int64_t length = indexing.extents.sizes[indexing.dim];
  Indexing slice = indexing;
  slice.extents.sizes[indexing.dim] = 1;
  const Runs runs(slice);
  const auto write = [=](int64_t to, int64_t from) { table[to] = kAdds ? table[to] + values[from] : values[from]; };
  runs.forEach(context, 2 * length, [&](Run run) {
    for (int64_t step = 0; step < length; ++step) {
      forPositions(indexing, run, runs.tableStep, write, [](int64_t) {});
      run.start.index += indexing.index.strides[indexing.dim];
      run.start.values += indexing.values.strides[indexing.dim];
    }
  });
}

// Whether some element of the table gets 256 terms or more, too many for a running total in float32.
bool hasLongSum(const CpuContext& context, const Indexing& indexing) {
  const int64_t length = indexing.extents.sizes[indexing.dim];
  if (length <= UINT8_MAX || indexing.tableSize == 0) return false;
  const Scratch memory(context.host, indexing.tableSize);
  auto* counts = memory.as<uint8_t>();
  std::fill_n(counts, indexing.tableSize, 0);
  Indexing starts = distinctIndices(indexing);
  starts.extents.sizes[indexing.dim] = 1;
  const Runs runs(starts);
  const int64_t stride = indexing.index.strides[indexing.dim];
  for (int64_t number = 0; number < runs.count(); ++number) {
    const Run run = runs.at(number);
    for (int64_t line = 0; line < run.count; ++line) {
      const int64_t start = run.start.index + line * run.step.index;
      for (int64_t step = 0; step < length; ++step) {
        const int64_t index = indexAt(indexing, start + step * stride);
        if (index >= 0 && counts[index]++ == UINT8_MAX) return true;
      }
      for (int64_t step = 0; step < length; ++step) counts[most(indexAt(indexing, start + step * stride), 0)] = 0;
    }
  }
  return false;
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

template <class Body>
void withBitsOf(DType dtype, const Body& body) {
  if (sizeOf(dtype) == 1) return body(uint8_t{});
  if (sizeOf(dtype) == 2) return body(uint16_t{});
  if (sizeOf(dtype) == 4) return body(uint32_t{});
  body(uint64_t{});
}

}  // namespace

void throwBadRoi(int64_t box, int64_t batch) { throw badRoi(box, batch); }

void throwIndexOutOfRange(const char* what, int64_t index, int64_t size) {
  throw Error(Error::Code::Argument,
              std::string(what) + " " + std::to_string(index) + " is out of range for size " + std::to_string(size));
}

void gather(const CpuContext& context, const GatherParams& params) {
  context.host.noteKernel("gather.runs");
  checkIndices(params.indexing);
  withBitsOf(params.indexing.values.dtype, [&](auto bits) { gatherElements<decltype(bits)>(context, params); });
}

void scatter(const CpuContext& context, const ScatterParams& params) {
  context.host.noteKernel(params.add ? "scatter.add" : "scatter.assign");
  const Indexing& indexing = params.indexing;
  checkIndices(indexing);
  if (!params.add) {
    withBitsOf(indexing.values.dtype, [&](auto bits) { scatterElements<decltype(bits), false>(context, indexing); });
  } else if (indexing.values.dtype == DType::Int32) {
    SumCheck check;
    addWidened<int32_t, int64_t>(context, indexing, [&](int64_t total) { return check.narrow(total); });
    check.throwIfOverflowed();
  } else if (hasLongSum(context, indexing)) {
    addWidened<float, double>(context, indexing, [](double total) { return static_cast<float>(total); });
  } else {
    scatterElements<float, true>(context, indexing);
  }
}

}  // namespace halfcore::scalar
