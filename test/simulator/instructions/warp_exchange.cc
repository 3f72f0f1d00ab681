// Exchanges among the lanes of a warp. The member mask is always the last operand.
#include "instructions/families.h"
#include "instructions/lanewise.h"
#include "memory/device_memory.h"

namespace halfcore::sim {
namespace {

// The lanes that take part along with `lane`.
Mask membersOf(const Warp& warp, const Instruction& instruction, int lane, Mask mask) {
  const Mask members = warp.values<Mask>(instruction.operands.back())[lane];
  if (!hasLane(members, lane)) failAt(lane, FaultKind::IllegalInstruction, "this lane is not in its member mask");
  if (members & warp.alive & ~mask) {
    failAt(lane, FaultKind::Deadlock, "deadlock: lanes 0x%08x of the member mask skip this instruction",
           members & ~mask);
  }
  return members & mask;
}

void takeMembers(Decoder& decoder, Handler handler) {
  decoder.require("sync");
  decoder.read(decoder.term(decoder.termCount() - 1), kB32);
  decoder.instruction.convergence = Convergence::Members;
  decoder.instruction.run = handler;
}

enum Shuffle : uint8_t { kUp, kDown, kButterfly, kIndexed };

void runShuffle(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint32_t* values = warp.values<uint32_t>(operands[2]);
  const int32_t* selectors = warp.values<int32_t>(operands[3]);
  const int32_t* controls = warp.values<int32_t>(operands[4]);
  alignas(64) uint32_t results[kLanes] = {};
  Mask inRange = 0;
  for (const int lane : Lanes(mask)) {
    const int selector = selectors[lane] & 31;
    const int segment = (controls[lane] >> 8) & 31;
    const int limit = (lane & segment) | (controls[lane] & 31 & ~segment);
    const int choices[] = {lane - selector, lane + selector, lane ^ selector, (lane & segment) | (selector & ~segment)};
    const int wanted = choices[instruction.mode];
    const bool valid = instruction.mode == kUp ? wanted >= limit : wanted <= limit;
    const int source = valid ? wanted : lane;
    // What a lane that takes no part supplies is undefined.
    results[lane] = hasLane(membersOf(warp, instruction, lane, mask), source) ? values[source] : 0x01010101U * kPoison;
    inRange |= Mask{valid} << lane;
  }
  storeLanes(warp, operands[0], results, mask);
  warp.setPredicate(operands[1], inRange, mask);
}

void decodeShuffle(Decoder& decoder) {
  decoder.instruction.mode = decoder.requireOneOf({"up", "down", "bfly", "idx"});
  decoder.require("b32");
  decoder.write(decoder.term(0));
  decoder.writePaired(decoder.term(0));
  for (int index = 1; index <= 3; ++index) decoder.read(decoder.term(index), kB32);
  takeMembers(decoder, runShuffle);
}

enum Vote : uint8_t { kAll, kAny, kUniform, kBallot };

void runVote(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mask votes = warp.predicate(instruction.operands[1]);
  Mask result = 0;
  for (const int lane : Lanes(mask)) {
    const Mask members = membersOf(warp, instruction, lane, mask);
    const Mask yes = votes & members;
    const bool answers[] = {yes == members, yes != 0, yes == members || yes == 0, false};
    result |= Mask{answers[instruction.mode]} << lane;
    if (instruction.mode == kBallot) warp.setScalar(instruction.operands[0], lane, yes);
  }
  if (instruction.mode != kBallot) warp.setPredicate(instruction.operands[0], result, mask);
}

void decodeVote(Decoder& decoder) {
  decoder.instruction.mode = decoder.requireOneOf({"all", "any", "uni", "ballot"});
  decoder.takeType();
  decoder.write(decoder.term(0));
  decoder.read(decoder.term(1), kPredicate);
  takeMembers(decoder, runVote);
}

void runMatch(Warp& warp, const Instruction& instruction, Mask mask) {
  alignas(64) uint64_t values[kLanes];
  readWide(warp, instruction.operands[2], values);
  Mask unanimous = 0;
  for (const int lane : Lanes(mask)) {
    const Mask members = membersOf(warp, instruction, lane, mask);
    Mask equal = 0;
    for (int other = 0; other < kLanes; ++other) equal |= Mask{values[other] == values[lane]} << other;
    equal &= members;
    unanimous |= Mask{equal == members} << lane;
    warp.setScalar(instruction.operands[0], lane, instruction.mode == kAny || equal == members ? equal : 0);
  }
  warp.setPredicate(instruction.operands[1], unanimous, mask);
}

void decodeMatch(Decoder& decoder) {
  decoder.instruction.mode = decoder.requireOneOf({"all", "any"});
  decoder.write(decoder.term(0));
  decoder.writePaired(decoder.term(0));
  decoder.read(decoder.term(1), decoder.takeType());
  takeMembers(decoder, runMatch);
}

void runReduce(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint32_t* values = warp.values<uint32_t>(instruction.operands[1]);
  const uint32_t bias = instruction.type.kind == Type::Signed ? 0x80000000 : 0;
  for (Mask left = mask; left != 0;) {
    const Mask members = membersOf(warp, instruction, firstLane(left), mask);
    uint32_t total = values[firstLane(members)];
    for (const int lane : Lanes(members & (members - 1))) {
      const uint32_t value = values[lane];
      const bool isLess = (value ^ bias) < (total ^ bias);
      const uint32_t results[] = {total + value, isLess ? value : total, isLess ? total : value,
                                  total & value, total | value,          total ^ value};
      total = results[instruction.mode];
    }
    for (const int lane : Lanes(members)) warp.setScalar(instruction.operands[0], lane, total);
    left &= ~members;
  }
}

void decodeReduce(Decoder& decoder) {
  decoder.instruction.mode = decoder.requireOneOf({"add", "min", "max", "and", "or", "xor"});
  decoder.instruction.type = decoder.takeType();
  decoder.write(decoder.term(0));
  decoder.read(decoder.term(1), kB32);
  takeMembers(decoder, runReduce);
}

void runElect(Warp& warp, const Instruction& instruction, Mask mask) {
  Mask leaders = 0;
  for (const int lane : Lanes(mask)) {
    const int leader = firstLane(membersOf(warp, instruction, lane, mask));
    warp.setScalar(instruction.operands[0], lane, leader);
    leaders |= Mask{1} << leader;
  }
  warp.setPredicate(instruction.operands[1], leaders, mask);
}

void decodeElect(Decoder& decoder) {
  decoder.write(decoder.term(0));
  decoder.writePaired(decoder.term(0));
  takeMembers(decoder, runElect);
}

void runActiveMask(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) warp.setScalar(instruction.operands[0], lane, mask);
}

void decodeActiveMask(Decoder& decoder) {
  decoder.require("b32");
  decoder.writeAndRead(0, kB32);
  decoder.instruction.run = runActiveMask;
}

}  // namespace

void requireWholeWarp(Mask mask) {
  if (mask == kAllLanes) return;
  fail(FaultKind::IllegalInstruction, "only lanes 0x%08x run an instruction that needs the whole warp", mask);
}

Opcodes warpOpcodes() {
  return {{"shfl", decodeShuffle}, {"vote", decodeVote},   {"match", decodeMatch},
          {"redux", decodeReduce}, {"elect", decodeElect}, {"activemask", decodeActiveMask}};
}

}  // namespace halfcore::sim
