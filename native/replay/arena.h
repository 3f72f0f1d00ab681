#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "core/buffer.h"

namespace halfcore {

// The memory in which all of a device's programs run, one at a time. Results stay where they were written, as windows,
// and are moved out only if they are still alive when the memory is next needed.
class Arena {
 public:
  explicit Arena(Device& device) : device_(device) {}

  // Makes at least `bytes` free to be overwritten. Nothing is lost if it throws.
  void clear(size_t bytes);
  size_t bytes() const { return memory_ ? memory_->bytes() : 0; }
  const std::shared_ptr<Buffer>& memory() const { return memory_; }
  bool isInUse() const { return memory_ && !memory_->canMove(); }
  std::shared_ptr<Buffer> window(size_t offset, size_t bytes);
  // For a window whose contents are of no more use, and so need not be moved out. `show` gives it a place again.
  void vacate(Buffer& window) { window.showInstead(nowhere_); }
  void show(const std::shared_ptr<Buffer>& window, size_t offset);

  // For graphs' kernels. Pinned.
  std::shared_ptr<Buffer> scratch(size_t bytes);
  // From now on, a window that is moved out goes where the last one from its place went, if that is free. A graph
  // that reads it, as one that accumulates gradients does, then finds it at the same address each time.
  void keepAddresses() { keepsAddresses_ = true; }

  // Gives the memory back. It needs no free memory on the device, so it may be called when there is none.
  void release();

 private:
  using Place = std::pair<size_t, size_t>;  // The offset and the size.
  struct Window {
    std::weak_ptr<Buffer> buffer;
    Place place;
  };

  // Null if it has been freed or vacated.
  std::shared_ptr<Buffer> occupant(const Window& window) const;
  void evacuate();

  Device& device_;
  std::shared_ptr<Buffer> nowhere_ = std::make_shared<Buffer>(device_, 0);
  std::shared_ptr<Buffer> memory_;
  std::shared_ptr<Buffer> scratch_;
  std::vector<Window> windows_;
  bool keepsAddresses_ = false;
  std::map<Place, std::shared_ptr<Buffer>> homes_;
};

}  // namespace halfcore
