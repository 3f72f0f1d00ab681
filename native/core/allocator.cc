#include "core/allocator.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "core/compaction.h"
#include "core/error.h"

namespace halfcore {
namespace {

constexpr size_t kBlockAlignment = 256;
constexpr size_t kPageBytes = size_t{2} << 20;  // A GPU's page, and a huge page of the CPU's.
constexpr size_t kSmallestLargeBlock = kPageBytes / 2;
// An idle segment is not cut for a request this many times smaller, which could pin it for good.
constexpr size_t kOversizeFactor = 16;
// A step allocates a few times as many tensors as outlive it, so a period of this many allocations spans several.
constexpr size_t kAllocationsPerLiveBlock = 16;
constexpr size_t kShortestPeriod = 2048;

size_t roundUpTo(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
Pool poolFor(size_t size) { return size < kSmallestLargeBlock ? Pool::Small : Pool::Large; }

// Shows AddressSanitizer which of a block's bytes are in use, which the segments would hide from it.
void markInUse([[maybe_unused]] const Backend& backend, [[maybe_unused]] const Block& block,
               [[maybe_unused]] size_t used) {
#ifdef __SANITIZE_ADDRESS__
  if (backend.info().architecture.starts_with("sm_")) return;
  ASAN_POISON_MEMORY_REGION(block.data(), block.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block.data(), used);
#endif
}

std::string describeBytes(size_t bytes) {
  char text[64];
  snprintf(text, sizeof text, "%.1f MiB (%zu bytes)", static_cast<double>(bytes) / (1 << 20), bytes);
  return text;
}

}  // namespace

size_t CachingAllocator::blockSizeFor(size_t bytes) const {
  return exactSizes_ ? bytes : roundUpTo(bytes, kBlockAlignment);
}

Block* CachingAllocator::acquire(size_t bytes, Tenant* tenant) {
  const size_t size = blockSizeFor(bytes);
  // A block that itself prompts a collection counts as old, so one huge tensor does not raise the budget for garbage.
  const uint64_t generation = pacer_.generation();
  Block* room = findRoom(size);
  if (room == nullptr) throwOutOfMemory(bytes);

  Block* block = segments_.take(room, size);
  static_cast<Occupancy&>(*block) = {.requestedBytes = bytes, .generation = generation, .tenant = tenant};
  pacer_.noteAllocation(size, generation);
  markInUse(backend_, *block, bytes);
  blockBytes_ += size;
  liveBytes_ += bytes;
  peakBytes_ = std::max(peakBytes_, liveBytes_);
  ++liveBlocks_;
  if (++allocationsInPeriod_ > std::max(kShortestPeriod, kAllocationsPerLiveBlock * fewestLiveBlocks_)) {
    releaseWhatWentUnused();
  }
  return block;
}

void CachingAllocator::recycle(Block* block) {
  markInUse(backend_, *block, 0);
  pacer_.noteFree(block->bytes, block->generation);
  blockBytes_ -= block->bytes;
  liveBytes_ -= block->requestedBytes;
  fewestLiveBlocks_ = std::min(fewestLiveBlocks_, --liveBlocks_);
  segments_.giveBack(block);
  releaseIdleSegments(limit_);
}

// In order of cost: the cache, a collection if one is due, the device, and a full collection.
Block* CachingAllocator::findRoom(size_t size) {
  Block* block = findCached(size);
  if (block != nullptr && !pacer_.isDueAnyway()) return block;

  const bool isFull = block == nullptr && size > roomToGrow();
  const auto search = [&] { block = isFull ? findAnyFit(size) : findCached(size); };
  const auto isDue = [&] {
    return block != nullptr ? pacer_.isDueAnyway() : isFull || pacer_.isDueBeforeGrowing(size);
  };
  search();
  bool hasCollectedAll = false;
  if (isDue()) {
    hasCollectedAll = collect(Collection::Young) == Collection::Full;
    search();
  }
  if (block == nullptr) block = grow(size, roomToGrow());
  if (block != nullptr) return block;
  if (!hasCollectedAll) collect(Collection::Full);
  return squeezeIn(size);
}

// For a full device, with no garbage left.
Block* CachingAllocator::squeezeIn(size_t size) {
  const auto copy = [&](const Block& target, const Block& source) {
    markInUse(backend_, target, source.requestedBytes);
    backend_.copy(target.data(), source.data(), source.requestedBytes);
    markInUse(backend_, source, 0);
  };
  for (const bool evicts : {false, true}) {
    if (evicts) reclaimer_.evictCaches();
    if (!isWithinLimit(size)) continue;
    if (Block* block = findAnyFit(size)) return block;
    // Idle segments that are each too small can go back, and return as one.
    if (size <= segments_.idleBytes() + std::min(size, roomToGrow())) {
      releaseIdleSegments(0);
      if (Block* block = grow(size, roomToGrow())) return block;
    }
    if (Block* block = exactSizes_ ? nullptr : openGap(segments_, size, copy)) return block;
  }
  // The last resort takes the driver's reserve, and lets the gaps between tensors pass the limit.
  releaseIdleSegments(0);
  return grow(size, size);
}

Block* CachingAllocator::findAnyFit(size_t size) const {
  return exactSizes_ || !isWithinLimit(size) ? findCached(size) : segments_.bestFit(size);
}

Block* CachingAllocator::findCached(size_t size) const {
  Block* block = isWithinLimit(size) ? segments_.bestFit(poolFor(size), size) : nullptr;
  if (block == nullptr || block->bytes == size) return block;
  if (exactSizes_) return nullptr;
  const size_t largest = kOversizeFactor * std::max({size, pacer_.demand(), kPageBytes});
  return block->isWholeSegment() && block->bytes > largest ? nullptr : block;
}

size_t CachingAllocator::roomToGrow() const {
  return std::min(backend_.spareBytes(), limit_ - std::min(limit_, segments_.reservedBytes()));
}

// Segments grow with the program, so that they stay few, and little is lost at their ends.
Block* CachingAllocator::grow(size_t size, size_t room) {
  if (!isWithinLimit(size) || size > room) return nullptr;
  const Pool pool = poolFor(size);
  const size_t wanted = roundUpTo(pool == Pool::Small ? size : std::max(size, pacer_.demand() / 2), kPageBytes);
  const size_t fitting = std::min(wanted, room < kPageBytes ? room : room / kPageBytes * kPageBytes);
  for (const size_t bytes : {exactSizes_ ? size : std::max(size, fitting / kBlockAlignment * kBlockAlignment), size}) {
    if (void* data = backend_.allocate(bytes)) {
      Block* block = segments_.add(static_cast<char*>(data), bytes, pool);
      markInUse(backend_, *block, 0);
      return block;
    }
  }
  return nullptr;
}

Collection CachingAllocator::collect(Collection least) {
  const size_t youngBytes = pacer_.youngBytes();
  if (least == Collection::Young) reclaimer_.collect(Collection::Young);
  const bool isFull = least == Collection::Full || pacer_.isFullDue(blockBytes_);
  const auto start = CollectionPacer::Clock::now();
  if (isFull) reclaimer_.collect(Collection::Full);
  pacer_.noteCollection(youngBytes, blockBytes_);
  if (isFull) pacer_.noteFullCollection(blockBytes_, start, CollectionPacer::Clock::now());
  return isFull ? Collection::Full : Collection::Young;
}

void CachingAllocator::release(Segment& segment) {
  markInUse(backend_, *segment.first, segment.bytes);
  backend_.release(segment.data, segment.bytes);
  segments_.remove(segment);
}

// Newest first, until at most `reservedBytes` are held or no segment is idle.
void CachingAllocator::releaseIdleSegments(size_t reservedBytes) {
  while (segments_.reservedBytes() > reservedBytes && segments_.idleBytes() > 0) {
    release(*std::find_if(segments_.all().rbegin(), segments_.all().rend(), Segments::isIdle));
  }
}

void CachingAllocator::discardGaps(const Segment& segment, size_t from) {
  for (const Block* block = segment.first; block != nullptr; block = block->next) {
    const size_t start = std::max(block->offset, from);
    const size_t end = block->offset + block->bytes;
    if (block->isFree && start < end) backend_.discard(segment.data + start, end - start);
  }
}

// Ends a period. The cache thus follows what recent steps used, and forgets an old peak.
void CachingAllocator::releaseWhatWentUnused() {
  for (auto next = segments_.all().begin(); next != segments_.all().end();) {
    Segment& segment = *next++;
    const size_t extent = std::exchange(segment.recentExtent, 0);
    if (extent == 0 && Segments::isIdle(segment)) {
      release(segment);
    } else if (segment.pool == Pool::Large) {
      discardGaps(segment, extent);
    }
  }
  allocationsInPeriod_ = 0;
  fewestLiveBlocks_ = liveBlocks_;
}

void CachingAllocator::emptyCache() {
  releaseIdleSegments(0);
  for (const Segment& segment : segments_.all()) discardGaps(segment, 0);
}

void CachingAllocator::setLimit(size_t bytes) {
  limit_ = bytes;
  releaseIdleSegments(limit_);
}

void CachingAllocator::throwOutOfMemory(size_t bytes) const {
  std::string message = "out of memory on " + backend_.info().name + ": asked for " + describeBytes(bytes) + " with " +
                        describeBytes(liveBytes_) + " live";
  const size_t gaps = segments_.freeBytes();
  if (!isWithinLimit(blockSizeFor(bytes))) {
    message += ", under a limit of " + describeBytes(limit_);
  } else if (gaps >= bytes) {
    message += ", and " + describeBytes(gaps) + " free in smaller gaps between tensors";
  }
  throw Error(Error::Code::OutOfMemory, message);
}

}  // namespace halfcore
