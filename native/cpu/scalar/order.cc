#include "math/order.h"

#include <algorithm>
#include <utility>

#include "cpu/scalar/kernels.h"
#include "cpu/scalar/sum_check.h"

namespace halfcore::scalar {
namespace {

constexpr int64_t kShortestRadixSort = 48;
constexpr int64_t kLinesAtOnce = 64;

void insertionSort(SortItem* items, int64_t count) {
  for (int64_t next = 1; next < count; ++next) {
    const SortItem item = items[next];
    int64_t place = next;
    for (; place > 0 && items[place - 1].key > item.key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

// Floats are summed in float64, which keeps a long running sum as exact as a blocked one.
template <class Sum>
void scanLines(const ScanParams& params, int64_t start, int64_t width, SumCheck& check) {
  const Array in = params.in;
  const Array out = params.out;
  if (params.lines.inner == 1 && in.dtype == DType::Float32 && out.dtype == DType::Float32) {
    double sum = 0;
    for (int64_t i = start; i < start + params.lines.length; ++i)
      static_cast<float*>(out.data)[i] = static_cast<float>(sum += static_cast<const float*>(in.data)[i]);
    return;
  }
  Sum sums[kLinesAtOnce] = {};
  for (int64_t step = 0; step < params.lines.length; ++step, start += params.lines.inner) {
    for (int64_t line = 0; line < width; ++line) {
      if constexpr (std::is_floating_point_v<Sum>) {
        sums[line] += math::loadFloat(in.data, in.dtype, start + line);
        math::storeDouble(out.data, out.dtype, start + line, sums[line]);
      } else {
        sums[line] += math::loadInteger(in.data, in.dtype, start + line);
        static_cast<int32_t*>(out.data)[start + line] = check.narrow(static_cast<int64_t>(sums[line]));
      }
    }
  }
}

}  // namespace

void sortItems(SortItem* items, SortItem* spare, int64_t count) {
  if (count < kShortestRadixSort) return insertionSort(items, count);
  uint32_t places[4][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (int digit = 0; digit < 4; ++digit) ++places[digit][(items[i].key >> (8 * digit)) & 0xff];
  }
  SortItem* from = items;
  for (int digit = 0; digit < 4; ++digit) {
    const int shift = 8 * digit;
    if (places[digit][(from[0].key >> shift) & 0xff] == count) continue;
    uint32_t total = 0;
    for (uint32_t& place : places[digit]) total += std::exchange(place, total);
    for (int64_t i = 0; i < count; ++i) spare[places[digit][(from[i].key >> shift) & 0xff]++] = from[i];
    std::swap(from, spare);
  }
  if (from != items) std::copy_n(from, count, items);
}

void sort(const CpuContext& context, const SortParams& params) {
  context.host.noteKernel("sort.radix");
  const int64_t length = params.length;
  const int64_t rowsEach = divideUp(kTaskElements / 8, length);
  const int64_t tasks = divideUp(params.rows, rowsEach);
  const ThreadScratch scratch(context, tasks, 2 * length * sizeof(SortItem));
  parallelTasks(context, tasks, [&](int64_t task, int thread) {
    auto* items = scratch.of<SortItem>(thread);
    for (int64_t row = task * rowsEach; row < least((task + 1) * rowsEach, params.rows); ++row) {
      for (int32_t i = 0; i < length; ++i)
        items[i] = {math::sortKey(params.in, row * length + i, params.descending), i};
      sortItems(items, items + length, length);
      for (int32_t i = 0; i < length; ++i) params.order[row * length + i] = items[i].index;
    }
  });
}

void compact(const CpuContext& context, const CompactParams& params) {
  context.host.noteKernel("compact.words");
  const auto* mask = static_cast<const uint8_t*>(params.mask.data);
  int64_t found = 0;
  int64_t next = 0;
  // Eight truths at a time. Every position is written, and only a true one is kept, so nothing branches on a truth.
  for (uint64_t word = 0; next + 8 <= params.length && found + 8 <= params.count; next += 8) {
    std::memcpy(&word, mask + next, sizeof word);
    for (int byte = 0; word != 0 && byte < 8; ++byte) {
      params.positions[found] = static_cast<int32_t>(next + byte);
      found += (word >> (8 * byte) & 0xff) != 0;
    }
  }
  for (; next < params.length && found < params.count; ++next) {
    if (mask[next] != 0) params.positions[found++] = static_cast<int32_t>(next);
  }
}

void scan(const CpuContext& context, const ScanParams& params) {
  context.host.noteKernel("scan.lines");
  const Lines lines = params.lines;
  const int64_t blocks = divideUp(lines.inner, kLinesAtOnce);
  const int64_t cost = 4 * lines.length * least(lines.inner, kLinesAtOnce);
  SumCheck check;
  parallelRanges(context, lines.outer * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % blocks * kLinesAtOnce;
      (isFloat(params.in.dtype) ? scanLines<double>
                                : scanLines<uint64_t>)(params, item / blocks * lines.length * lines.inner + first,
                                                       least(kLinesAtOnce, lines.inner - first), check);
    }
  });
  check.throwIfOverflowed();
}

}  // namespace halfcore::scalar
