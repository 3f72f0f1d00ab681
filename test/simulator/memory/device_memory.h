#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace halfcore::sim {

// All ones is a NaN in every float format, and -1 as an index.
constexpr int kPoison = 0xff;

struct Allocation {
  static constexpr int kHost = -1;

  uint64_t address = 0;
  uint64_t bytes = 0;
  int device = 0;  // kHost for pinned memory, which every device can reach
  bool freed = false;
  std::byte* storage = nullptr;  // made on first use, so that launch-only runs can hold full-size networks

  bool contains(uint64_t first, uint64_t length) const {
    return !freed && first - address <= bytes && length <= bytes - (first - address);
  }
  std::byte* host(uint64_t deviceAddress);
};

// Device addresses lie in a range that the host cannot touch. They are never reused, and have gaps between them, so a
// stale or stray pointer does not land in another allocation.
class DeviceMemory {
 public:
  DeviceMemory();

  // Null if the host has no memory left.
  Allocation* allocate(uint64_t bytes, int device);
  void release(Allocation& allocation);
  // The allocation that holds `address`, or else the nearest before it; freed ones included.
  Allocation* near(uint64_t address);
  Allocation* find(uint64_t address, uint64_t length);
  bool isDeviceAddress(uint64_t address) const { return address - base_ < kAddressSpace; }
  // Why `find` found nothing.
  std::string explainMiss(uint64_t address, uint64_t length);

  // The first device address that host code has dereferenced, or 0.
  static uint64_t touchedByHost();

 private:
  static constexpr uint64_t kAddressSpace = uint64_t{1} << 41;

  uint64_t base_;
  uint64_t next_;
  std::map<uint64_t, Allocation> allocations_;
};

}  // namespace halfcore::sim
