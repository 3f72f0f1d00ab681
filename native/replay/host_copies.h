#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <vector>

#include "core/host.h"

namespace halfcore {

// A weight's copies for the background thread, which cannot use its buffer's: those belong to the JavaScript thread.
class HostCopies final : public WeightCopies {
 public:
  explicit HostCopies(uint64_t writes) : writes_(writes) {}

  // How often the weight had been written when these were begun.
  uint64_t writes() const { return writes_; }
  void clear() { copies_.clear(); }

  Entry obtain(const Key& key, size_t bytes) override {
    for (const Copy& copy : copies_) {
      if (std::ranges::equal(copy.key.words, key.words)) return {copy.lines.get(), false};
    }
    copies_.push_back({key, std::make_unique_for_overwrite<Line[]>(bytes / sizeof(Line) + 1)});
    return {copies_.back().lines.get(), true};
  }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  struct Copy {
    Key key;
    std::unique_ptr<Line[]> lines;
  };

  uint64_t writes_;
  std::vector<Copy> copies_;
};

}  // namespace halfcore
