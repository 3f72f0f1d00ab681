// setp, set and selp.
#include "instructions/float_formats.h"
#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

// A comparison is the set of outcomes for which it is true; Instruction::count holds it.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Combination : uint8_t { kAlone, kAnd, kOr, kXor };

constexpr std::pair<std::string_view, int> kComparisons[] = {
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kUnordered | kEqual},
    {"neu", kUnordered | kLess | kGreater},
    {"ltu", kUnordered | kLess},
    {"leu", kUnordered | kLess | kEqual},
    {"gtu", kUnordered | kGreater},
    {"geu", kUnordered | kGreater | kEqual},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
};

template <class T>
Mask holds(int comparison, T a, T b) {
  const Mask outcome = a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
  return (outcome & comparison) != 0;
}

// The operands are: result, [second result,] a, b, [predicate to combine with].
Mask combine(const Warp& warp, const Instruction& instruction, Mask result) {
  if (instruction.mode == kAlone) return result;
  const Mask other = warp.predicate(instruction.operands.back());
  return instruction.mode == kAnd ? result & other : instruction.mode == kOr ? result | other : result ^ other;
}

template <class T>
void runSetPredicate(Warp& warp, const Instruction& instruction, Mask mask) {
  const Slot<T>* a = warp.values<Slot<T>>(instruction.operands[1]);
  const Slot<T>* b = warp.values<Slot<T>>(instruction.operands[2]);
  const int comparison = instruction.count;
  Mask result = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    result |= holds(comparison, fromSlot<T>(a[lane]), fromSlot<T>(b[lane])) << lane;
  warp.setPredicate(instruction.operands[0], combine(warp, instruction, result), mask);
}

// Any type, one lane at a time. `shift` picks a half of a packed pair.
Mask compareSlowly(const Warp& warp, const Instruction& instruction, Mask mask, int firstSource, int shift) {
  const Type type = instruction.sourceType;
  Mask result = 0;
  for (const int lane : Lanes(mask)) {
    const uint64_t a = warp.scalar(instruction.operands[firstSource], lane) >> shift;
    const uint64_t b = warp.scalar(instruction.operands[firstSource + 1], lane) >> shift;
    if (type.isFloating()) {
      result |=
          holds(instruction.count, decodeFloat(a, type, instruction.flags), decodeFloat(b, type, instruction.flags))
          << lane;
    } else {
      const uint64_t bias = type.kind == Type::Signed ? uint64_t{1} << 63 : 0;
      result |= holds(instruction.count, extend(a, type) ^ bias, extend(b, type) ^ bias) << lane;
    }
  }
  return result;
}

void runSetTwoPredicates(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mask first = compareSlowly(warp, instruction, mask, 2, 0);
  const Mask second = combine(warp, instruction,
                              instruction.sourceType.packed ? compareSlowly(warp, instruction, mask, 2, 16) : ~first);
  warp.setPredicate(instruction.operands[0], combine(warp, instruction, first), mask);
  warp.setPredicate(instruction.operands[1], second, mask);
}

void runSet(Warp& warp, const Instruction& instruction, Mask mask) {
  const bool packed = instruction.sourceType.packed;
  const uint64_t truth = instruction.type.isFloating() ? encodeFloat(1, instruction.type)
                         : packed                      ? 0xffff
                                                       : 0xffffffff;
  const Mask low = combine(warp, instruction, compareSlowly(warp, instruction, mask, 1, 0));
  const Mask high = packed ? combine(warp, instruction, compareSlowly(warp, instruction, mask, 1, 16)) : 0;
  for (const int lane : Lanes(mask)) {
    warp.setScalar(instruction.operands[0], lane, hasLane(low, lane) * truth | hasLane(high, lane) * truth << 16);
  }
}

void decodeCompare(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  for (const auto& [name, outcomes] : kComparisons) {
    if (instruction.count == 0 && decoder.take(name)) instruction.count = outcomes;
  }
  instruction.mode = decoder.takeOneOf({"and", "or", "xor"}) + 1;
  instruction.flags = decoder.take("ftz") ? kFlushToZero : 0;
  const bool setsValue = decoder.opcode() == "set";
  if (setsValue) instruction.type = decoder.takeType();
  const Type type = instruction.sourceType = decoder.takeType();
  decoder.write(decoder.term(0), 0);
  if (setsValue) {
    instruction.run = runSet;
  } else if (type.isHalf() || instruction.flags || !decoder.term(0).pairedName.empty()) {
    decoder.writePaired(decoder.term(0));
    instruction.run = runSetTwoPredicates;
  } else if (type.isFloating()) {
    instruction.run = type == kF32 ? runSetPredicate<float> : runSetPredicate<double>;
  } else {
    instruction.run = byIntegerType(type, []<class T>(T) -> Handler { return runSetPredicate<T>; });
  }
  decoder.read(decoder.term(1), type);
  decoder.read(decoder.term(2), type);
  if (instruction.mode != kAlone) decoder.read(decoder.term(3), kPredicate);
}

template <class Word>
void runSelect(Warp& warp, const Instruction& instruction, Mask mask) {
  const Word* a = warp.values<Word>(instruction.operands[1]);
  const Word* b = warp.values<Word>(instruction.operands[2]);
  const Word choice = warp.predicate(instruction.operands[3]);
  alignas(64) Word results[kLanes];
  for (Word lane = 0; lane < kLanes; ++lane)
    results[lane] = b[lane] ^ ((a[lane] ^ b[lane]) & (0 - ((choice >> lane) & 1)));
  storeLanes(warp, instruction.operands[0], results, mask);
}

void decodeSelect(Decoder& decoder) {
  const Type type = decoder.takeType();
  decoder.write(decoder.term(0));
  decoder.read(decoder.term(1), type);
  decoder.read(decoder.term(2), type);
  decoder.read(decoder.term(3), kPredicate);
  decoder.instruction.run = type.bytes == 8 ? runSelect<uint64_t> : runSelect<uint32_t>;
}

}  // namespace

Opcodes compareOpcodes() { return {{"setp", decodeCompare}, {"set", decodeCompare}, {"selp", decodeSelect}}; }

}  // namespace halfcore::sim
