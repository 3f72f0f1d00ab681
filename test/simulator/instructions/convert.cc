// cvt. Its registers may be wider than its types.
#include <algorithm>

#include "instructions/float_formats.h"
#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

constexpr uint8_t kRoundsToInteger = 8;  // beside the FloatFlags

uint64_t largest(Type type) { return ~uint64_t{0} >> (64 - 8 * type.bytes + (type.kind == Type::Signed)); }
int64_t smallest(Type type) { return type.kind == Type::Signed ? ~static_cast<int64_t>(largest(type)) : 0; }

void extendLanes(uint64_t* values, Type type) {
  const uint64_t field = ~uint64_t{0} >> (64 - 8 * type.bytes);
  const uint64_t sign = smallest(type) & field;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = ((values[lane] & field) ^ sign) - sign;
}

void runIntegerToInteger(Warp& warp, const Instruction& instruction, Mask mask) {
  alignas(64) uint64_t values[kLanes];
  readWide(warp, instruction.operands[1], values);
  extendLanes(values, instruction.sourceType);
  if (instruction.flags & kSaturate) {
    for (uint64_t& value : values) {
      const bool negative = instruction.sourceType.kind == Type::Signed && static_cast<int64_t>(value) < 0;
      value = negative ? std::max(static_cast<int64_t>(value), smallest(instruction.type))
                       : std::min(value, largest(instruction.type));
    }
  }
  extendLanes(values, instruction.type);
  writeWide(warp, instruction.operands[0], values, mask);
}

template <class Float, class Integer>
void runIntegerToFloat(Warp& warp, const Instruction& instruction, Mask mask) {
  alignas(64) uint64_t values[kLanes];
  readWide(warp, instruction.operands[1], values);
  extendLanes(values, instruction.sourceType);
  for (uint64_t& value : values) value = std::bit_cast<Slot<Float>>(static_cast<Float>(static_cast<Integer>(value)));
  writeWide(warp, instruction.operands[0], values, mask);
}

double roundToInteger(double value, uint8_t rounding) {
  if (rounding == kNearest) return std::nearbyint(value);
  return rounding == kTowardZero ? std::trunc(value) : rounding == kDown ? std::floor(value) : std::ceil(value);
}

uint64_t saturateToInteger(double value, Type type, Type sourceType) {
  if (std::isnan(value)) return type.bytes == 8 || sourceType == kF64 ? uint64_t{1} << (8 * type.bytes - 1) : 0;
  if (value >= static_cast<double>(largest(type))) return largest(type);
  if (value <= static_cast<double>(smallest(type))) return smallest(type);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

// Every other form, a lane at a time. With two sources, the first goes in the upper half.
void runGeneral(Warp& warp, const Instruction& instruction, Mask mask) {
  const Type from = instruction.sourceType;
  const Type to = instruction.type;
  const uint8_t flush = instruction.flags & kFlushToZero;  // applies to float32 values only
  const uint8_t resultFlags = to == kF32 ? instruction.flags : instruction.flags & ~flush;
  for (const int lane : Lanes(mask)) {
    uint64_t result = 0;
    for (size_t source = 1; source < instruction.operands.size(); ++source) {
      const uint64_t bits = warp.scalar(instruction.operands[source], lane);
      double value = from.isFloating()           ? decodeFloat(bits, from, from == kF32 ? flush : 0)
                     : from.kind == Type::Signed ? static_cast<double>(static_cast<int64_t>(extend(bits, from)))
                                                 : static_cast<double>(extend(bits, from));
      if (instruction.flags & kRoundsToInteger) value = roundToInteger(value, instruction.mode);
      result = result << 16 | (to.isFloating() ? encodeFloat(value, to, resultFlags, instruction.mode)
                                               : saturateToInteger(value, to, from));
    }
    warp.setScalar(instruction.operands[0], lane, result);
  }
}

template <uint32_t (*kNarrow)(float)>
uint32_t narrowPair(float high, float low) {
  return kNarrow(high) << 16 | kNarrow(low);
}

float clampToUnit(float value) { return value > 1 ? 1 : value > 0 ? value : 0; }

Handler chooseHandler(const Instruction& instruction) {
  const Type from = instruction.sourceType;
  const Type to = instruction.type;
  if (!from.isFloating() && !to.isFloating()) return runIntegerToInteger;
  if (from == kF32 && to == kF32 && instruction.flags == kSaturate) return lanewise<clampToUnit>;
  if (instruction.flags || instruction.mode != kNearest) return runGeneral;
  if (from.isHalf() && to == kF32) return from.kind == Type::Float ? lanewise<halfToFloat> : lanewise<bfloatToFloat>;
  if (from == kF32 && to.isHalf()) {
    if (to.packed)
      return to.kind == Type::Float ? lanewise<narrowPair<floatToHalf>> : lanewise<narrowPair<floatToBfloat>>;
    return to.kind == Type::Float ? lanewise<floatToHalf> : lanewise<floatToBfloat>;
  }
  return runGeneral;
}

void decodeConvert(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  takeFloatModifiers(decoder);
  if (const int rounding = decoder.takeOneOf({"rni", "rzi", "rmi", "rpi"}); rounding >= 0) {
    instruction.mode = rounding;
    instruction.flags |= kRoundsToInteger;
  }
  const Type to = instruction.type = decoder.takeType();
  const Type from = instruction.sourceType = decoder.takeType();
  decoder.writeAndRead(to.packed ? 2 : 1, from);
  if (!from.isFloating() && (to == kF32 || to == kF64) && !(instruction.flags & kSaturate)) {
    const bool isSigned = from.kind == Type::Signed;
    instruction.run = to == kF32
                          ? (isSigned ? runIntegerToFloat<float, int64_t> : runIntegerToFloat<float, uint64_t>)
                          : (isSigned ? runIntegerToFloat<double, int64_t> : runIntegerToFloat<double, uint64_t>);
    return applyRounding(instruction);
  }
  instruction.run = chooseHandler(instruction);
  const bool hasWideRegister = instruction.operands[0].bytes == 8 || instruction.operands[1].bytes == 8;
  if (hasWideRegister && instruction.run != runIntegerToInteger) instruction.run = runGeneral;
}

}  // namespace

Opcodes convertOpcodes() { return {{"cvt", decodeConvert}}; }

}  // namespace halfcore::sim
