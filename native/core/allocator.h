#pragma once

#include <cstddef>
#include <cstdint>

#include "core/backend.h"
#include "core/collection_pacer.h"
#include "core/segments.h"

namespace halfcore {

enum class Collection { Young, Full };

// Finds buffers that JavaScript can no longer reach, and gives them back to their allocators.
class Reclaimer {
 public:
  // A full collection finds them all.
  virtual void collect(Collection kind) = 0;
  // Drops what is kept only for speed, unless the call under way uses it: copies of weights, and replays' arenas.
  virtual void evictCaches() = 0;

 protected:
  ~Reclaimer() = default;
};

struct MemoryStats {
  size_t liveBytes;  // As requested, before rounding.
  size_t peakBytes;
  size_t cachedBytes;    // In idle segments, which can go back to the device.
  size_t reservedBytes;  // In all segments, with the gaps between tensors.
};

// Cuts tensors out of large segments and keeps those, as page faults and cudaMalloc cost more than most kernels.
class CachingAllocator {
 public:
  // With `exactSizes`, each block is a whole segment of just the size asked for, so that a memory checker sees
  // overruns.
  CachingAllocator(Backend& backend, Reclaimer& reclaimer, bool exactSizes)
      : backend_(backend), reclaimer_(reclaimer), exactSizes_(exactSizes) {}
  ~CachingAllocator() { releaseIdleSegments(0); }
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  // With a tenant, the block may later be swapped for another, to close gaps on a full device.
  Block* acquire(size_t bytes, Tenant* tenant);
  void recycle(Block* block);

  // Gives the device all that it can take back.
  void emptyCache();
  // Bounds live blocks and idle segments together.
  void setLimit(size_t bytes);
  void resetPeak() { peakBytes_ = liveBytes_; }
  MemoryStats stats() const { return {liveBytes_, peakBytes_, segments_.idleBytes(), segments_.reservedBytes()}; }

 private:
  size_t blockSizeFor(size_t bytes) const;
  bool isWithinLimit(size_t size) const { return size <= limit_ && blockBytes_ <= limit_ - size; }
  Block* findRoom(size_t size);
  Block* squeezeIn(size_t size);
  Block* findCached(size_t size) const;
  // As `findCached`, but from either pool, and from a segment of any size.
  Block* findAnyFit(size_t size) const;
  Block* grow(size_t size, size_t room);
  size_t roomToGrow() const;
  // Returns the kind that it came to.
  Collection collect(Collection least);

  void release(Segment& segment);
  void releaseIdleSegments(size_t reservedBytes);
  void discardGaps(const Segment& segment, size_t from);
  void releaseWhatWentUnused();
  [[noreturn]] void throwOutOfMemory(size_t bytes) const;

  Backend& backend_;
  Reclaimer& reclaimer_;
  bool exactSizes_;
  Segments segments_;
  CollectionPacer pacer_;
  size_t liveBytes_ = 0;
  size_t peakBytes_ = 0;
  size_t blockBytes_ = 0;  // Live, after rounding.
  size_t limit_ = SIZE_MAX;

  // Use is judged over periods of several steps. See releaseWhatWentUnused.
  size_t liveBlocks_ = 0;
  size_t fewestLiveBlocks_ = 0;
  size_t allocationsInPeriod_ = 0;
};

}  // namespace halfcore
