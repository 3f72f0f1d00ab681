// CUB's sorts and scan, against the standard library's.
#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <numeric>

#include "../programs/harness.cuh"

namespace {

template <class Algorithm>
void withWorkspace(Algorithm algorithm) {
  size_t bytes = 0;
  checkCuda(algorithm(nullptr, bytes));
  checkCuda(algorithm(allocate<char>(bytes), bytes));
}

// `sort` is given the keys and their positions, in and out.
template <class Sort>
void checkSort(const std::vector<int>& bounds, Sort sort) {
  const int count = bounds.back();
  std::vector<uint64_t> keys(count);
  for (uint64_t& key : keys) key = randomBits() & 0xf0000f0000ff;
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  const uint64_t* keysIn = upload(keys);
  const int* orderIn = upload(order);
  uint64_t* keysOut = allocate<uint64_t>(count);
  int* orderOut = allocate<int>(count);
  withWorkspace([&](void* workspace, size_t& bytes) {
    return sort(workspace, bytes, keysIn, keysOut, orderIn, orderOut, count);
  });
  for (size_t i = 1; i < bounds.size(); ++i) {
    std::stable_sort(order.begin() + bounds[i - 1], order.begin() + bounds[i],
                     [&](int a, int b) { return keys[a] < keys[b]; });
  }
  EXPECT(download(orderOut, count) == order);
}

void radixSort() {
  for (const int count : {300, 30000}) {
    checkSort({0, count}, [](auto&&... arguments) { return cub::DeviceRadixSort::SortPairs(arguments...); });
  }
}

void segmentedSort() {
  const std::vector<int> bounds{0, 7, 7, 900, 9000};
  const int* offsets = upload(bounds);
  checkSort(bounds, [&](auto&&... arguments) {
    return cub::DeviceSegmentedRadixSort::SortPairs(arguments..., 4, offsets, offsets + 1);
  });
}

void scan() {
  std::vector<int> values = smallIntegers<int>(100001);
  const int* in = upload(values);
  int* out = allocate<int>(values.size());
  withWorkspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(workspace, bytes, in, out, static_cast<int>(values.size()));
  });
  std::partial_sum(values.begin(), values.end(), values.begin());
  EXPECT(download(out, values.size()) == values);
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments, {{"radix-sort", radixSort}, {"segmented-sort", segmentedSort}, {"scan", scan}});
}
