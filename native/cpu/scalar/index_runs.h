#pragma once

#include <array>

#include "cpu/scalar/kernels.h"

// The walk over an Indexing that gather and scatter share.
namespace halfcore::scalar {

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

  Offsets positionAt(int64_t position) const {
    const Run run = at(position / length_ * runsInRow_);
    const int64_t place = position % length_;
    return {run.start.table + place * run.step.table, run.start.index + place * run.step.index,
            run.start.values + place * run.step.values};
  }

  const int64_t tableStep;

 private:
  Offsets stepsAlong(int dim) const {
    return {space_.table.strides[dim], space_.index.strides[dim], space_.values.strides[dim]};
  }

  Indexing space_;
  int64_t length_, runsInRow_;
};

// Whether the run is one dense piece of the table, as a row is that `indexSelect` takes.
inline bool movesTogether(const Run& run) { return run.step.index == 0 && run.step.table == 1 && run.step.values == 1; }

template <class Body>
void withIndexType(const Indexing& indexing, const Body& body) {
  if (indexing.index.dtype == DType::Int32) return body(static_cast<const int32_t*>(indexing.index.data));
  if (indexing.index.dtype == DType::Int64) return body(static_cast<const int64_t*>(indexing.index.data));
  body(static_cast<const uint8_t*>(indexing.index.data));
}

template <class Body>
void withBitsOf(DType dtype, const Body& body) {
  if (sizeOf(dtype) == 1) return body(uint8_t{});
  if (sizeOf(dtype) == 2) return body(uint16_t{});
  if (sizeOf(dtype) == 4) return body(uint32_t{});
  body(uint64_t{});
}

// Has each index once, however often it is broadcast.
Indexing distinctIndices(const Indexing& indexing);
// Comes before anything is written.
void checkIndices(const CpuContext& context, const Indexing& indexing);

}  // namespace halfcore::scalar
