// The only file that includes CUB, which is slow to compile.
#include "cuda/kernels/common/row_sorter.h"

#include <cub/device/device_radix_sort.cuh>

#include "cuda/kernels/common/integers.h"

namespace halfcore::cuda {

RowSorter::RowSorter(CudaContext& context, int64_t rows, int64_t length, int keyBits)
    : context_(context),
      count_(checkedInt(rows * length, "keys to sort")),
      keyBits_(keyBits),
      totalBits_(keyBits + ceilLog2(rows)),
      keys_(context.host(), count_ * sizeof(uint64_t)),
      positions_(context.host(), count_ * sizeof(int32_t)),
      sortedKeys_(context.host(), count_ * sizeof(uint64_t)),
      sortedPositions_(context.host(), count_ * sizeof(int32_t)) {}

RowSorter::Entries RowSorter::sort(int32_t* positions) const {
  const Entries from = entries();
  const Entries to{sortedKeys_.as<uint64_t>(), positions != nullptr ? positions : sortedPositions_.as<int32_t>(),
                   keyBits_};
  const auto run = [from, to, count = count_, bits = totalBits_](void* workspace, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, from.keys, to.keys, from.positions, to.positions, count, 0,
                                           bits, stream);
  };
  size_t bytes = 0;
  context_.checkLoading("sort",
                        [&] { return run(nullptr, bytes, context_.stream()); });  // Only measures the workspace.
  const Scratch workspace(context_.host(), bytes);
  // CUB's kernels count as one. Each pass over a byte of the keys reads and writes every entry.
  const Helper passes{"sort.passes", ceilDiv(totalBits_, 8) * (keys_.roundTripBytes() + positions_.roundTripBytes())};
  context_.enqueue("sort", &passes, [run, data = workspace.as<void>(), bytes](cudaStream_t stream) mutable {
    return run(data, bytes, stream);
  });
  return to;
}

}  // namespace halfcore::cuda
