#include <array>
#include <optional>

#include "cuda/kernels/common/row_sorter.h"
#include "cuda/kernels/common/threads.cuh"
#include "cuda/kernels/kernels.h"
#include "math/convert.h"

namespace halfcore::cuda {
namespace {

// A position's offsets in each operand, less what its coordinate along `dim` adds.
struct Place {
  int64_t along, table, index, values;
  int64_t indexRow;  // Numbers the distinct lines of the index along `dim`,
  int64_t line;      // and this those of the values.
};

HC_DEVICE Place locate(const Indexing& indexing, const Extents& extents, int64_t position) {
  Place place{};
  int64_t rows = 1, lines = 1;
#pragma unroll 1
  for (int dim = extents.rank - 1; dim >= 0; --dim) {
    const int64_t coordinate = peel(position, extents.sizes[dim]);
    if (dim == indexing.dim) {
      place.along = coordinate;
      continue;
    }
    place.table += coordinate * indexing.table.strides[dim];
    place.values += coordinate * indexing.values.strides[dim];
    place.line += coordinate * lines;
    lines *= extents.sizes[dim];
    if (indexing.index.strides[dim] == 0) continue;
    place.index += coordinate * indexing.index.strides[dim];
    place.indexRow += coordinate * rows;
    rows *= extents.sizes[dim];
  }
  return place;
}

// Returns tableSize for an index that pairs with nothing.
HC_DEVICE int64_t checkedIndex(const Indexing& indexing, const Place& place, RangeFault* fault,
                               RangeFault::Source source) {
  const int64_t offset = place.index + place.along * indexing.index.strides[indexing.dim];
  const int64_t index = math::loadInteger(indexing.index.data, indexing.index.dtype, offset);
  if (index >= 0 && index < indexing.tableSize) return index;
  if (index != -1 || !indexing.allowPadding) fault->raise(source, index, indexing.tableSize);
  return indexing.tableSize;
}

template <class Element>
HC_DEVICE Element& tableAt(const Indexing& indexing, const Place& place, int64_t index) {
  return static_cast<Element*>(indexing.table.data)[place.table + index * indexing.table.strides[indexing.dim]];
}

template <class Element>
HC_DEVICE Element& valueAt(const Indexing& indexing, const Place& place, int64_t along) {
  return static_cast<Element*>(indexing.values.data)[place.values + along * indexing.values.strides[indexing.dim]];
}

template <class Element>
__global__ void __launch_bounds__(kBlockThreads)
    gatherElements(const __grid_constant__ Indexing indexing, int64_t count, Element fill, RangeFault* fault) {
  if (itemIndex() >= count) return;
  const Place place = locate(indexing, indexing.extents, itemIndex());
  const int64_t index = checkedIndex(indexing, place, fault, RangeFault::kGather);
  valueAt<Element>(indexing, place, place.along) =
      index == indexing.tableSize ? fill : tableAt<Element>(indexing, place, index);
}

__global__ void __launch_bounds__(kBlockThreads)
    writeScatterKeys(const __grid_constant__ Indexing indexing, const __grid_constant__ Extents distinct, int64_t count,
                     RowSorter::Entries entries, RangeFault* fault) {
  if (itemIndex() >= count) return;
  const Place place = locate(indexing, distinct, itemIndex());
  const auto entry = static_cast<int>(place.indexRow * distinct.sizes[indexing.dim] + place.along);
  entries.set(entry, static_cast<int>(place.indexRow), static_cast<int>(place.along),
              checkedIndex(indexing, place, fault, RangeFault::kScatter));
}

HC_DEVICE void addTo(float& total, float term) { total += term; }
HC_DEVICE void addTo(int64_t& total, int64_t term) { total += term; }
HC_DEVICE void addTo(float4& total, float4 term) {
  total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
}

// Sorting has brought equal indices together in runs, still in their order. A long run is summed as a tree: level l
// holds the sum of each aligned span of 128^l entries that lies within one run. So no thread adds more than a few
// hundred terms, however many indices are equal.
template <class Element>
struct RunSums {
  using Total = std::conditional_t<std::is_same_v<Element, int32_t>, int64_t, Element>;
  static constexpr int kFanShift = 7;
  RowSorter::Entries sorted;
  int length, levels;
  int64_t lines;
  Total* spans;

  HC_INLINE int spansAt(int level) const { return length >> (kFanShift * level); }
  HC_INLINE int64_t spansBelow(int level) const {
    int64_t count = 0;
    for (int lower = 1; lower < level; ++lower) count += spansAt(lower);
    return count;
  }
  HC_DEVICE Total& spanAt(int level, int span, const Place& place) const {
    return spans[(spansBelow(level) + span) * lines + place.line];
  }

  // Of the run that has the entry before `end`, from `floor` at the earliest.
  HC_DEVICE Total sum(const Indexing& indexing, const Place& place, int floor, int end) const {
    const uint64_t* keys = sorted.keys + place.indexRow * length;
    const uint64_t key = keys[end - 1];
    Total total{};
#pragma unroll 1
    while (end > floor && keys[end - 1] == key) {
      int level = min(levels, (__ffs(end) - 1) / kFanShift);
      while (level > 0 && keys[end - (1 << (kFanShift * level))] != key) --level;
      end -= 1 << (kFanShift * level);
      if (level > 0) {
        addTo(total, spanAt(level, end >> (kFanShift * level), place));
      } else {
        addTo(total, valueAt<Element>(indexing, place, sorted.positions[place.indexRow * length + end]));
      }
    }
    return total;
  }
};

// Fills the level above those of `sums`. Along `dim`, `extents` counts its spans.
template <class Element>
__global__ void __launch_bounds__(kBlockThreads)
    sumSpans(const __grid_constant__ Indexing indexing, const __grid_constant__ Extents extents, int64_t count,
             const RunSums<Element> sums) {
  if (itemIndex() >= count) return;
  const Place place = locate(indexing, extents, itemIndex());
  const int level = sums.levels + 1, span = static_cast<int>(place.along), size = 1 << (sums.kFanShift * level);
  const auto first = static_cast<int>(place.indexRow * sums.length + span * size);
  if (sums.sorted.keys[first] != sums.sorted.keys[first + size - 1]) return;
  sums.spanAt(level, span, place) = sums.sum(indexing, place, span * size, (span + 1) * size);
}

// The thread at the end of each run serves all of it, so no two threads write one element.
template <class Element, bool kAdd>
__global__ void __launch_bounds__(kBlockThreads) scatterRuns(const __grid_constant__ Indexing indexing, int64_t count,
                                                             const RunSums<Element> sums, RangeFault* fault) {
  if (itemIndex() >= count) return;
  const Place place = locate(indexing, indexing.extents, itemIndex());
  const RowSorter::Entries& sorted = sums.sorted;
  const auto last = static_cast<int>(place.indexRow * sums.length + place.along);
  const auto index = static_cast<int64_t>(sorted.keyAt(last));
  if (index == indexing.tableSize) return;
  if (place.along + 1 < sums.length && sorted.keys[last + 1] == sorted.keys[last]) return;

  auto& target = tableAt<Element>(indexing, place, index);
  if constexpr (!kAdd) {
    target = valueAt<Element>(indexing, place, sorted.positions[last]);
  } else {
    auto total = sums.sum(indexing, place, 0, static_cast<int>(place.along) + 1);
    addTo(total, target);
    if constexpr (std::is_same_v<Element, int32_t>) {
      target = fault->narrowSum(RangeFault::kScatteredSum, total);
    } else {
      target = total;
    }
  }
}

template <class Element, bool kAdd>
void scatterSorted(CudaContext& context, const Indexing& indexing, RowSorter::Entries sorted) {
  using Sums = RunSums<Element>;
  constexpr int kFewestSpans = 3;  // Fewer would not repay a launch.
  const int64_t count = indexing.extents.count();
  const auto length = static_cast<int>(indexing.extents.sizes[indexing.dim]);
  Sums sums{sorted, length, 0, count / length, nullptr};
  int levels = 0;
  while (kAdd && sums.spansAt(levels) >> Sums::kFanShift >= kFewestSpans) ++levels;
  const Scratch spans(context.host(), sums.spansBelow(levels + 1) * sums.lines * sizeof(typename Sums::Total));
  sums.spans = spans.as<typename Sums::Total>();
  if constexpr (kAdd) {
    for (Extents extents = indexing.extents; sums.levels < levels; ++sums.levels) {
      extents.sizes[indexing.dim] = sums.spansAt(sums.levels + 1);
      context.launch({"scatter.spans", 0}, sumSpans<Element>, threadsFor(extents.count()), indexing, extents,
                     extents.count(), sums);
    }
  }
  context.launch(scatterRuns<Element, kAdd>, threadsFor(count), indexing, count, sums, context.watchRanges());
}

// The same indexing with 16-byte vectors as its elements, if whole aligned vectors move together.
std::optional<Indexing> inVectors(Indexing indexing) {
  const int width = kVectorBytes / sizeOf(indexing.table.dtype);
  int along = indexing.extents.rank - 1;
  while (along > 0 && along != indexing.dim && indexing.extents.sizes[along] == 1) --along;
  if (along == indexing.dim || indexing.index.strides[along] != 0 || indexing.extents.sizes[along] % width != 0)
    return {};
  indexing.extents.sizes[along] /= width;
  for (Strided* view : {&indexing.table, &indexing.values}) {
    if (view->strides[along] != 1 || !isAligned(view->data, kVectorBytes)) return {};
    for (int dim = 0; dim < along; ++dim) {
      if (view->strides[dim] % width != 0) return {};
      view->strides[dim] /= width;
    }
  }
  return indexing;
}

uint4 repeated(uint64_t bits, DType dtype) {
  char bytes[sizeof(uint4)];
  for (size_t at = 0; at < sizeof bytes; at += sizeOf(dtype)) std::memcpy(bytes + at, &bits, sizeOf(dtype));
  return math::bitCast<uint4>(std::to_array(bytes));
}

// Calls `body` with a zero of the unsigned type that is as wide as `dtype`.
template <class Body>
void withBits(DType dtype, Body body) {
  if (sizeOf(dtype) == 1) return body(uint8_t{});
  if (sizeOf(dtype) == 2) return body(uint16_t{});
  if (sizeOf(dtype) == 4) return body(uint32_t{});
  body(uint64_t{});
}

}  // namespace

void gather(CudaContext& context, const GatherParams& params) {
  const auto run = [&]<class Element>(const char* name, const Indexing& indexing, Element fill) {
    context.host().noteKernel(name);
    const int64_t count = indexing.extents.count();
    context.launch(gatherElements<Element>, threadsFor(count), indexing, count, fill, context.watchRanges());
  };
  const DType dtype = params.indexing.values.dtype;
  if (const auto vectors = inVectors(params.indexing))
    return run("gather.vectors", *vectors, repeated(params.fillBits, dtype));
  withBits(dtype, [&]<class Element>(Element) {
    run("gather.elements", params.indexing, static_cast<Element>(params.fillBits));
  });
}

void scatter(CudaContext& context, const ScatterParams& params) {
  const Indexing& indexing = params.indexing;
  Extents distinct = indexing.extents;
  for (int dim = 0; dim < distinct.rank; ++dim) {
    if (dim != indexing.dim && indexing.index.strides[dim] == 0) distinct.sizes[dim] = 1;
  }
  const int64_t length = distinct.sizes[indexing.dim];
  context.host().noteKernel("scatter.sorted");
  const RowSorter sorter(context, distinct.count() / length, length, ceilLog2(indexing.tableSize + 2));
  context.launch({"scatter.keys", 0}, writeScatterKeys, threadsFor(distinct.count()), indexing, distinct,
                 distinct.count(), sorter.entries(), context.watchRanges());
  const RowSorter::Entries sorted = sorter.sort();

  if (params.add && indexing.table.dtype == DType::Int32)
    return scatterSorted<int32_t, true>(context, indexing, sorted);
  if (const auto vectors = inVectors(indexing))
    return (params.add ? scatterSorted<float4, true> : scatterSorted<uint4, false>)(context, *vectors, sorted);
  if (params.add) return scatterSorted<float, true>(context, indexing, sorted);
  withBits(indexing.table.dtype,
           [&]<class Element>(Element) { scatterSorted<Element, false>(context, indexing, sorted); });
}

}  // namespace halfcore::cuda
