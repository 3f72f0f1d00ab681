#include "counters/counters.h"

#include <algorithm>

namespace halfcore::sim {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

// Sorts the active lanes' values, drops repeats, and returns how many are left.
int distinctValues(const uint64_t* values, Mask mask, uint64_t unit, uint64_t* out) {
  int count = 0;
  for (; mask != 0; mask &= mask - 1) out[count++] = values[__builtin_ctz(mask)] / unit;
  if (!std::is_sorted(out, out + count)) std::sort(out, out + count);
  return static_cast<int>(std::unique(out, out + count) - out);
}

}  // namespace

void Traffic::addLanes(const uint64_t* addresses, Mask mask, int bytesPerLane) {
  uint64_t distinct[kLanes];
  const int count = distinctValues(addresses, mask, 1, distinct);
  bytes += count * bytesPerLane;
  for (int i = 0; i < count; ++i) sectors += i == 0 || distinct[i] / kSectorBytes != distinct[i - 1] / kSectorBytes;
}

void Traffic::addRange(uint64_t address, uint64_t length) {
  if (length == 0) return;
  bytes += length;
  sectors += (address + length - 1) / kSectorBytes - address / kSectorBytes + 1;
}

// The banks serve 128 bytes a pass, so 8-byte accesses go by half-warps and 16-byte accesses by quarters.
int countBankConflicts(const uint64_t* addresses, Mask mask, int bytesPerLane) {
  const int width = std::max(bytesPerLane, kBankBytes);
  const int lanesPerPass = kBanks * kBankBytes / width;
  int conflicts = 0;
  for (int first = 0; first < kLanes; first += lanesPerPass) {
    uint64_t units[kLanes];
    const int count = distinctValues(addresses, mask & (kAllLanes >> (kLanes - lanesPerPass) << first), width, units);
    int depth[kBanks] = {};
    int deepest = 1;
    for (int i = 0; i < count; ++i) deepest = std::max(deepest, ++depth[units[i] % lanesPerPass]);
    conflicts += deepest - 1;
  }
  return conflicts;
}

}  // namespace halfcore::sim
