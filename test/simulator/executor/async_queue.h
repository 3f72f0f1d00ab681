// Asynchronous work that has been issued and not yet waited for. It is carried out only when a wait demands it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "decode/program.h"

namespace halfcore::sim {

// Numbers operations from 1 and divides them into the groups that commit_group makes.
class GroupList {
 public:
  uint32_t issue() { return ++issued_; }
  uint32_t issued() const { return issued_; }
  void commit() { ends_.push_back(issued_); }

  // The last operation that must be complete if at most `pending` groups may remain.
  uint32_t mustComplete(size_t pending) const { return ends_.size() > pending ? ends_[ends_.size() - 1 - pending] : 0; }

 private:
  uint32_t issued_ = 0;
  std::vector<uint32_t> ends_;
};

// One cp.async of a warp.
struct LaneCopies {
  Mask lanes;
  int bytes;
  std::byte* destinations[kLanes];
  std::byte* sources[kLanes];
  uint32_t sourceBytes[kLanes];  // the rest is filled with zeros

  void complete() const;
};

// One bulk or tensor copy, as pieces of at most 16 bytes of shared memory.
struct BulkCopy {
  struct Piece {
    uint32_t sharedAddress;
    uint32_t bytes;     // that lie inside the tensor; a load fills the rest of the 16 with zeros
    std::byte* global;  // null if there are none
  };
  std::vector<Piece> pieces;
  std::vector<std::byte> staged;  // what a store has read from shared memory and not yet written
};

template <class Operation>
struct AsyncQueue {
  // Calls `finish` on each operation up to number `last` that is still pending.
  template <class Finish>
  void completeThrough(uint32_t last, Finish finish) {
    if (last <= completed) return;
    const auto end = pending.begin() + (last - completed);
    for (auto operation = pending.begin(); operation != end; ++operation) finish(*operation);
    pending.erase(pending.begin(), end);
    completed = last;
  }

  void reset() {
    agent = -1;
    groups = {};
    completed = 0;
    pending.clear();
  }

  int agent = -1;  // assigned at first use
  GroupList groups;
  uint32_t completed = 0;
  std::vector<Operation> pending;
};

}  // namespace halfcore::sim
