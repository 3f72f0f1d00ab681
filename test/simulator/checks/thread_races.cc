#include "checks/thread_races.h"

#include <algorithm>
#include <cstring>

#include "checks/fault.h"
#include "executor/block.h"

namespace halfcore::sim {

void ThreadRaces::check(const Warp& warp, const Use& use, const std::byte* first, size_t bytes) {
  Cluster& cluster = *warp.block->cluster;
  cluster.talksToOthers = cluster.talksToOthers || (isGlobal_ && use.strong);
  if (bytes == 0) return;
  Touch now{.cluster = cluster.number + 1,
            .time = warp.clock.ordered(warp.agent),
            .warpSyncs = warp.warpSyncs,
            .line = use.line,
            .agent = static_cast<int16_t>(warp.agent),
            .lane = static_cast<uint8_t>(use.lane),
            .strong = use.strong,
            .hasValue = use.stored != nullptr};
  const uintptr_t word = reinterpret_cast<uintptr_t>(first) / kWordBytes;
  const size_t shift = 8 * (reinterpret_cast<uintptr_t>(first) % kWordBytes);
  History* history = &pages_.try_emplace(word / kPageWords, kPageWords).first->second[word % kPageWords];
  for (size_t offset = 0; offset < bytes; offset += kWordBytes) {
    const size_t length = std::min(bytes - offset, kWordBytes);
    now.bits = ~0U >> 8 * (kWordBytes - length) << shift;
    if (use.stored) std::memcpy(&now.value, use.stored + offset, length);
    now.value <<= shift;
    checkWord(warp, now, use.writes, *history++);
  }
}

bool ThreadRaces::races(const Warp& warp, const Touch& now, const Touch& before) const {
  if (!(before.bits & now.bits) || (now.strong && before.strong)) return false;
  // A cluster that has used an atomic or volatile access may have waited for the other one.
  if (before.cluster != now.cluster) return isGlobal_ && !warp.block->cluster->talksToOthers;
  if (before.agent != now.agent) return isGlobal_ && before.time > warp.clock.ordered(before.agent);
  return before.lane != now.lane && before.time == now.time && before.warpSyncs == now.warpSyncs;
}

void ThreadRaces::checkWord(const Warp& warp, const Touch& now, bool writes, History& history) const {
  const auto checkAgainst = [&](const Touch& before, const char* verb) {
    if (!races(warp, now, before)) return;
    const char* who = before.cluster != now.cluster ? "another block"
                      : before.agent != now.agent   ? "another warp, with no barrier between"
                                                    : "another lane, with no __syncwarp between";
    failAt(now.lane, FaultKind::Hazard, "%s-memory race: a byte is %s here and was %s at PTX line %d by %s",
           isGlobal_ ? "global" : "shared", writes ? "written" : "read", verb, before.line, who);
  };
  const Touch& write = history.write;
  const bool agrees = now.hasValue && write.hasValue && !((now.value ^ write.value) & now.bits & write.bits);
  if (!agrees) checkAgainst(write, "written");
  if (writes) {
    checkAgainst(history.read, "read");
    checkAgainst(history.earlierRead, "read");
    history.write = now;
    return;
  }
  const auto distance = [&](const Touch& other) {
    if (other.cluster != now.cluster) return isGlobal_ && other.cluster != 0 ? 3 : 0;
    return other.agent != now.agent ? 2 * isGlobal_ : static_cast<int>(other.lane != now.lane);
  };
  if (distance(history.read) >= distance(history.earlierRead)) history.earlierRead = history.read;
  history.read = now;
}

}  // namespace halfcore::sim
