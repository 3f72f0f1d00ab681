#include "executor/block.h"

#include "checks/fault.h"
#include "instructions/families.h"
#include "memory/device_memory.h"

namespace halfcore::sim {
namespace {

Extent coordinatesOf(uint64_t number, const Extent& extent) {
  return {static_cast<uint32_t>(number % extent[0]), static_cast<uint32_t>(number / extent[0] % extent[1]),
          static_cast<uint32_t>(number / extent[0] / extent[1])};
}

}  // namespace

void Block::start(Cluster& owner, int rankInCluster) {
  const Launch& launch = *owner.launch;
  cluster = &owner;
  rank = rankInCluster;
  indexInCluster = coordinatesOf(rank, launch.cluster);
  for (int axis = 0; axis < 3; ++axis) index[axis] = owner.index[axis] * launch.cluster[axis] + indexInCluster[axis];
  shared.assign(kSharedBase + launch.program->staticSharedBytes + launch.dynamicSharedBytes, std::byte{kPoison});
  races.reset(sharedLimit(), &owner.agents, launch.program->asyncCopiesNeedFence);
  barriers = {};
  mbarriers.clear();
  warpgroups = {};
  exitedClock.clear();
  visitors.clear();
  spareRegisters = 0;
  liveWarps = (volume(launch.block) + kLanes - 1) / kLanes;
  warps.resize(liveWarps);
  for (uint32_t warp = 0; warp < liveWarps; ++warp) warps[warp].start(*this, static_cast<int>(warp));
}

void Block::onWarpExit(Warp& warp) {
  warp.release(exitedClock);
  warp.release(cluster->barrierArrivals);
  --liveWarps;
  --cluster->liveWarps;
  cluster->timeouts = 0;
  cluster->launch->idlePolls = 0;
  for (NamedBarrier& barrier : barriers) releaseIfComplete(barrier);
  cluster->releaseBarrierIfComplete();
  if (liveWarps == 0) checkMayEnd();
}

// A block's shared memory goes with it, so whatever else uses that memory must be known to have finished.
void Block::checkMayEnd() {
  for (Warp& warp : warps) finishBulkStores(warp);
  for (int agent = 0; agent < static_cast<int>(cluster->agents.size()); ++agent) {
    if (visitors.ordered(agent) <= exitedClock.ordered(agent)) continue;
    fail(FaultKind::IllegalAddress,
         "use after free: the block exits while warp %d of cluster rank %d may still use its shared memory",
         cluster->agents[agent].index, cluster->agents[agent].block);
  }
  for (const auto& [address, mbarrier] : mbarriers) {
    if (!mbarrier.hasCopiesInFlight()) continue;
    fail(FaultKind::Hazard, "missing wait: the block exits with a TMA load in flight: %s", mbarrier.describe().c_str());
  }
}

void Block::releaseIfComplete(NamedBarrier& barrier) {
  const bool wholeBlock = barrier.expectedThreads == NamedBarrier::kWholeBlock;
  if (barrier.arrivedWarps == 0) return;
  if (barrier.arrivedWarps < (wholeBlock ? liveWarps : barrier.expectedThreads / kLanes)) return;
  if (wholeBlock) barrier.clock.join(exitedClock);
  for (Warp* warp : barrier.waiting) {
    warp->clock.join(barrier.clock);
    warp->state = WarpState::Ready;
    deliverBarrierVotes(*warp, barrier);
  }
  barrier.arrivedWarps = barrier.voters = barrier.trueVotes = 0;
  barrier.waiting.clear();
  barrier.clock.clear();
}

void Block::wake(WarpState waitingFor) {
  for (Warp& warp : warps) {
    if (warp.state == waitingFor) warp.state = WarpState::Ready;
  }
}

void Cluster::start(Launch& owner, uint64_t position) {
  launch = &owner;
  number = static_cast<uint32_t>(position);
  talksToOthers = false;
  const Extent& size = owner.cluster;
  index = coordinatesOf(position, {owner.grid[0] / size[0], owner.grid[1] / size[1], owner.grid[2] / size[2]});
  agents.clear();
  timeouts = 0;
  barrierPhase = 0;
  barrierArrivals.clear();
  barrierRelease.clear();
  blocks.resize(volume(size));
  liveWarps = 0;
  for (size_t rank = 0; rank < blocks.size(); ++rank) {
    blocks[rank].start(*this, static_cast<int>(rank));
    liveWarps += blocks[rank].liveWarps;
  }
}

int Cluster::addAgent(AgentKind kind, const Block& block, int agentIndex) {
  agents.push_back({kind, block.rank, agentIndex});
  return static_cast<int>(agents.size()) - 1;
}

void Cluster::releaseBarrierIfComplete() {
  for (const Block& block : blocks) {
    for (const Warp& warp : block.warps) {
      if (warp.state != WarpState::Exited && warp.clusterArrivals <= barrierPhase) return;
    }
  }
  ++barrierPhase;
  barrierRelease = barrierArrivals;
  for (Block& block : blocks) block.wake(WarpState::AtClusterBarrier);
}

}  // namespace halfcore::sim
