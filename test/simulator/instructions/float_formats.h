#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "decode/decoder.h"

namespace halfcore::sim {

// Instruction::mode of an instruction that rounds.
enum Rounding : uint8_t { kNearest, kTowardZero, kDown, kUp };
// Instruction::flags of a floating-point instruction.
enum FloatFlag : uint8_t { kFlushToZero = 1, kSaturate = 2, kRelu = 4 };

// Takes .rn, .rz, .rm or .rp, and .ftz, .sat and .relu.
void takeFloatModifiers(Decoder& decoder);
// Makes the instruction's handler run under its rounding mode.
void applyRounding(Instruction& instruction);

// These four have no branches, so that loops over them vectorise.
inline float halfToFloat(uint32_t half) {
  const uint32_t magnitude = half & 0x7fff;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((half & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

inline uint32_t floatToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // Adding a half makes the float's last place equal to float16's smallest step.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const uint32_t rounded = magnitude < 0x38800000 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return magnitude > 0x7f800000 ? 0x7fff : ((bits >> 16) & 0x8000) | rounded;
}

inline float bfloatToFloat(uint32_t bfloat) { return std::bit_cast<float>(bfloat << 16); }

inline uint32_t floatToBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// The slow, general route, through double. Both apply the FloatFlags in `flags`. Of a packed type they handle one half.
double decodeFloat(uint64_t bits, Type type, uint8_t flags = 0);
uint64_t encodeFloat(double value, Type type, uint8_t flags = 0, uint8_t rounding = kNearest);

// Runs function(a, b, c) on each active lane, and on each half of a packed type, by that route.
void mapThroughDouble(Warp& warp, const Instruction& instruction, Mask mask,
                      double (*function)(double, double, double));

template <double (*kFunction)(double, double, double)>
void throughDouble(Warp& warp, const Instruction& instruction, Mask mask) {
  mapThroughDouble(warp, instruction, mask, kFunction);
}

}  // namespace halfcore::sim
