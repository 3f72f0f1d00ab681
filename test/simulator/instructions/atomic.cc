// atom and red. The operands are: old value, address, b, [c].
#include "instructions/families.h"
#include "instructions/float_formats.h"
#include "instructions/lanewise.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

enum Operation : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap, kIncrement, kDecrement };

uint64_t addFloats(uint64_t a, uint64_t b, Type type, uint8_t flags) {
  const auto half = [&](int shift) {
    return encodeFloat(decodeFloat(a >> shift, type, flags) + decodeFloat(b >> shift, type, flags), type, flags)
           << shift;
  };
  return type.packed ? half(0) | half(16) : half(0);
}

uint64_t apply(const Instruction& instruction, uint64_t old, uint64_t b, uint64_t c) {
  const Type type = instruction.type;
  const bool isLess = type.kind == Type::Signed ? static_cast<int64_t>(b) < static_cast<int64_t>(old) : b < old;
  switch (instruction.mode) {
    case kAdd:
      return type.isFloating() ? addFloats(old, b, type, instruction.flags) : old + b;
    case kMin:
      return isLess ? b : old;
    case kMax:
      return isLess ? old : b;
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    case kCompareAndSwap:
      return old == b ? c : old;
    case kIncrement:
      return old >= b ? 0 : old + 1;
    default:
      return old == 0 || old > b ? b : old - 1;
  }
}

void runAtomic(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const Type type = instruction.type;
  LanePointers pointers;
  resolveLanes(warp, instruction, operands[1], mask, {Access::Atomic, instruction.space, type.bytes, true}, pointers);
  bool changed = false;
  // No order among lanes is promised, so the seed picks which goes first.
  const int rotation = static_cast<int>(warp.launch->seed % kLanes);
  for (const int position : Lanes(std::rotr(mask, rotation))) {
    const int lane = (position + rotation) % kLanes;
    uint64_t old = 0;
    std::memcpy(&old, pointers[lane], type.bytes);
    old = extend(old, type);
    const uint64_t updated =
        apply(instruction, old, extend(warp.scalar(operands[2], lane), type), warp.scalar(operands.back(), lane));
    std::memcpy(pointers[lane], &updated, type.bytes);
    warp.setScalar(operands[0], lane, old);
    changed = changed || updated != old;
  }
  if (!changed) return warp.poll();
  warp.launch->idlePolls = 0;
}

void decodeAtomic(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.takeMemoryOrder();
  takeCacheHints(decoder);
  decoder.take("noftz");
  instruction.space = decoder.takeSpace();
  instruction.mode = decoder.requireOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  instruction.type = decoder.takeType();
  if (instruction.type == kF32 && instruction.space == Space::Global) instruction.flags = kFlushToZero;
  const int address = decoder.opcode() == "atom" ? 1 : 0;
  decoder.write(address == 1 ? decoder.term(0) : Term{.kind = Term::Name, .name = "_"});
  decoder.readAddress(decoder.term(address));
  decoder.read(decoder.term(address + 1), instruction.type);
  if (instruction.mode == kCompareAndSwap) decoder.read(decoder.term(address + 2), instruction.type);
  if (!instruction.type.isFloating() || instruction.mode == kAdd) instruction.run = runAtomic;
}

}  // namespace

Opcodes atomicOpcodes() { return {{"atom", decodeAtomic}, {"red", decodeAtomic}}; }

}  // namespace halfcore::sim
