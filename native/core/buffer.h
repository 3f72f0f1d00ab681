#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "core/device.h"

namespace halfcore {

// The memory behind a tensor and its views. It owns the one cache of its copies: those that ops make of a weight in
// another dtype or order, and those that backends make for their kernels. A copy is a buffer too.
class Buffer final : public WeightCopies, public Tenant {
 public:
  Buffer(Device& device, size_t bytes)
      : device_(device), bytes_(bytes), block_(bytes > 0 ? device.acquireBlock(bytes, this) : nullptr) {}
  // A window: part of another buffer, which it keeps alive.
  Buffer(std::shared_ptr<Buffer> whole, size_t offset, size_t bytes)
      : device_(whole->device_), bytes_(bytes), whole_(std::move(whole)), offset_(offset) {}
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Device& device() const { return device_; }
  size_t bytes() const { return bytes_; }
  char* data() const {
    if (whole_) return whole_->data() + offset_;
    return block_ != nullptr ? block_->data() : nullptr;
  }

  // While a buffer is pinned, its address and its copies stay as they are.
  void pin() {
    ++pins_;
    if (whole_) whole_->pin();
  }
  void unpin() {
    if (--pins_ == 0) unkept_.clear();
    if (whole_) whole_->unpin();
  }
  bool canMove() const override { return pins_ == 0; }
  void moveTo(Block* block) override;
  // For a window that is not pinned. The caller brings the contents along.
  void showInstead(std::shared_ptr<Buffer> whole, size_t offset = 0);
  bool shows(const Buffer& whole) const { return whole_.get() == &whole; }

  // Outdates its copies.
  void noteWrite() {
    ++writes_;
    dropCopies();
    if (whole_) whole_->noteWrite();
  }
  uint64_t writes() const { return writes_; }

  void noteJob(uint64_t job, bool isWritten);
  // The last background job that must finish before it can be read, or written. 0 if there was none.
  uint64_t blockingJob(bool isWrite) const {
    return std::max(isWrite ? lastJob_ : lastWritingJob_, whole_ ? whole_->blockingJob(isWrite) : 0);
  }

  // Null if there is none.
  std::shared_ptr<Buffer> findCopy(const Key& key);
  void keepCopy(const Key& key, std::shared_ptr<Buffer> copy);
  Entry obtain(const Key& key, size_t bytes) override;
  // Drops the least recently used. Not for the middle of a backend call, which may be using several.
  void boundCopies();
  void dropCopies() {
    while (!copies_.empty()) dropOldestCopy();
  }

 private:
  struct Copy {
    Key key;
    std::shared_ptr<Buffer> buffer;
  };

  enum class Role { Plain, Weight, Copy };

  void countAsWeight();
  void dropOldestCopy();
  void outdateCopyKeys();

  Device& device_;
  size_t bytes_;
  Block* block_ = nullptr;
  std::shared_ptr<Buffer> whole_;
  size_t offset_ = 0;
  uint64_t writes_ = 0;
  uint64_t lastJob_ = 0;
  uint64_t lastWritingJob_ = 0;
  int pins_ = 0;
  Role role_ = Role::Plain;
  std::vector<Copy> copies_;                     // Most recently used last.
  std::vector<std::shared_ptr<Buffer>> unkept_;  // Copies that last only as long as the call under way.
};

// The buffers whose copies one launch may use. If it fails, they are dropped: one may have been made and not filled.
class LaunchCopies {
 public:
  LaunchCopies() = default;
  ~LaunchCopies() {
    if (buffers_.empty() || std::uncaught_exceptions() == 0) return;
    for (Buffer* buffer : buffers_) buffer->dropCopies();
  }
  LaunchCopies(const LaunchCopies&) = delete;
  LaunchCopies& operator=(const LaunchCopies&) = delete;

  WeightCopies& of(Buffer& buffer) {
    buffer.boundCopies();
    return *buffers_.emplace_back(&buffer);
  }

 private:
  std::vector<Buffer*> buffers_;
};

// Keeps buffers alive and in place.
class Pins {
 public:
  Pins() = default;
  ~Pins() {
    for (const auto& buffer : buffers_) buffer->unpin();
  }
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;

  Buffer& add(std::shared_ptr<Buffer> buffer) {
    Buffer& added = *buffers_.emplace_back(std::move(buffer));
    added.pin();
    return added;
  }

 private:
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

}  // namespace halfcore
