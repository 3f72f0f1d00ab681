#include "replay/arena.h"

#include <algorithm>

#include "core/launch_operand.h"

namespace halfcore {

std::shared_ptr<Buffer> Arena::occupant(const Window& window) const {
  std::shared_ptr<Buffer> buffer = window.buffer.lock();
  return buffer && !buffer->shows(*nowhere_) ? buffer : nullptr;
}

void Arena::clear(size_t bytes) {
  const auto isPinned = [](const Window& window) {
    const std::shared_ptr<Buffer> buffer = window.buffer.lock();
    return buffer && !buffer->canMove();
  };
  if (std::ranges::any_of(windows_, isPinned)) {
    // Another thread has a window's address, as after a failed collective. The windows keep that memory to themselves.
    windows_.clear();
    memory_.reset();
  }
  if (memory_ && bytes <= memory_->bytes()) return evacuate();
  release();
  memory_ = std::make_shared<Buffer>(device_, std::max<size_t>(bytes, 1));
}

void Arena::evacuate() {
  if (windows_.empty()) return;
  Pins pins;
  pins.add(memory_);
  for (; !windows_.empty(); windows_.pop_back()) {
    const std::shared_ptr<Buffer> buffer = occupant(windows_.back());
    if (!buffer) continue;
    std::shared_ptr<Buffer> unkept;
    std::shared_ptr<Buffer>& home = keepsAddresses_ ? homes_[windows_.back().place] : unkept;
    if (home.use_count() != 1) home = std::make_shared<Buffer>(device_, buffer->bytes());
    device_.backend().copy(home->data(), buffer->data(), buffer->bytes());
    buffer->showInstead(home);
  }
}

std::shared_ptr<Buffer> Arena::window(size_t offset, size_t bytes) {
  auto buffer = std::make_shared<Buffer>(nowhere_, 0, bytes);
  show(buffer, offset);
  return buffer;
}

void Arena::show(const std::shared_ptr<Buffer>& window, size_t offset) {
  const size_t bytes = window->bytes();
  require(bytes > 0 && bytes <= this->bytes() && offset <= this->bytes() - bytes, "the window is outside the arena");
  window->showInstead(memory_, offset);
  windows_.push_back({window, {offset, bytes}});
}

std::shared_ptr<Buffer> Arena::scratch(size_t bytes) {
  if (!scratch_ || scratch_->bytes() < bytes) {
    scratch_.reset();
    scratch_ = std::make_shared<Buffer>(device_, bytes);
    scratch_->pin();
  }
  return scratch_;
}

void Arena::release() {
  // The windows' contents wait on the host while their new buffers are cut from what the arena gave back.
  std::vector<std::pair<std::shared_ptr<Buffer>, std::vector<char>>> survivors;
  for (const Window& window : windows_) {
    const std::shared_ptr<Buffer> buffer = occupant(window);
    if (!buffer) continue;
    std::vector<char>& contents = survivors.emplace_back(buffer, buffer->bytes()).second;
    device_.backend().download(contents.data(), buffer->data(), contents.size());
  }
  for (const auto& [buffer, contents] : survivors) vacate(*buffer);
  windows_.clear();
  homes_.clear();
  scratch_.reset();
  memory_.reset();
  for (const auto& [buffer, contents] : survivors) {
    buffer->showInstead(std::make_shared<Buffer>(device_, contents.size()));
    device_.backend().upload(buffer->data(), contents.data(), contents.size());
  }
}

}  // namespace halfcore
