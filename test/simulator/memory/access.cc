#include "memory/access.h"

#include <cinttypes>
#include <cstring>

#include "checks/fault.h"
#include "memory/device_memory.h"

namespace halfcore::sim {
namespace {

using Addresses = uint64_t[kLanes];

// Idle lanes repeat an active lane's address, so that the loops over addresses need no mask.
void readAddresses(const Warp& warp, const Operand& operand, Mask mask, Addresses& addresses) {
  if (operand.bytes == 8) {
    const uint64_t* bases = warp.values<uint64_t>(operand);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + operand.displacement;
  } else {
    const uint32_t* bases = warp.values<uint32_t>(operand);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + operand.displacement;
  }
  if (mask == kAllLanes) return;
  const uint64_t filler = addresses[firstLane(mask)];
  for (uint64_t lane = 0; lane < kLanes; ++lane)
    addresses[lane] = (uint64_t{mask} >> lane) & 1 ? addresses[lane] : filler;
}

// Whether every address is aligned and lies in [first, first + length).
bool allInside(const Addresses& addresses, int bytes, uint64_t first, uint64_t length) {
  if (length < static_cast<uint64_t>(bytes)) return false;
  uint64_t wrong = 0;
  for (const uint64_t address : addresses) wrong |= (address & (bytes - 1)) | (address - first > length - bytes);
  return wrong == 0;
}

void checkAlignment(int lane, const char* space, uint64_t address, int alignment) {
  if (address % alignment == 0) return;
  failAt(lane, FaultKind::Misaligned, "misaligned: %s address 0x%" PRIx64 " is not a multiple of %d", space, address,
         alignment);
}

Allocation& findAllocation(const Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                           uint64_t bytes) {
  Allocation* allocation = instruction.lastAllocation;
  if (allocation && allocation->contains(address, bytes)) return *allocation;
  const Launch& launch = *warp.launch;
  allocation = launch.memory->find(address, bytes);
  if (!allocation) failAt(lane, FaultKind::IllegalAddress, "%s", launch.memory->explainMiss(address, bytes).c_str());
  if (allocation->device != Allocation::kHost && !hasLane(launch.reachableDevices, allocation->device)) {
    failAt(lane, FaultKind::IllegalAddress, "global address 0x%" PRIx64 " belongs to device %d, and this is device %d",
           address, allocation->device, launch.device);
  }
  return *(instruction.lastAllocation = allocation);
}

void resolveGlobal(Warp& warp, const Instruction& instruction, const Addresses& addresses, Mask mask,
                   const Access& access, LanePointers& pointers) {
  const int first = firstLane(mask);
  Allocation& allocation = findAllocation(warp, instruction, first, addresses[first], access.bytes);
  if (allInside(addresses, access.bytes, allocation.address, allocation.bytes)) {
    const uint64_t base = allocation.address;
    std::byte* storage = allocation.host(base);
    for (int lane = 0; lane < kLanes; ++lane) pointers[lane] = storage + (addresses[lane] - base);
  } else {
    for (const int lane : Lanes(mask)) {
      pointers[lane] = locateGlobal(warp, instruction, lane, addresses[lane], access.bytes, access.bytes);
    }
  }
  if (!warp.launch->countsMemory || access.space == Space::Const) return;
  Counters& counters = warp.launch->counters;
  (access.writes() ? counters.globalStores : counters.globalLoads).addLanes(addresses, mask, access.bytes);
}

bool changesMemory(const Access& access, Mask lanes, const LanePointers& pointers) {
  if (!access.stored) return true;
  for (const int lane : Lanes(lanes)) {
    if (*pointers[lane] != (*access.stored)[lane][0]) return true;  // settles most without a call
    if (std::memcmp(pointers[lane], (*access.stored)[lane], access.bytes) != 0) return true;
  }
  return false;
}

// Neighbouring lanes that fall in one granule are checked together.
void checkRaces(Block& block, const Accessor& accessor, const Addresses& addresses, Mask mask, const Access& access,
                const LanePointers& pointers) {
  constexpr uint32_t kGranule = RaceDetector::kGranule;
  RaceDetector::Visit visit = block.races.visit(accessor);
  const uint32_t laneBytes = (1U << access.bytes) - 1;
  while (mask != 0) {
    const Mask before = mask;
    visit.lane = firstLane(mask);
    const auto granule = static_cast<uint32_t>(addresses[visit.lane] / kGranule);
    uint32_t bytes = 0;
    for (; mask != 0 && addresses[firstLane(mask)] / kGranule == granule; mask &= mask - 1) {
      bytes |= laneBytes << addresses[firstLane(mask)] % kGranule;
    }
    if (access.writes()) {
      visit.write(granule, bytes, changesMemory(access, before & ~mask, pointers));
    } else {
      visit.read(granule, bytes);
    }
  }
}

void resolveShared(Warp& warp, const Instruction& instruction, Addresses& addresses, Mask mask, const Access& access,
                   LanePointers& pointers) {
  Accessor accessor = warp.accessor(instruction.line, access.strong);
  if (access.kind == Access::AsyncStore) {
    accessor.agent = warp.asyncCopies.agent;
    accessor.time = warp.asyncCopies.groups.issued();
  }
  Block& own = *warp.block;
  if (allInside(addresses, access.bytes, kSharedBase, own.sharedLimit() - kSharedBase)) {
    std::byte* shared = own.shared.data();
    for (int lane = 0; lane < kLanes; ++lane) pointers[lane] = shared + addresses[lane];
    checkRaces(own, accessor, addresses, mask, access, pointers);
  } else {
    const Space space = access.space == Space::Generic ? Space::SharedCluster : access.space;
    for (const int lane : Lanes(mask)) {
      const SharedLocation location = locateShared(warp, lane, space, addresses[lane], access.bytes, access.bytes);
      location.block->noteVisit(warp);
      addresses[lane] = location.address;
      pointers[lane] = &location.block->shared[location.address];
      checkRaces(*location.block, accessor, addresses, Mask{1} << lane, access, pointers);
    }
  }
  if (!warp.launch->countsMemory) return;
  Counters& counters = warp.launch->counters;
  uint64_t* const byKind[] = {&counters.loadConflicts, &counters.matrixLoadConflicts, &counters.storeConflicts,
                              &counters.asyncCopyConflicts, &counters.storeConflicts};
  *byKind[access.kind] += countBankConflicts(addresses, mask, access.bytes);
}

// Local memory, where each lane has its own `size` bytes, or the kernel's parameters, which all share.
void resolvePrivate(Warp& warp, Space space, const Addresses& addresses, Mask mask, const Access& access,
                    LanePointers& pointers) {
  const bool isLocal = space == Space::Local;
  const char* name = isLocal ? "local" : "parameter";
  const uint64_t size = isLocal ? warp.launch->program->localBytes : warp.launch->parameters.size();
  if (!isLocal && access.writes()) fail(FaultKind::IllegalAddress, "a store to a kernel parameter");
  if (!allInside(addresses, access.bytes, 0, size)) {
    for (const int lane : Lanes(mask)) {
      checkAlignment(lane, name, addresses[lane], access.bytes);
      if (addresses[lane] < size && addresses[lane] + access.bytes <= size) continue;
      failAt(lane, FaultKind::IllegalAddress, "out of bounds: %s address %" PRId64 ", of %" PRIu64 " bytes in all",
             name, static_cast<int64_t>(addresses[lane]), size);
    }
  }
  std::byte* base = isLocal ? warp.local.data() : warp.launch->parameters.data();
  const uint64_t stride = isLocal ? size : 0;
  for (int lane = 0; lane < kLanes; ++lane) pointers[lane] = base + lane * stride + addresses[lane];
}

void checkThreadRaces(ThreadRaces& races, const Warp& warp, int line, Mask mask, const Access& access,
                      const LanePointers& pointers) {
  if (!warp.launch->checksAllRaces) return;
  for (const int lane : Lanes(mask)) {
    const std::byte* stored = access.stored ? (*access.stored)[lane] : nullptr;
    races.check(warp, {lane, line, access.writes(), access.strong, stored}, pointers[lane], access.bytes);
  }
}

void resolveIn(Space space, Warp& warp, const Instruction& instruction, Addresses& addresses, Mask mask,
               const Access& access, LanePointers& pointers) {
  if (space == Space::Global || space == Space::Const) {
    resolveGlobal(warp, instruction, addresses, mask, access, pointers);
    checkThreadRaces(warp.launch->globalRaces, warp, instruction.line, mask, access, pointers);
  } else if (space == Space::Shared || space == Space::SharedCluster) {
    resolveShared(warp, instruction, addresses, mask, access, pointers);
    checkThreadRaces(warp.launch->laneRaces, warp, instruction.line, mask, access, pointers);
  } else {
    resolvePrivate(warp, space, addresses, mask, access, pointers);
  }
}

}  // namespace

void resolveLanes(Warp& warp, const Instruction& instruction, const Operand& address, Mask mask, const Access& access,
                  LanePointers& pointers) {
  alignas(64) Addresses addresses;
  readAddresses(warp, address, mask, addresses);
  if (access.writes() && access.kind != Access::Atomic) warp.launch->idlePolls = 0;
  if (access.space != Space::Generic)
    return resolveIn(access.space, warp, instruction, addresses, mask, access, pointers);

  const uint64_t first = addresses[firstLane(mask)];
  uint64_t differences = 0;
  for (const uint64_t other : addresses) differences |= other ^ first;
  if (differences >> kWindowShift == 0) {
    const Space space = spaceOfGeneric(first);
    for (uint64_t& each : addresses) each -= windowOf(space);
    return resolveIn(space, warp, instruction, addresses, mask, access, pointers);
  }
  for (const int lane : Lanes(mask)) {
    LanePointers single;
    resolveLanes(warp, instruction, address, Mask{1} << lane, access, single);
    pointers[lane] = single[lane];
  }
}

Block& blockOfRank(const Warp& warp, int lane, uint32_t rank) {
  std::vector<Block>& blocks = warp.block->cluster->blocks;
  if (rank >= blocks.size()) {
    failAt(lane, FaultKind::IllegalAddress, "out of bounds: rank %u in a cluster of %zu blocks", rank, blocks.size());
  }
  if (blocks[rank].liveWarps == 0) {
    failAt(lane, FaultKind::IllegalAddress, "use after free: the block of cluster rank %u has exited", rank);
  }
  return blocks[rank];
}

SharedLocation locateShared(const Warp& warp, int lane, Space space, uint64_t address, uint64_t bytes, int alignment) {
  if (space == Space::Generic) address -= windowOf(Space::Shared);
  Block* block = warp.block;
  const uint64_t tag = address >> kRankShift;
  if (tag != 0 && tag <= block->cluster->blocks.size() && (space != Space::Shared || tag == block->rank + 1U)) {
    block = &blockOfRank(warp, lane, tag - 1);
    address -= tag << kRankShift;
  }
  if (address < kSharedBase || address > block->sharedLimit() || address + bytes > block->sharedLimit()) {
    failAt(lane, FaultKind::IllegalAddress,
           "out of bounds: %" PRIu64 " bytes at offset %" PRId64 " of the block's %u bytes of shared memory", bytes,
           static_cast<int64_t>(address - kSharedBase), block->sharedLimit() - kSharedBase);
  }
  checkAlignment(lane, "shared", address, alignment);
  return {block, static_cast<uint32_t>(address)};
}

std::byte* locateGlobal(const Warp& warp, const Instruction& instruction, int lane, uint64_t address, uint64_t bytes,
                        int alignment) {
  checkAlignment(lane, "global", address, alignment);
  return findAllocation(warp, instruction, lane, address, bytes).host(address);
}

Mbarrier& locateMbarrier(const Warp& warp, const Instruction& instruction, int lane, SharedLocation location) {
  const auto found = location.block->mbarriers.find(location.address);
  if (found == location.block->mbarriers.end()) {
    failAt(lane, FaultKind::Hazard, "shared-memory race: no mbarrier has been initialised at 0x%x of cluster rank %d",
           location.address, location.block->rank);
  }
  location.block->races.checkWritten(warp.accessor(instruction.line), location.address);
  return found->second;
}

}  // namespace halfcore::sim
