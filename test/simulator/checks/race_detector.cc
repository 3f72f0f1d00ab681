#include "checks/race_detector.h"

#include "checks/fault.h"

namespace halfcore::sim {
namespace {

constexpr uint16_t kWholeGranule = 0xffff;

std::string describe(const Agent& agent) {
  switch (agent.kind) {
    case AgentKind::Warp:
      return format("warp %d", agent.index);
    case AgentKind::AsyncCopies:
      return format("a cp.async of warp %d", agent.index);
    case AgentKind::BulkLoads:
      return format("a TMA load that signals the mbarrier at 0x%x", agent.index);
    case AgentKind::BulkStores:
      return format("a TMA store of warp %d", agent.index);
    case AgentKind::Wgmma:
      return format("a wgmma of warpgroup %d", agent.index);
  }
  return {};
}

}  // namespace

RaceDetector::Visit::Visit(RaceDetector& detector, const Accessor& accessor)
    : detector_(detector),
      accessor_(accessor),
      slot_(detector.slotOf(accessor.agent)),
      needsProxyFence_(detector.slots_[slot_].inAsyncProxy) {}

void RaceDetector::Visit::write(uint32_t granule, uint16_t bytes, bool changesBytes) {
  Cell& cell = detector_.cells_[granule];
  const uint64_t own = uint64_t{1} << slot_;
  // Whatever comes after this write comes after the accesses that it follows, so those can be forgotten.
  const auto supersede = [&](uint64_t& members, bool wrote) {
    for (uint64_t others = members & ~own; others != 0; others &= others - 1) {
      const int index = __builtin_ctzll(others);
      const Slot& slot = detector_.slots_[index];
      Record& record = (wrote ? slot.writes : slot.reads)[granule];
      if (!(record.bytes & bytes)) continue;
      if (races(accessor_, slot, record)) {
        // Several warps may store one value in one place: either order gives the same bytes.
        if (wrote && !changesBytes && (*detector_.agents_)[slot.agent].kind == AgentKind::Warp) continue;
        detector_.reportRace(lane, true, granule, bytes, slot, wrote);
      }
      if (record.strong && accessor_.strong) continue;
      record.bytes &= ~bytes;
      if (record.bytes == 0) members &= ~(uint64_t{1} << index);
    }
  };
  supersede(cell.writers, true);
  supersede(cell.readers, false);
  remember(detector_.slots_[slot_].writes[granule], cell.writers & own, accessor_, bytes);
  cell.writers |= own;
}

void RaceDetector::Visit::readRange(uint32_t address, uint32_t bytes) {
  for (uint32_t offset = 0; offset < bytes; offset += kGranule) read((address + offset) / kGranule, kWholeGranule);
}

void RaceDetector::Visit::writeRange(uint32_t address, uint32_t bytes) {
  for (uint32_t offset = 0; offset < bytes; offset += kGranule) write((address + offset) / kGranule, kWholeGranule);
}

void RaceDetector::reset(uint32_t addressLimit, const std::vector<Agent>* agents, bool asyncCopiesNeedFence) {
  const size_t granules = (addressLimit + kGranule - 1) / kGranule;
  if (granules != cells_.size()) {
    for (Slot& slot : slots_) slot = {};
  }
  cells_.assign(granules, Cell{});
  agents_ = agents;
  slotCount_ = 0;
  asyncCopiesNeedFence_ = asyncCopiesNeedFence;
}

void RaceDetector::checkWritten(const Accessor& accessor, uint32_t address) {
  const uint32_t granule = address / kGranule;
  const auto byte = static_cast<uint16_t>(1U << address % kGranule);
  for (uint64_t writers = cells_[granule].writers; writers != 0; writers &= writers - 1) {
    const Slot& slot = slots_[__builtin_ctzll(writers)];
    const Record& record = slot.writes[granule];
    if ((record.bytes & byte) && races(accessor, slot, record)) reportRace(-1, false, granule, byte, slot, true);
  }
}

int RaceDetector::slotOf(int agent) {
  for (int index = 0; index < slotCount_; ++index) {
    if (slots_[index].agent == agent) return index;
  }
  if (slotCount_ == kMaxSlots) {
    fail(FaultKind::Unsupported, "more than %d warps and copy queues use one block's shared memory", kMaxSlots);
  }
  Slot& slot = slots_[slotCount_];
  const AgentKind kind = (*agents_)[agent].kind;
  slot.agent = agent;
  slot.inAsyncProxy = kind != AgentKind::Warp && kind != AgentKind::AsyncCopies;
  slot.writesNeedFence = kind == AgentKind::Warp || (kind == AgentKind::AsyncCopies && asyncCopiesNeedFence_);
  if (!slot.reads) {
    // Left unset: a record counts only once its cell says so.
    slot.reads = std::make_unique_for_overwrite<Record[]>(cells_.size());
    slot.writes = std::make_unique_for_overwrite<Record[]>(cells_.size());
  }
  return slotCount_++;
}

void RaceDetector::reportRace(int lane, bool writing, uint32_t granule, uint16_t bytes, const Slot& slot,
                              bool wrote) const {
  const Record& record = (wrote ? slot.writes : slot.reads)[granule];
  const Agent& other = (*agents_)[slot.agent];
  const bool isWarp = other.kind == AgentKind::Warp;
  failAt(lane, FaultKind::Hazard,
         "%s: shared address 0x%x is %s here and was %s by %s (cluster rank %d, PTX line %u), %s",
         isWarp ? "shared-memory race" : "missing wait", granule * kGranule + __builtin_ctz(record.bytes & bytes),
         writing ? "written" : "read", wrote ? "written" : "read", describe(other).c_str(), other.block, record.line,
         isWarp ? "with no barrier between" : "which no wait, or no barrier after that wait, has completed");
}

void RaceDetector::reportMissingFence(int lane, uint32_t granule, const Slot& slot) const {
  failAt(lane, FaultKind::Hazard,
         "missing fence.proxy.async: shared address 0x%x was written by %s (PTX line %u) and is read here through the "
         "async proxy",
         granule * kGranule, describe((*agents_)[slot.agent]).c_str(), slot.writes[granule].line);
}

}  // namespace halfcore::sim
