#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/buffer.h"
#include "core/launch_reader.h"
#include "replay/arena.h"
#include "replay/host_copies.h"

namespace halfcore {

// Encoded launches on one device, whose operands are numbered slots. src/launch/program.ts writes what this reads.
class Program {
 public:
  // Part of the arena, unless a buffer is bound to it.
  struct Slot {
    int64_t arenaOffset;  // -1 if it must be bound.
    size_t bytes;
    bool isWritten;
    bool isBound = false;
    std::weak_ptr<Buffer> binding;
    size_t bindingOffset = 0;
    std::shared_ptr<HostCopies> backgroundCopies;
    std::weak_ptr<Buffer> lastWindow;
  };

  struct Launch {
    std::span<const double> numbers;
    std::vector<int> slots;
    LaunchSequence::Slack slack;
  };

  // What never changes. A background job may outlive its program.
  struct Code {
    std::vector<double> numbers;
    std::vector<Launch> launches;
  };

  Program(Device& device, Arena& arena, std::span<const double> description);

  Device& device() const { return device_; }
  Arena& arena() const { return arena_; }
  size_t arenaBytes() const { return arenaBytes_; }
  const std::shared_ptr<const Code>& code() const { return code_; }
  std::vector<Slot>& slots() { return slots_; }

  // With a null buffer, the slot goes back to the arena.
  void bind(int slot, const std::shared_ptr<Buffer>& buffer, size_t offset);
  // The buffer that holds a slot, and the slot's offset in it. Throws if it has been freed.
  std::pair<std::shared_ptr<Buffer>, size_t> locate(const Slot& slot) const;

  // Runs one launch through the backend, as an eager op would.
  void dispatch(int launch, bool usesCopies);
  // The launch that `dispatch` last began.
  int lastDispatched() const { return lastDispatched_; }

 private:
  Device& device_;
  Arena& arena_;
  size_t arenaBytes_;
  std::vector<Slot> slots_;
  std::shared_ptr<const Code> code_;
  int lastDispatched_ = -1;
};

}  // namespace halfcore
