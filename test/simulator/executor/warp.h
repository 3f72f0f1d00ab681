#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "checks/race_detector.h"
#include "checks/wgmma_registers.h"
#include "decode/program.h"
#include "executor/async_queue.h"

namespace halfcore::sim {

struct Block;
struct Launch;

enum class WarpState : uint8_t { Ready, AtBarrier, AtClusterBarrier, AtMbarrier, AtWgmma, NeedsRegisters, Exited };

inline int firstLane(Mask mask) { return __builtin_ctz(mask); }
inline bool hasLane(Mask mask, int lane) { return (mask >> lane) & 1; }

// for (int lane : Lanes(mask))
struct Lanes {
  explicit Lanes(Mask lanes) : mask(lanes) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  int operator*() const { return firstLane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes&) const = default;

  Mask mask;
};

struct Warp {
  // Lanes that are not on the running path.
  struct Path {
    enum Status : uint8_t { Runnable, AwaitsLanes, Spinning };
    int pc;
    Mask lanes;
    Status status = Runnable;
  };

  void start(Block& owner, int warpIndex);
  // Runs until the warp blocks or has run `instructions` of them.
  void run(int instructions);

  template <class T>
  T* values(const Operand& operand) const {
    return reinterpret_cast<T*>(banks[operand.bank] + operand.offset);
  }
  Mask predicate(const Operand& operand) const { return *values<Mask>(operand) ^ (operand.negated ? kAllLanes : 0); }
  void setPredicate(const Operand& operand, Mask value, Mask mask) const {
    Mask& bits = *values<Mask>(operand);
    bits = (bits & ~mask) | (value & mask);
  }
  uint32_t word(const Operand& operand, int lane) const { return static_cast<uint32_t>(scalar(operand, lane)); }
  uint64_t scalar(const Operand& operand, int lane) const {
    return operand.bytes == 8 ? values<uint64_t>(operand)[lane] : values<uint32_t>(operand)[lane];
  }
  void setScalar(const Operand& operand, int lane, uint64_t value) const {
    if (operand.bytes == 8) {
      values<uint64_t>(operand)[lane] = value;
    } else {
      values<uint32_t>(operand)[lane] = static_cast<uint32_t>(value);
    }
  }
  uint64_t address(const Operand& operand, int lane) const {
    const uint64_t sum = scalar(operand, lane) + operand.displacement;
    return operand.bytes == 8 ? sum : static_cast<uint32_t>(sum);
  }

  void branch(Mask taken, int target);
  void exit(Mask lanes);
  // Gives up the turn. The warp runs again once something sets it Ready.
  void suspend(WarpState reason) {
    state = reason;
    turnOver = true;
  }
  // The same, but it then runs the current instruction again.
  void retryLater(WarpState reason);
  // Called on each read that may be a spin-wait, to let others run and to notice when none can end it.
  void poll();

  Accessor accessor(int line, bool strong = false) const { return {agent, clock.ordered(agent), &clock, line, strong}; }
  // Orders everything this warp has done before whoever later joins `into`.
  void release(VectorClock& into) {
    into.join(clock);
    tick();
  }
  void tick() { clock.advance(agent, clock.ordered(agent) + 1); }

  std::byte* banks[2] = {};
  int pc = 0;
  Mask active = 0;
  Mask alive = 0;
  Mask carry = 0;
  bool turnOver = false;
  WarpState state = WarpState::Ready;
  std::vector<Path> paths;

  Launch* launch = nullptr;
  Block* block = nullptr;
  int index = 0;
  std::vector<Row> registers;
  std::vector<std::byte> local;

  int agent = 0;
  VectorClock clock;
  VectorClock clockAtFence;
  uint32_t warpSyncs = 0;
  WgmmaRegisters wgmmaRegisters;
  AsyncQueue<LaneCopies> asyncCopies;
  std::map<int, AsyncQueue<BulkCopy>> bulkStores;  // by the first lane of those that issued them
  GroupList wgmmaGroups;
  int registerLimit = 0;  // per thread, as setmaxnreg has left it
  uint32_t clusterArrivals = 0;
  bool waitTimedOut = false;

 private:
  bool steer();
  bool hasItsLanes(const Path& path) const;
  void choosePath();
  bool unblockPaths();

  int switchRank_ = 0;  // the lowest rank at which another path could run
};

}  // namespace halfcore::sim
