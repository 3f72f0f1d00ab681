// Blocks start in order. Among those that are resident, warps take turns of random length in a random order.
#include <algorithm>
#include <memory>

#include "checks/fault.h"
#include "executor/block.h"

namespace halfcore::sim {
namespace {

constexpr int kLongestTurn = 2048;  // instructions
constexpr int kMostTurnsPerVisit = 48;
constexpr int kTimeoutsBeforeDeadlock = 64;

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  size_t below(size_t limit) { return (scramble(state_ += 0x9e3779b97f4a7c15) >> 32) * limit >> 32; }

 private:
  uint64_t state_;
};

// An instruction that blocks and will run again leaves pc on itself; any other has moved past.
const Instruction& currentInstruction(const Warp& warp) {
  const bool retries = warp.state == WarpState::AtMbarrier || warp.state == WarpState::AtClusterBarrier ||
                       warp.state == WarpState::NeedsRegisters;
  return warp.launch->program->code[retries ? warp.pc : std::max(warp.pc - 1, 0)];
}

std::string locate(const Warp& warp, int lane) {
  if (lane < 0) lane = warp.active != 0 ? firstLane(warp.active) : 0;
  const Extent& size = warp.launch->block;
  const Extent& block = warp.block->index;
  const std::string_view text = currentInstruction(warp).text;
  const std::string opcode(text.substr(0, text.find_first_of(" \t\n")));
  const uint32_t thread = warp.index * kLanes + lane;
  return format("\n  in kernel %s\n  at PTX line %d, block (%u,%u,%u), thread (%u,%u,%u): %s",
                warp.launch->program->name.c_str(), currentInstruction(warp).line, block[0], block[1], block[2],
                thread % size[0], thread / size[0] % size[1], thread / size[0] / size[1], opcode.c_str());
}

const char* describeWait(WarpState state) {
  switch (state) {
    case WarpState::AtBarrier:
      return "at a barrier";
    case WarpState::AtClusterBarrier:
      return "at the cluster's barrier";
    case WarpState::AtMbarrier:
      return "on an mbarrier";
    case WarpState::AtWgmma:
      return "at a wgmma for the rest of its warpgroup";
    default:
      return "for the register pool";
  }
}

[[noreturn]] void reportDeadlock(const Cluster& cluster) {
  std::string waits;
  const Warp* culprit = nullptr;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if (warp.state == WarpState::Exited) continue;
      if (!culprit || warp.state == WarpState::NeedsRegisters) culprit = &warp;
      waits += format("\n  warp %d of cluster rank %d waits %s at PTX line %d", warp.index, block.rank,
                      describeWait(warp.state), currentInstruction(warp).line);
    }
    for (const auto& [address, mbarrier] : block.mbarriers) waits += "\n  " + mbarrier.describe();
  }
  throw Fault{FaultKind::Deadlock, "deadlock: no warp can go on" + (culprit ? locate(*culprit, -1) : "") + waits};
}

// mbarrier.try_wait may give up. It does so only here, when nothing else can happen.
void timeOutWaits(Cluster& cluster) {
  if (++cluster.timeouts > kTimeoutsBeforeDeadlock) reportDeadlock(cluster);
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) warp.waitTimedOut = warp.state == WarpState::AtMbarrier;
    block.wake(WarpState::AtMbarrier);
  }
}

void takeTurn(Cluster& cluster, Random& random, std::vector<Warp*>& ready) {
  ready.clear();
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      if (warp.state == WarpState::Ready) ready.push_back(&warp);
    }
  }
  if (ready.empty()) return timeOutWaits(cluster);
  Warp& warp = *ready[random.below(ready.size())];
  try {
    warp.run(1 + static_cast<int>(random.below(kLongestTurn)));
  } catch (Fault& fault) {
    fault.message += locate(warp, fault.lane);
    throw;
  }
}

}  // namespace

void runLaunch(Launch& launch) {
  Random random(launch.seed);
  const uint64_t total = volume(launch.grid) / volume(launch.cluster);
  const uint64_t capacity = std::max<uint64_t>(launch.residentBlocks / volume(launch.cluster), 1);
  std::vector<std::unique_ptr<Cluster>> resident;
  uint64_t started = 0;
  while (started < std::min(total, capacity)) {
    resident.push_back(std::make_unique<Cluster>());
    resident.back()->start(launch, started++);
  }
  std::vector<Warp*> ready;
  while (!resident.empty()) {
    const size_t chosen = random.below(resident.size());
    Cluster& cluster = *resident[chosen];
    // Several turns in a row keep one cluster's state in the host's cache.
    for (size_t turns = 1 + random.below(kMostTurnsPerVisit); turns > 0 && cluster.liveWarps > 0; --turns) {
      takeTurn(cluster, random, ready);
    }
    if (cluster.liveWarps > 0) continue;
    if (started < total) {
      cluster.start(launch, started++);
    } else {
      resident.erase(resident.begin() + static_cast<ptrdiff_t>(chosen));
    }
  }
}

}  // namespace halfcore::sim
