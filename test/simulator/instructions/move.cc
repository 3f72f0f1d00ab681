// mov, and the instructions that turn one kind of address into another.
#include "instructions/lanewise.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

template <class Word>
Word same(Word value) {
  return value;
}

void runMovePredicate(Warp& warp, const Instruction& instruction, Mask mask) {
  warp.setPredicate(instruction.operands[0], warp.predicate(instruction.operands[1]), mask);
}

// The vector's `count` members each fill an equal part of the value, lowest first.
template <class Word>
void runPack(Warp& warp, const Instruction& instruction, Mask mask) {
  const int width = 8 * instruction.type.bytes / instruction.count;
  const uint32_t field = ~0U >> (32 - width);
  alignas(64) Word packed[kLanes] = {};
  for (int member = 0; member < instruction.count; ++member) {
    const uint32_t* values = warp.values<uint32_t>(instruction.operands[1 + member]);
    for (int lane = 0; lane < kLanes; ++lane) packed[lane] |= Word{values[lane] & field} << (member * width);
  }
  storeLanes(warp, instruction.operands[0], packed, mask);
}

template <class Word>
void runUnpack(Warp& warp, const Instruction& instruction, Mask mask) {
  const int width = 8 * instruction.type.bytes / instruction.count;
  const Word* packed = warp.values<Word>(instruction.operands.back());
  for (int member = 0; member < instruction.count; ++member) {
    alignas(64) uint32_t values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = static_cast<uint32_t>(packed[lane] >> (member * width));
    storeLanes(warp, instruction.operands[member], values, mask);
  }
}

void decodeMove(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const Type type = instruction.type = decoder.takeType();
  const std::vector<Term> results = decoder.elements(0);
  const std::vector<Term> sources = decoder.elements(1);
  const bool wide = type.bytes == 8;
  for (const Term& result : results) decoder.write(result, results.size() > 1 ? 4 : type.bytes);
  for (const Term& source : sources) decoder.read(source, sources.size() > 1 ? kB32 : type);
  instruction.count = static_cast<int>(results.size() * sources.size());
  if (sources.size() > 1) {
    instruction.run = wide ? runPack<uint64_t> : runPack<uint32_t>;
  } else if (results.size() > 1) {
    instruction.run = wide ? runUnpack<uint64_t> : runUnpack<uint32_t>;
  } else if (type == kPredicate) {
    instruction.run = runMovePredicate;
  } else if (wide == (instruction.operands[1].bytes == 8)) {
    instruction.run = wide ? lanewise<same<uint64_t>> : lanewise<same<uint32_t>>;
    if (type.bytes == 4) instruction.role = Role::Move;
  }
}

uint64_t offsetAddress(uint64_t address, uint64_t window) { return address + window; }

void decodeConvertAddress(Decoder& decoder) {
  const bool fromGeneric = decoder.take("to");
  const uint64_t window = windowOf(decoder.takeSpace());
  decoder.require("u64");
  decoder.writeAndRead(1, kB64);
  decoder.readConstant(fromGeneric ? 0 - window : window, kB64);
  decoder.instruction.run = lanewise<offsetAddress>;
}

void runIsInSpace(Warp& warp, const Instruction& instruction, Mask mask) {
  Mask result = 0;
  for (const int lane : Lanes(mask)) {
    result |= Mask{spaceOfGeneric(warp.scalar(instruction.operands[1], lane)) == instruction.space} << lane;
  }
  warp.setPredicate(instruction.operands[0], result, mask);
}

void decodeIsInSpace(Decoder& decoder) {
  const Space space = decoder.instruction.space = decoder.takeSpace();
  decoder.writeAndRead(1, kB64);
  if (space == Space::Global || space == Space::Shared || space == Space::Local) decoder.instruction.run = runIsInSpace;
}

template <class Word>
Word inBlockOfRank(Word address, uint32_t rank) {
  constexpr Word kTag = Word{0xff} << kRankShift;
  return (address & ~kTag) | (Word{rank + 1} << kRankShift & kTag);
}

void decodeMapAddress(Decoder& decoder) {
  decoder.takeSpace();
  const Type type = decoder.takeType();
  decoder.write(decoder.term(0));
  decoder.read(decoder.term(1), type);
  decoder.read(decoder.term(2), kB32);
  decoder.instruction.run = byWidth(type, []<class T>(T) { return lanewise<inBlockOfRank<T>>; });
}

}  // namespace

Opcodes moveOpcodes() {
  return {
      {"mov", decodeMove}, {"cvta", decodeConvertAddress}, {"isspacep", decodeIsInSpace}, {"mapa", decodeMapAddress}};
}

}  // namespace halfcore::sim
