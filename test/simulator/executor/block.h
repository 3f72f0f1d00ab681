#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "executor/launch.h"
#include "executor/mbarrier.h"
#include "executor/warp.h"

namespace halfcore::sim {

struct Cluster;

constexpr int kWarpsPerWarpgroup = 4;

struct NamedBarrier {
  static constexpr uint32_t kWholeBlock = 0;

  uint32_t expectedThreads = kWholeBlock;
  uint32_t arrivedWarps = 0;
  uint32_t voters = 0;
  uint32_t trueVotes = 0;
  std::vector<Warp*> waiting;
  VectorClock clock;
};

struct Warpgroup {
  int agent = -1;
  int arrivedWarps = 0;
  int pc = 0;  // of the wgmma that they wait at
};

struct Block {
  void start(Cluster& owner, int rankInCluster);
  void onWarpExit(Warp& warp);
  void releaseIfComplete(NamedBarrier& barrier);
  void wake(WarpState waitingFor);
  void noteVisit(const Warp& warp) {
    if (warp.block != this) visitors.advance(warp.agent, warp.clock.ordered(warp.agent));
  }
  void checkMayEnd();
  uint32_t sharedLimit() const { return static_cast<uint32_t>(shared.size()); }

  Cluster* cluster = nullptr;
  int rank = 0;
  Extent index{};
  Extent indexInCluster{};
  std::vector<Warp> warps;
  uint32_t liveWarps = 0;
  std::vector<std::byte> shared;  // indexed by shared address
  RaceDetector races;
  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, Mbarrier> mbarriers;
  std::array<Warpgroup, 8> warpgroups;
  VectorClock exitedClock;
  VectorClock visitors;    // when each warp of another block last touched this one's shared memory
  int spareRegisters = 0;  // per thread of one warp, given up by setmaxnreg.dec
};

// Blocks that run together. A launch without clusters has clusters of one block.
struct Cluster {
  void start(Launch& owner, uint64_t position);
  int addAgent(AgentKind kind, const Block& block, int agentIndex);
  void releaseBarrierIfComplete();

  Launch* launch = nullptr;
  uint32_t number = 0;
  bool talksToOthers = false;
  Extent index{};
  std::vector<Block> blocks;
  std::vector<Agent> agents;
  uint32_t liveWarps = 0;
  int timeouts = 0;  // rounds of failed mbarrier waits since anything last changed

  uint32_t barrierPhase = 0;
  VectorClock barrierArrivals;
  VectorClock barrierRelease;
};

}  // namespace halfcore::sim
