// Turns a kernel's addresses into host pointers. Every bounds, alignment and race check, and every count, is here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "executor/block.h"

namespace halfcore::sim {

// Generic addresses of the other state spaces lie in windows above every host and global address.
constexpr int kWindowShift = 56;
constexpr uint64_t windowOf(Space space) {
  if (space == Space::SharedCluster) space = Space::Shared;
  const bool windowed = space == Space::Shared || space == Space::Local || space == Space::Param;
  return windowed ? uint64_t{static_cast<uint8_t>(space)} << kWindowShift : 0;
}
inline Space spaceOfGeneric(uint64_t address) {
  for (const Space space : {Space::Shared, Space::Local, Space::Param}) {
    if (address >> kWindowShift == windowOf(space) >> kWindowShift) return space;
  }
  return Space::Global;
}

// A shared::cluster address holds a block's rank plus one above this bit; zero there means the thread's own block.
constexpr int kRankShift = 24;

constexpr int kMaxAccessBytes = 16;
using LaneBytes = std::byte[kLanes][kMaxAccessBytes];
using LanePointers = std::byte* [kLanes];

struct Access {
  enum Kind : uint8_t { Load, MatrixLoad, Store, AsyncStore, Atomic };
  Kind kind;
  Space space;
  int bytes;  // a lane
  bool strong = false;
  const LaneBytes* stored = nullptr;

  bool writes() const { return kind >= Store; }
};

void resolveLanes(Warp& warp, const Instruction& instruction, const Operand& address, Mask mask, const Access& access,
                  LanePointers& pointers);

struct SharedLocation {
  Block* block;
  uint32_t address;
};

// These check bounds and alignment only.
SharedLocation locateShared(const Warp& warp, int lane, Space space, uint64_t address, uint64_t bytes, int alignment);
std::byte* locateGlobal(const Warp& warp, const Instruction& instruction, int lane, uint64_t address, uint64_t bytes,
                        int alignment);
Block& blockOfRank(const Warp& warp, int lane, uint32_t rank);
Mbarrier& locateMbarrier(const Warp& warp, const Instruction& instruction, int lane, SharedLocation location);

}  // namespace halfcore::sim
