#include "core/buffer.h"

#include <algorithm>

namespace halfcore {
namespace {

// Enough for a parameter that is used in many slices, or in several forms, but not for slices that never come again.
constexpr size_t kMostCopies = 64;
constexpr size_t kFewestCopiesKept = 8;
constexpr size_t kMostBytesFactor = 4;
// Backends' copies are kept until all of a device's copies are as large as its weights, or as this.
constexpr size_t kLeastCopyBudget = size_t{16} << 20;

}  // namespace

Buffer::~Buffer() {
  dropCopies();
  if (role_ == Role::Weight) device_.copyTotals().weightBytes -= bytes_;
  if (block_ != nullptr) device_.allocator().recycle(block_);
  while (whole_ && pins_ > 0) unpin();  // A collective pins its buffer for good.
}

void Buffer::countAsWeight() {
  if (role_ != Role::Plain) return;
  role_ = Role::Weight;
  device_.copyTotals().weightBytes += bytes_;
}

void Buffer::dropOldestCopy() {
  device_.copyTotals().copyBytes -= copies_.front().buffer->bytes();
  copies_.erase(copies_.begin());
}

void Buffer::moveTo(Block* block) {
  block_ = block;
  outdateCopyKeys();
}

void Buffer::showInstead(std::shared_ptr<Buffer> whole, size_t offset) {
  whole_ = std::move(whole);
  offset_ = offset;
  outdateCopyKeys();
}

// Keys may hold the old address. The copies' memory cannot go now, while the allocator may be moving blocks.
void Buffer::outdateCopyKeys() {
  for (Copy& copy : copies_) copy.key = {{-1}};
}

void Buffer::noteJob(uint64_t job, bool isWritten) {
  lastJob_ = job;
  if (isWritten) lastWritingJob_ = job;
  if (whole_) whole_->noteJob(job, isWritten);
}

std::shared_ptr<Buffer> Buffer::findCopy(const Key& key) {
  const auto found =
      std::ranges::find_if(copies_, [&](const Copy& copy) { return std::ranges::equal(copy.key.words, key.words); });
  if (found == copies_.end()) return nullptr;
  std::rotate(found, found + 1, copies_.end());
  return copies_.back().buffer;
}

void Buffer::keepCopy(const Key& key, std::shared_ptr<Buffer> copy) {
  countAsWeight();
  if (copy->role_ == Role::Plain) copy->role_ = Role::Copy;
  device_.copyTotals().copyBytes += copy->bytes();
  copies_.push_back({key, std::move(copy)});
}

WeightCopies::Entry Buffer::obtain(const Key& key, size_t bytes) {
  if (const std::shared_ptr<Buffer> copy = findCopy(key); copy && copy->bytes() == bytes) return {copy->data(), false};
  const auto copy = std::make_shared<Buffer>(device_, bytes);
  copy->pin();  // Only backends know it, and they know it by its address.
  countAsWeight();
  const CopyTotals& totals = device_.copyTotals();
  if (totals.copyBytes + bytes <= std::max(kLeastCopyBudget, totals.weightBytes)) {
    keepCopy(key, copy);
  } else {
    unkept_.push_back(copy);
  }
  return {copy->data(), true};
}

void Buffer::boundCopies() {
  if (copies_.size() <= kFewestCopiesKept) return;
  size_t bytes = 0;
  for (const Copy& copy : copies_) bytes += copy.buffer->bytes();
  while (copies_.size() > kFewestCopiesKept && (copies_.size() > kMostCopies || bytes > kMostBytesFactor * bytes_)) {
    bytes -= copies_.front().buffer->bytes();
    dropOldestCopy();
  }
}

}  // namespace halfcore
