// TMA: cp.async.bulk, plain or through a tensor map. A load lands when a wait on its mbarrier needs it. A store reads
// shared memory at wait_group.read, and reaches global memory at a full wait_group or when its block ends.
#include <algorithm>
#include <cstring>

#include "instructions/families.h"
#include "memory/access.h"
#include "memory/tensor_map.h"

namespace halfcore::sim {
namespace {

constexpr uint32_t kPieceBytes = RaceDetector::kGranule;
constexpr int kTensorAlignment = 128;

// Instruction::count is the tensor's rank, or 0 for a plain copy.
enum BulkFlag : uint8_t { kMulticast = 1, kWaitsForReadsOnly = 2 };
// The operands. A plain copy has its size where a tensor's coordinates begin.
enum : uint8_t { kSharedAddress, kGlobalAddress, kBarrierAddress, kBlockMask, kCoordinates };

TensorMap readTensorMap(Warp& warp, const Instruction& instruction, int lane) {
  const uint64_t address = warp.address(instruction.operands[kGlobalAddress], lane);
  const uint64_t offset = address - windowOf(Space::Param);
  const std::vector<std::byte>& parameters = warp.launch->parameters;
  const bool isParameter = offset < parameters.size() && offset + sizeof(TensorMap) <= parameters.size();
  if (!isParameter && spaceOfGeneric(address) != Space::Global) {
    failAt(lane, FaultKind::IllegalAddress, "a tensor map must be in global memory or a __grid_constant__ parameter");
  }
  if (address % 64 != 0) failAt(lane, FaultKind::Misaligned, "misaligned: a tensor map must start on 64 bytes");
  TensorMap map{};
  std::memcpy(&map, isParameter ? &parameters[offset] : locateGlobal(warp, instruction, lane, address, sizeof map, 1),
              sizeof map);
  if (map.signature != TensorMap::kSignature) failAt(lane, FaultKind::IllegalInstruction, "this is not a tensor map");
  if (map.rank != instruction.count) {
    failAt(lane, FaultKind::IllegalInstruction, "a %dd copy through a tensor map of rank %d", instruction.count,
           map.rank);
  }
  return map;
}

BulkCopy planTensorCopy(Warp& warp, const Instruction& instruction, int lane, uint32_t sharedAddress,
                        Traffic& traffic) {
  const TensorMap map = readTensorMap(warp, instruction, lane);
  int32_t corner[kMaxTensorRank] = {};
  for (int axis = 0; axis < map.rank; ++axis)
    corner[axis] = static_cast<int32_t>(warp.word(instruction.operands[kCoordinates + axis], lane));
  const bool isStore = instruction.space == Space::Global;
  if (isStore && *std::min_element(corner, corner + map.rank) < 0) {
    failAt(lane, FaultKind::IllegalInstruction, "a TMA store cannot start at a negative coordinate");
  }
  const int64_t first = int64_t{corner[0]} * map.elementBytes;
  if (first % kPieceBytes != 0) {
    failAt(lane, FaultKind::Misaligned, "misaligned: the box starts at inner coordinate %d, not on 16 bytes",
           corner[0]);
  }
  const int64_t lineBytes = map.box[0] * map.elementBytes;
  const int64_t begin = std::max<int64_t>(first, 0);
  const int64_t end = std::min(first + lineBytes, (int64_t{map.lastIndex[0]} + 1) * map.elementBytes);
  BulkCopy copy;
  for (const TensorMap::Line& line : map.linesOfBox(corner)) {
    const bool inside = line.inside && begin < end;
    std::byte* global = inside ? locateGlobal(warp, instruction, lane, line.address + begin, end - begin, 1) : nullptr;
    if (inside) traffic.addRange(line.address + begin, end - begin);
    for (int64_t at = first; at < first + lineBytes; at += kPieceBytes, sharedAddress += kPieceBytes) {
      const bool present = inside && at >= begin && at < end;
      copy.pieces.push_back({swizzle(sharedAddress, map.swizzleSpan),
                             present ? static_cast<uint32_t>(std::min<int64_t>(end - at, kPieceBytes)) : 0,
                             present ? global + (at - begin) : nullptr});
    }
  }
  return copy;
}

BulkCopy planPlainCopy(Warp& warp, const Instruction& instruction, int lane, uint32_t sharedAddress, Traffic& traffic) {
  const uint32_t bytes = warp.word(instruction.operands[kCoordinates], lane);
  if (bytes % kPieceBytes != 0) failAt(lane, FaultKind::Misaligned, "misaligned: a bulk copy of %u bytes", bytes);
  const uint64_t address = warp.address(instruction.operands[kGlobalAddress], lane);
  std::byte* global = locateGlobal(warp, instruction, lane, address, bytes, kPieceBytes);
  traffic.addRange(address, bytes);
  BulkCopy copy;
  for (uint32_t at = 0; at < bytes; at += kPieceBytes)
    copy.pieces.push_back({sharedAddress + at, kPieceBytes, global + at});
  return copy;
}

struct PlacedCopy {
  Block* block;
  BulkCopy copy;
};

PlacedCopy planCopy(Warp& warp, const Instruction& instruction, int lane, Traffic& traffic) {
  const bool isTensor = instruction.count > 0;
  const SharedLocation start =
      locateShared(warp, lane, Space::SharedCluster, warp.address(instruction.operands[kSharedAddress], lane),
                   kPieceBytes, isTensor ? kTensorAlignment : kPieceBytes);
  BulkCopy copy = (isTensor ? planTensorCopy : planPlainCopy)(warp, instruction, lane, start.address, traffic);
  uint32_t highest = start.address;
  for (const BulkCopy::Piece& piece : copy.pieces) highest = std::max(highest, piece.sharedAddress);
  locateShared(warp, lane, Space::Shared, highest, kPieceBytes, 1);
  if (warp.launch->checksAllRaces) {
    const ThreadRaces::Use use{lane, instruction.line, instruction.space == Space::Global};
    for (const BulkCopy::Piece& piece : copy.pieces)
      warp.launch->globalRaces.check(warp, use, piece.global, piece.bytes);
  }
  return {start.block, std::move(copy)};
}

void runLoad(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) {
    const PlacedCopy placed = planCopy(warp, instruction, lane, warp.launch->counters.globalLoads);
    const SharedLocation signal =
        locateShared(warp, lane, Space::SharedCluster, warp.address(instruction.operands[kBarrierAddress], lane), 8, 8);
    if (signal.block != placed.block) {
      failAt(lane, FaultKind::IllegalAddress, "a TMA load's mbarrier must be in the same block as its destination");
    }
    const Mask ranks = instruction.flags & kMulticast ? warp.word(instruction.operands[kBlockMask], lane) & 0xffff
                                                      : Mask{1} << placed.block->rank;
    for (const int rank : Lanes(ranks)) {
      Block& block = blockOfRank(warp, lane, rank);
      Mbarrier& barrier = locateMbarrier(warp, instruction, lane, {&block, signal.address});
      RaceDetector::Visit visit =
          block.races.visit({barrier.loadAgent(), barrier.phase() + 1, &warp.clock, instruction.line});
      visit.lane = lane;
      for (const BulkCopy::Piece& piece : placed.copy.pieces) visit.writeRange(piece.sharedAddress, kPieceBytes);
      barrier.addLoad(placed.copy);
    }
  }
}

void runStore(Warp& warp, const Instruction& instruction, Mask mask) {
  AsyncQueue<BulkCopy>& queue = warp.bulkStores[firstLane(mask)];
  if (queue.agent < 0) queue.agent = warp.block->cluster->addAgent(AgentKind::BulkStores, *warp.block, warp.index);
  for (const int lane : Lanes(mask)) {
    // CUTLASS has a whole warp issue one store. The repeats write the same bytes, so they are left out.
    const auto repeats = [&](const Operand& each) {
      return warp.scalar(each, lane) == warp.scalar(each, firstLane(mask));
    };
    if (lane != firstLane(mask) && std::all_of(instruction.operands.begin(), instruction.operands.end(), repeats))
      continue;
    queue.pending.push_back(planCopy(warp, instruction, lane, warp.launch->counters.globalStores).copy);
    RaceDetector::Visit visit =
        warp.block->races.visit({queue.agent, queue.groups.issue(), &warp.clock, instruction.line});
    visit.lane = lane;
    for (const BulkCopy::Piece& piece : queue.pending.back().pieces) visit.readRange(piece.sharedAddress, kPieceBytes);
  }
}

void stage(const Block& block, BulkCopy& store) {
  if (!store.staged.empty()) return;
  store.staged.resize(store.pieces.size() * kPieceBytes);
  for (size_t i = 0; i < store.pieces.size(); ++i) {
    std::memcpy(&store.staged[i * kPieceBytes], &block.shared[store.pieces[i].sharedAddress], kPieceBytes);
  }
}

void writeOut(const BulkCopy& store) {
  for (size_t i = 0; i < store.pieces.size(); ++i) {
    if (store.pieces[i].global)
      std::memcpy(store.pieces[i].global, &store.staged[i * kPieceBytes], store.pieces[i].bytes);
  }
}

// Groups belong to a thread. One that has stored nothing yet needs no record of its empty groups.
void runCommit(Warp& warp, const Instruction&, Mask mask) {
  for (auto& [lane, queue] : warp.bulkStores) {
    if (hasLane(mask, lane)) queue.groups.commit();
  }
}

void runWait(Warp& warp, const Instruction& instruction, Mask mask) {
  for (auto& [lane, queue] : warp.bulkStores) {
    if (!hasLane(mask, lane)) continue;
    const uint32_t last = queue.groups.mustComplete(instruction.count);
    for (uint32_t number = queue.completed; number < last; ++number)
      stage(*warp.block, queue.pending[number - queue.completed]);
    if (instruction.flags != kWaitsForReadsOnly) queue.completeThrough(last, writeOut);
    warp.clock.advance(queue.agent, last);
  }
}

void decodeTransfer(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  if (decoder.take("tensor")) {
    instruction.count = 1 + decoder.requireOneOf({"1d", "2d", "3d", "4d", "5d"});
    decoder.take("tile");
  }
  if (decoder.take("multicast::cluster")) instruction.flags |= kMulticast;
  takeCacheHints(decoder);
  instruction.space = decoder.takeSpace();
  const bool isStore = instruction.space == Space::Global;
  if (isStore == (decoder.takeSpace() == Space::Global)) unsupported("direction of", "cp.async.bulk");
  decoder.require(isStore ? "bulk_group" : "mbarrier::complete_tx::bytes");

  const Term& global = decoder.term(!isStore);
  const int barrier = instruction.count > 0 ? 2 : 3;
  decoder.readAddress(decoder.term(isStore));
  decoder.readAddress(global);
  if (isStore) {
    decoder.readConstant(0, kB32);
  } else {
    decoder.readAddress(decoder.term(barrier));
  }
  decoder.read(instruction.flags & kMulticast ? decoder.term(barrier + 1) : Term{}, kB32);
  if (instruction.count == 0) {
    decoder.read(decoder.term(2), kB32);
  } else {
    for (const Term& coordinate : global.items.at(1).items) decoder.read(coordinate, kB32);
  }
  instruction.run = isStore ? runStore : runLoad;
}

}  // namespace

void decodeBulkCopy(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  if (decoder.take("commit_group")) {
    instruction.run = runCommit;
  } else if (decoder.take("wait_group")) {
    instruction.flags = decoder.take("read") ? kWaitsForReadsOnly : 0;
    instruction.count = static_cast<int>(decoder.literal(0));
    instruction.run = runWait;
  } else {
    decodeTransfer(decoder);
  }
}

void finishBulkStores(Warp& warp) {
  for (auto& [lane, queue] : warp.bulkStores) {
    queue.completeThrough(queue.groups.issued(), [&](const BulkCopy& store) {
      if (store.staged.size() == store.pieces.size() * kPieceBytes) return writeOut(store);
      fail(FaultKind::Hazard,
           "missing wait: the block exits while a TMA store of warp %d may still read its shared memory", warp.index);
    });
  }
}

}  // namespace halfcore::sim
