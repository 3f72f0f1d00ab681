#include "instructions/float_formats.h"

#include <cfenv>

#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

void runRounded(Warp& warp, const Instruction& instruction, Mask mask) {
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[instruction.mode]);
  instruction.inner(warp, instruction, mask);
  std::fesetround(FE_TONEAREST);
}

double flush(double value, Type type) {
  const double smallestNormal = type == kF64                                ? 0x1p-1022
                                : type.isHalf() && type.kind == Type::Float ? 0x1p-14
                                                                            : 0x1p-126;
  return std::fabs(value) < smallestNormal ? std::copysign(0.0, value) : value;
}

// Rounds to odd, after which a second rounding to fewer bits is still correct.
float narrowToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || std::isnan(value) || (bits & 1)) return nearest;
  return std::bit_cast<float>(std::fabs(nearest) > std::fabs(value) ? bits - 1 : bits + 1);
}

uint64_t encodeNearest(double value, Type type) {
  if (type == kF64) return toSlot(value);
  if (type == kF32) return toSlot(static_cast<float>(value));
  return type.kind == Type::Float ? floatToHalf(narrowToOdd(value)) : floatToBfloat(narrowToOdd(value));
}

}  // namespace

void takeFloatModifiers(Decoder& decoder) {
  const int rounding = decoder.takeOneOf({"rn", "rz", "rm", "rp"});
  decoder.instruction.mode = rounding < 0 ? 0 : rounding;
  decoder.instruction.flags = (decoder.take("ftz") ? kFlushToZero : 0) | (decoder.take("sat") ? kSaturate : 0) |
                              (decoder.take("relu") ? kRelu : 0);
}

void applyRounding(Instruction& instruction) {
  if (instruction.mode == kNearest || !instruction.run) return;
  instruction.inner = instruction.run;
  instruction.run = runRounded;
}

double decodeFloat(uint64_t bits, Type type, uint8_t flags) {
  const auto word = static_cast<uint32_t>(bits);
  const double value = type == kF64               ? fromSlot<double>(bits)
                       : type == kF32             ? fromSlot<float>(word)
                       : type.kind == Type::Float ? halfToFloat(word)
                                                  : bfloatToFloat(word);
  return flags & kFlushToZero ? flush(value, type) : value;
}

uint64_t encodeFloat(double value, Type type, uint8_t flags, uint8_t rounding) {
  if (flags & kSaturate) value = value > 0 ? std::fmin(value, 1.0) : 0.0;
  if ((flags & kRelu) && value <= 0) value = 0;
  if (flags & kFlushToZero) value = flush(value, type);
  const uint64_t nearest = encodeNearest(value, type);
  if (rounding == kNearest || std::isnan(value)) return nearest;
  const bool wantsLarger = rounding == (value < 0 ? kDown : kUp);
  const double excess = std::fabs(decodeFloat(nearest, type)) - std::fabs(value);
  return wantsLarger ? nearest + (excess < 0) : nearest - (excess > 0);
}

void mapThroughDouble(Warp& warp, const Instruction& instruction, Mask mask,
                      double (*function)(double, double, double)) {
  const Type type = instruction.type;
  for (const int lane : Lanes(mask)) {
    uint64_t result = 0;
    for (int shift = 0; shift <= (type.packed ? 16 : 0); shift += 16) {
      double sources[3] = {};
      for (size_t i = 1; i < instruction.operands.size(); ++i) {
        sources[i - 1] = decodeFloat(warp.scalar(instruction.operands[i], lane) >> shift, type, instruction.flags);
      }
      result |= encodeFloat(function(sources[0], sources[1], sources[2]), type, instruction.flags) << shift;
    }
    warp.setScalar(instruction.operands[0], lane, result);
  }
}

}  // namespace halfcore::sim
