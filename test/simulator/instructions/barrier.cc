// Barriers of a warp, a block and a cluster; fences; and setmaxnreg, which waits like a barrier.
#include <bit>

#include "instructions/families.h"

namespace halfcore::sim {
namespace {

enum BarrierMode : uint8_t { kSync, kArrive, kCountVotes, kAllVotes, kAnyVote };
constexpr uint8_t kRelaxed = 1;  // an arrival that publishes only what came before the warp's last fence

void requireLiveLanes(const Warp& warp, Mask mask) {
  if (mask == warp.alive) return;
  fail(FaultKind::Deadlock, "deadlock: lanes 0x%08x of the warp skip this barrier", warp.alive & ~mask);
}

// The operands are: barrier number, thread count, [vote, result].
void runBarrier(Warp& warp, const Instruction& instruction, Mask mask) {
  requireLiveLanes(warp, mask);
  Block& block = *warp.block;
  const uint32_t number = warp.word(instruction.operands[0], firstLane(mask));
  const uint32_t threads = warp.word(instruction.operands[1], firstLane(mask));
  if (number >= block.barriers.size() || threads % kLanes != 0) {
    fail(FaultKind::IllegalInstruction, "there is no barrier %u of %u threads", number, threads);
  }
  NamedBarrier& barrier = block.barriers[number];
  const auto warpsFor = [&](uint32_t count) {
    return count == NamedBarrier::kWholeBlock ? block.warps.size() : count / kLanes;
  };
  if (barrier.arrivedWarps > 0 && warpsFor(threads) != warpsFor(barrier.expectedThreads)) {
    fail(FaultKind::Deadlock, "deadlock: warps disagree on how many threads meet at barrier %u", number);
  }
  barrier.expectedThreads = threads;
  ++barrier.arrivedWarps;
  if (instruction.mode >= kCountVotes) {
    barrier.voters += std::popcount(mask);
    barrier.trueVotes += std::popcount(warp.predicate(instruction.operands[2]) & mask);
  }
  warp.release(barrier.clock);
  if (instruction.mode != kArrive) {
    barrier.waiting.push_back(&warp);
    warp.suspend(WarpState::AtBarrier);
  }
  block.cluster->timeouts = 0;
  block.releaseIfComplete(barrier);
}

// The lanes have met by the time that it runs.
void runWarpSync(Warp& warp, const Instruction&, Mask) { ++warp.warpSyncs; }

void runClusterArrive(Warp& warp, const Instruction& instruction, Mask mask) {
  requireLiveLanes(warp, mask);
  Cluster& cluster = *warp.block->cluster;
  if (warp.clusterArrivals > cluster.barrierPhase) {
    fail(FaultKind::Hazard, "missing wait: a second barrier.cluster.arrive before the first has completed");
  }
  ++warp.clusterArrivals;
  if (instruction.flags == kRelaxed) {
    cluster.barrierArrivals.join(warp.clockAtFence);
  } else {
    warp.release(cluster.barrierArrivals);
  }
  cluster.timeouts = 0;
  cluster.releaseBarrierIfComplete();
}

void runClusterWait(Warp& warp, const Instruction&, Mask) {
  const Cluster& cluster = *warp.block->cluster;
  if (warp.clusterArrivals == 0 || cluster.barrierPhase < warp.clusterArrivals) {
    return warp.retryLater(WarpState::AtClusterBarrier);
  }
  warp.clock.join(cluster.barrierRelease);
}

void decodeBarrier(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.take("aligned");
  instruction.convergence = Convergence::WholeWarp;
  if (decoder.take("warp")) {
    decoder.require("sync");
    decoder.read(decoder.term(0), kB32);
    instruction.convergence = Convergence::Members;
    instruction.role = Role::WarpSync;
    instruction.run = runWarpSync;
    return;
  }
  if (decoder.take("cluster")) {
    if (decoder.take("relaxed")) instruction.flags = kRelaxed;
    decoder.takeMemoryOrder();
    instruction.run = decoder.requireOneOf({"arrive", "wait"}) == 0 ? runClusterArrive : runClusterWait;
    return;
  }
  decoder.take("cta");
  const bool votes = decoder.take("red");
  instruction.mode =
      votes ? kCountVotes + decoder.requireOneOf({"popc", "and", "or"}) : decoder.requireOneOf({"sync", "arrive"});
  const bool hasCount = decoder.termCount() == (votes ? 4 : 2);
  decoder.read(decoder.term(votes), kB32);
  decoder.read(hasCount ? decoder.term(votes + 1) : Term{}, kB32);
  if (votes) {
    decoder.takeType();
    decoder.read(decoder.term(decoder.termCount() - 1), kPredicate);
    decoder.write(decoder.term(0));
  }
  instruction.run = runBarrier;
}

void runProxyFence(Warp& warp, const Instruction&, Mask) {
  warp.clock.fence();
  warp.tick();
}

void runFence(Warp& warp, const Instruction&, Mask) { warp.release(warp.clockAtFence); }

void decodeFence(Decoder& decoder) {
  decoder.instruction.run = runFence;
  if (decoder.take("proxy")) {
    decoder.instruction.run = doNothing;  // only shared memory's proxies are told apart
    if (!decoder.take("tensormap::generic")) {
      decoder.require("async");
      if (decoder.takeSpace() != Space::Global) decoder.instruction.run = runProxyFence;
    }
  }
  decoder.takeOneOf({"mbarrier_init", "gl"});
  decoder.takeMemoryOrder();
}

void runSetMaxRegisters(Warp& warp, const Instruction& instruction, Mask mask) {
  requireWholeWarp(mask);
  if (warp.launch->registersPerThread == 0) {
    fail(FaultKind::Unsupported, "setmaxnreg needs the kernel's register count, and so machine code beside its PTX");
  }
  const int change = instruction.count - warp.registerLimit;
  const bool increases = instruction.mode == 1;
  if (increases ? change < 0 : change > 0) {
    fail(FaultKind::IllegalInstruction, "setmaxnreg.%s to %d, from %d registers", increases ? "inc" : "dec",
         instruction.count, warp.registerLimit);
  }
  if (change > warp.block->spareRegisters) return warp.retryLater(WarpState::NeedsRegisters);
  warp.block->spareRegisters -= change;
  warp.registerLimit = instruction.count;
  warp.block->wake(WarpState::NeedsRegisters);
}

void decodeSetMaxRegisters(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  instruction.mode = decoder.requireOneOf({"dec", "inc"});
  for (const char* modifier : {"sync", "aligned", "u32"}) decoder.require(modifier);
  instruction.count = static_cast<int>(decoder.literal(0));
  instruction.convergence = Convergence::WholeWarp;
  instruction.run = runSetMaxRegisters;
}

}  // namespace

void deliverBarrierVotes(Warp& warp, const NamedBarrier& barrier) {
  const Instruction& instruction = warp.launch->program->code[warp.pc - 1];
  if (instruction.mode == kCountVotes) {
    for (const int lane : Lanes(warp.active)) warp.setScalar(instruction.operands[3], lane, barrier.trueVotes);
  } else if (instruction.mode != kSync) {
    const bool result = instruction.mode == kAllVotes ? barrier.trueVotes == barrier.voters : barrier.trueVotes > 0;
    warp.setPredicate(instruction.operands[3], result ? kAllLanes : 0, warp.active);
  }
}

Opcodes barrierOpcodes() {
  return {{"bar", decodeBarrier},
          {"barrier", decodeBarrier},
          {"fence", decodeFence},
          {"membar", decodeFence},
          {"setmaxnreg", decodeSetMaxRegisters}};
}

}  // namespace halfcore::sim
