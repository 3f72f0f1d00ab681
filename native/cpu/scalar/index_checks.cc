#include <atomic>

#include "core/bad_roi.h"
#include "core/error.h"
#include "cpu/scalar/index_runs.h"
#include "math/convert.h"

namespace halfcore::scalar {

void throwBadRoi(int64_t box, int64_t batch) { throw badRoi(box, batch); }

void throwIndexOutOfRange(const char* what, int64_t index, int64_t size) {
  throw Error(Error::Code::Argument,
              std::string(what) + " " + std::to_string(index) + " is out of range for size " + std::to_string(size));
}

Indexing distinctIndices(const Indexing& indexing) {
  Indexing distinct = indexing;
  distinct.values = distinct.table = indexing.index;
  for (int dim = 0; dim < indexing.extents.rank; ++dim) {
    if (indexing.index.strides[dim] == 0) distinct.extents.sizes[dim] = 1;
  }
  return distinct;
}

void checkIndices(const CpuContext& context, const Indexing& indexing) {
  const Runs runs(distinctIndices(indexing));
  const int64_t lowest = indexing.allowPadding ? -1 : 0;
  std::atomic<bool> mayBeWrong = indexing.index.dtype != DType::Int32;
  const auto shift = static_cast<uint32_t>(-lowest);
  const auto limit = static_cast<uint32_t>(least(indexing.tableSize, INT32_MAX)) + shift;
  if (!mayBeWrong) {
    runs.forEach(context, 1, [&](const Run run) {
      const auto* indices = static_cast<const uint32_t*>(indexing.index.data) + run.start.index;
      uint32_t faults = 0;
      const auto checkEvery = [&](int64_t step) {
        for (int64_t i = 0; i < run.count; ++i) faults |= indices[i * step] + shift >= limit;
      };
      run.step.index == 1 ? checkEvery(1) : checkEvery(run.step.index);  // The first is vectorised.
      if (faults != 0) mayBeWrong = true;
    });
  }
  for (int64_t number = 0; mayBeWrong && number < runs.count(); ++number) {
    const Run run = runs.at(number);
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t index =
          math::loadInteger(indexing.index.data, indexing.index.dtype, run.start.index + i * run.step.index);
      if (index < lowest || index >= indexing.tableSize) throwIndexOutOfRange("index", index, indexing.tableSize);
    }
  }
}

}  // namespace halfcore::scalar
