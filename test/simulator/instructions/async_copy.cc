// cp.async. Its bytes move only when a wait forces them to.
#include <cstring>

#include "instructions/families.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

// The operands are: destination, source, and the source's size or a predicate that says to ignore it.
void runCopy(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  AsyncQueue<LaneCopies>& queue = warp.asyncCopies;
  if (queue.agent < 0) queue.agent = warp.block->cluster->addAgent(AgentKind::AsyncCopies, *warp.block, warp.index);
  queue.groups.issue();
  LaneCopies& copies = queue.pending.emplace_back();
  copies.lanes = mask;
  const auto bytes = static_cast<uint32_t>(copies.bytes = instruction.count);

  Mask whole = 0;
  Mask partial = 0;
  for (const int lane : Lanes(mask)) {
    const uint32_t size = operands[2].bytes != 0                       ? warp.word(operands[2], lane)
                          : hasLane(warp.predicate(operands[2]), lane) ? 0
                                                                       : bytes;
    if (size > bytes) failAt(lane, FaultKind::IllegalInstruction, "cp.async reads %u bytes into %u", size, bytes);
    copies.sourceBytes[lane] = size;
    (size == bytes ? whole : partial) |= Mask{size != 0} << lane;
  }
  if (whole != 0)
    resolveLanes(warp, instruction, operands[1], whole, {Access::Load, Space::Global, copies.bytes}, copies.sources);
  for (const int lane : Lanes(partial)) {
    const uint64_t address = warp.address(operands[1], lane);
    copies.sources[lane] = locateGlobal(warp, instruction, lane, address, copies.sourceBytes[lane], copies.bytes);
    warp.launch->counters.globalLoads.addRange(address, copies.sourceBytes[lane]);
  }
  resolveLanes(warp, instruction, operands[0], mask, {Access::AsyncStore, Space::Shared, copies.bytes},
               copies.destinations);
}

void runCommit(Warp& warp, const Instruction&, Mask) { warp.asyncCopies.groups.commit(); }

void runWait(Warp& warp, const Instruction& instruction, Mask) {
  AsyncQueue<LaneCopies>& queue = warp.asyncCopies;
  const uint32_t last = queue.groups.mustComplete(instruction.count);
  queue.completeThrough(last, [](const LaneCopies& copies) { copies.complete(); });
  if (last > 0) warp.clock.advance(queue.agent, last);
}

void runWaitAll(Warp& warp, const Instruction& instruction, Mask mask) {
  runCommit(warp, instruction, mask);
  runWait(warp, instruction, mask);
}

void decodeCopy(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.require("async");
  if (decoder.take("bulk")) return decodeBulkCopy(decoder);
  if (decoder.take("mbarrier")) return decodeAsyncCopyArrival(decoder);
  static constexpr Handler kHandlers[] = {runCommit, runWait, runWaitAll, runCopy, runCopy};
  instruction.run = kHandlers[decoder.requireOneOf({"commit_group", "wait_group", "wait_all", "ca", "cg"})];
  if (instruction.run == runWait) instruction.count = static_cast<int>(decoder.literal(0));
  if (instruction.run != runCopy) return;

  decoder.requireOneOf({"shared", "shared::cta"});
  decoder.require("global");
  const bool hasSourceSize = decoder.termCount() - takeCacheHints(decoder) > 3;
  instruction.count = static_cast<int>(decoder.literal(2));
  decoder.readAddress(decoder.term(0));
  decoder.readAddress(decoder.term(1));
  decoder.read(decoder.term(hasSourceSize ? 3 : 2), kB32);
}

}  // namespace

void LaneCopies::complete() const {
  for (const int lane : Lanes(lanes)) {
    if (sourceBytes[lane] == kMaxAccessBytes) {
      std::memcpy(destinations[lane], sources[lane], kMaxAccessBytes);
      continue;
    }
    std::memset(destinations[lane], 0, bytes);
    if (sourceBytes[lane] != 0) std::memcpy(destinations[lane], sources[lane], sourceBytes[lane]);
  }
}

Opcodes asyncCopyOpcodes() { return {{"cp", decodeCopy}}; }

}  // namespace halfcore::sim
