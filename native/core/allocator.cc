#include "core/allocator.h"

#include <algorithm>
#include <bit>
#include <cstdio>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "core/error.h"

namespace halfcore {
namespace {

// Shows AddressSanitizer which of a block's bytes are in use, which the cache and the size classes would hide from it.
void markInUse([[maybe_unused]] const Backend& backend, [[maybe_unused]] void* block, [[maybe_unused]] size_t size,
               [[maybe_unused]] size_t used) {
#ifdef __SANITIZE_ADDRESS__
  if (backend.info().architecture.starts_with("sm_")) return;
  ASAN_POISON_MEMORY_REGION(block, size);
  ASAN_UNPOISON_MEMORY_REGION(block, used);
#endif
}

std::string describeBytes(size_t bytes) {
  char text[64];
  snprintf(text, sizeof text, "%.1f MiB (%zu bytes)", static_cast<double>(bytes) / (1 << 20), bytes);
  return text;
}

}  // namespace

// Eight classes a doubling waste at most an eighth, and let changing shapes share blocks.
size_t CachingAllocator::sizeClassOf(size_t bytes) const {
  if (exactSizes_) return bytes;
  const size_t step = std::max<size_t>(256, std::bit_floor(bytes) / 8);
  return (bytes + step - 1) / step * step;
}

void* CachingAllocator::acquire(size_t bytes) {
  const size_t size = sizeClassOf(bytes);
  void* data = takeCached(size);
  if (data == nullptr) data = reclaimPastMark(size);
  if (data == nullptr) data = allocateWithinLimit(size);
  if (data == nullptr) {
    reclaimer_.collect();
    data = takeCached(size);
  }
  if (data == nullptr) data = allocateWithinLimit(size);
  if (data == nullptr) {
    trimCache(0);
    data = allocateWithinLimit(size);
  }
  if (data == nullptr) {
    mark_ = std::max(kLowestMark, liveBlockBytes_ / 2 * 3);  // The refused request must not put off collections.
    throwOutOfMemory(bytes);
  }

  markInUse(backend_, data, size, bytes);
  highestMark_ = std::max(highestMark_, mark_);
  liveBlockBytes_ += size;
  stats_.liveBytes += bytes;
  stats_.peakBytes = std::max(stats_.peakBytes, stats_.liveBytes);
  return data;
}

void CachingAllocator::recycle(void* data, size_t bytes) {
  const size_t size = sizeClassOf(bytes);
  markInUse(backend_, data, size, 0);
  liveBlockBytes_ -= size;
  stats_.liveBytes -= bytes;
  stats_.cachedBytes += size;
  cache_[size].push_back({data, ++clock_});
  if (liveBlockBytes_ + stats_.cachedBytes > limit_) setLimit(limit_);
}

void CachingAllocator::trimCache(size_t bytes) {
  while (stats_.cachedBytes > bytes) {
    const auto age = [](const auto& entry) { return entry.second.empty() ? UINT64_MAX : entry.second.front().freedAt; };
    auto& [size, blocks] = *std::ranges::min_element(cache_, {}, age);
    markInUse(backend_, blocks.front().data, size, size);
    backend_.release(blocks.front().data, size);
    blocks.pop_front();
    stats_.cachedBytes -= size;
  }
}

void CachingAllocator::setLimit(size_t bytes) {
  limit_ = bytes;
  trimCache(limit_ - std::min(limit_, liveBlockBytes_));
}

// The block freed last is the likeliest to be in a hardware cache.
void* CachingAllocator::takeCached(size_t size) {
  const auto found = cache_.find(size);
  if (found == cache_.end() || found->second.empty()) return nullptr;
  void* data = found->second.back().data;
  found->second.pop_back();
  stats_.cachedBytes -= size;
  return data;
}

void* CachingAllocator::reclaimPastMark(size_t size) {
  if (liveBlockBytes_ + size <= mark_) return nullptr;
  reclaimer_.sweep();
  if (void* data = takeCached(size)) return data;
  if (liveBlockBytes_ + size <= mark_) return nullptr;
  reclaimer_.collect();
  mark_ = std::max(kLowestMark, (liveBlockBytes_ + size) / 2 * 3);
  return takeCached(size);
}

void* CachingAllocator::allocateWithinLimit(size_t size) {
  if (size > limit_ || liveBlockBytes_ > limit_ - size) return nullptr;
  // A steady step fits well inside twice the mark, so only the blocks of shapes gone by are dropped.
  trimCache(std::min(limit_ - size - liveBlockBytes_, 2 * highestMark_ - std::min(highestMark_, liveBlockBytes_)));
  return backend_.allocate(size);
}

void CachingAllocator::throwOutOfMemory(size_t bytes) const {
  std::string message = "out of memory on " + backend_.info().name + ": asked for " + describeBytes(bytes) + " with " +
                        describeBytes(stats_.liveBytes) + " live";
  if (limit_ != SIZE_MAX) message += ", under a limit of " + describeBytes(limit_);
  throw Error(Error::Code::OutOfMemory, message);
}

}  // namespace halfcore
