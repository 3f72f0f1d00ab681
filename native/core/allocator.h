#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <unordered_map>

#include "core/backend.h"

namespace halfcore {

// Finds buffers that JavaScript can no longer reach, and gives them back to their allocators.
class Reclaimer {
 public:
  virtual void sweep() = 0;    // Those that the garbage collector has already found.
  virtual void collect() = 0;  // All of them, at the price of a full collection.

 protected:
  ~Reclaimer() = default;
};

struct MemoryStats {
  size_t liveBytes = 0;  // As requested, before rounding up to a size class.
  size_t peakBytes = 0;
  size_t cachedBytes = 0;
};

// Keeps freed blocks by size class, as page faults and cudaMalloc cost more than most kernels.
class CachingAllocator {
 public:
  CachingAllocator(Backend& backend, Reclaimer& reclaimer)
      : backend_(backend), reclaimer_(reclaimer), exactSizes_(backend.info().simulated) {}
  ~CachingAllocator() { trimCache(0); }
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  void* acquire(size_t bytes);
  void recycle(void* data, size_t bytes);

  // Gives the blocks that have been unused longest back to the device, until at most `bytes` are cached.
  void trimCache(size_t bytes);
  // Bounds live and cached blocks together.
  void setLimit(size_t bytes);
  void resetPeak() { stats_.peakBytes = stats_.liveBytes; }
  const MemoryStats& stats() const { return stats_; }

 private:
  struct CachedBlock {
    void* data;
    uint64_t freedAt;
  };

  // Below this, garbage costs less than collecting it.
  static constexpr size_t kLowestMark = size_t{32} << 20;

  size_t sizeClassOf(size_t bytes) const;
  void* takeCached(size_t size);
  void* reclaimPastMark(size_t size);
  void* allocateWithinLimit(size_t size);
  [[noreturn]] void throwOutOfMemory(size_t bytes) const;

  Backend& backend_;
  Reclaimer& reclaimer_;
  bool exactSizes_;  // On the simulator, where slack after a tensor would hide a kernel's overrun.
  std::unordered_map<size_t, std::deque<CachedBlock>> cache_;
  MemoryStats stats_;
  size_t liveBlockBytes_ = 0;
  size_t limit_ = SIZE_MAX;
  size_t mark_ = kLowestMark;  // A cache miss with more than this live forces a collection.
  size_t highestMark_ = kLowestMark;
  uint64_t clock_ = 0;
};

}  // namespace halfcore
