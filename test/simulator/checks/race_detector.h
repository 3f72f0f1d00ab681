#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "checks/vector_clock.h"

namespace halfcore::sim {

// Who is touching shared memory, and what is known to have happened before.
struct Accessor {
  int agent;
  uint32_t time;  // whoever's clock has reached this for `agent` comes after the access
  const VectorClock* clock;
  int line;
  bool strong = false;  // atomic or volatile: two such accesses do not race
};

// Checks one block's shared memory. An access must come after every other agent's write to the same bytes, and a write
// after their reads too. An asynchronous operation is an agent whose time only a wait passes on to a warp, so a missing
// wait is a race, found whatever order the warps happened to run in.
class RaceDetector {
 public:
  static constexpr uint32_t kGranule = 16;

  // A run of accesses by one instruction.
  class Visit {
   public:
    // `bytes` has a bit for each byte of the granule.
    void read(uint32_t granule, uint16_t bytes);
    void write(uint32_t granule, uint16_t bytes, bool changesBytes = true);
    void readRange(uint32_t address, uint32_t bytes);
    void writeRange(uint32_t address, uint32_t bytes);

    int lane = -1;  // to name in a fault

   private:
    friend class RaceDetector;
    Visit(RaceDetector& detector, const Accessor& accessor);

    RaceDetector& detector_;
    Accessor accessor_;
    int slot_;
    bool needsProxyFence_;
  };

  void reset(uint32_t addressLimit, const std::vector<Agent>* agents, bool asyncCopiesNeedFence);
  Visit visit(const Accessor& accessor) { return {*this, accessor}; }
  // Checks a read without remembering it.
  void checkWritten(const Accessor& accessor, uint32_t address);

 private:
  static constexpr int kMaxSlots = 64;

  // An agent's latest read or write of a granule.
  struct Record {
    uint32_t time;
    uint32_t line;
    uint16_t bytes;
    bool strong;
  };
  // Which slots hold a record of the granule.
  struct Cell {
    uint64_t readers = 0;
    uint64_t writers = 0;
  };
  struct Slot {
    int agent = 0;
    bool inAsyncProxy = false;
    bool writesNeedFence = false;
    std::unique_ptr<Record[]> reads;
    std::unique_ptr<Record[]> writes;
  };

  int slotOf(int agent);
  static bool races(const Accessor& accessor, const Slot& slot, const Record& record) {
    return record.time > accessor.clock->ordered(slot.agent) && !(record.strong && accessor.strong);
  }
  static void remember(Record& record, bool exists, const Accessor& accessor, uint16_t bytes) {
    const bool extends = exists && record.time == accessor.time;
    record = {accessor.time, static_cast<uint32_t>(accessor.line),
              static_cast<uint16_t>(extends ? record.bytes | bytes : bytes), accessor.strong};
  }
  [[noreturn]] void reportRace(int lane, bool writing, uint32_t granule, uint16_t bytes, const Slot& slot,
                               bool wrote) const;
  [[noreturn]] void reportMissingFence(int lane, uint32_t granule, const Slot& slot) const;

  const std::vector<Agent>* agents_ = nullptr;
  std::vector<Cell> cells_;
  Slot slots_[kMaxSlots];
  int slotCount_ = 0;
  bool asyncCopiesNeedFence_ = true;
};

inline void RaceDetector::Visit::read(uint32_t granule, uint16_t bytes) {
  Cell& cell = detector_.cells_[granule];
  const uint64_t own = uint64_t{1} << slot_;
  for (uint64_t others = cell.writers & ~own; others != 0; others &= others - 1) {
    const Slot& slot = detector_.slots_[__builtin_ctzll(others)];
    const Record& record = slot.writes[granule];
    if (!(record.bytes & bytes)) continue;
    if (races(accessor_, slot, record)) detector_.reportRace(lane, false, granule, bytes, slot, true);
    if (needsProxyFence_ && slot.writesNeedFence && record.time > accessor_.clock->fenced(slot.agent)) {
      detector_.reportMissingFence(lane, granule, slot);
    }
  }
  remember(detector_.slots_[slot_].reads[granule], cell.readers & own, accessor_, bytes);
  cell.readers |= own;
}

}  // namespace halfcore::sim
