#pragma once

#include <algorithm>
#include <vector>

#include "core/device.h"

namespace halfcore {

// The memory behind a tensor and its views.
class Buffer final : public DerivedCache {
 public:
  Buffer(Device& device, size_t bytes)
      : device_(device), bytes_(bytes), data_(bytes > 0 ? device.acquire(bytes) : nullptr) {}
  ~Buffer() {
    dropDerived();
    if (data_ != nullptr) device_.recycle(data_, bytes_);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Device& device() const { return device_; }
  size_t bytes() const { return bytes_; }
  char* data() const { return static_cast<char*>(data_); }

  Entry obtain(const Key& key, size_t bytes) override {
    for (const Derived& derived : derived_) {
      if (derived.bytes == bytes && std::ranges::equal(derived.key.words, key.words)) return {derived.data, false};
    }
    derived_.push_back({key, device_.acquire(bytes), bytes});
    return {derived_.back().data, true};
  }

  // Called between backend calls, never during one, which may hold several entries.
  void boundDerived() {
    if (derived_.size() > kMostDerived) dropDerived();
  }

  void dropDerived() {
    for (const Derived& derived : derived_) device_.recycle(derived.data, derived.bytes);
    derived_.clear();
  }

 private:
  struct Derived {
    Key key;
    void* data;
    size_t bytes;
  };
  static constexpr size_t kMostDerived = 8;

  Device& device_;
  size_t bytes_;
  void* data_;
  std::vector<Derived> derived_;
};

}  // namespace halfcore
