// Applies a scalar function to every lane. All 32 are computed, active or not, so that the loop vectorises.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "decode/decoder.h"
#include "executor/warp.h"

namespace halfcore::sim {

// How a register holds a T. Above a 16-bit value the bits are undefined.
template <class T>
using Slot = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
T fromSlot(Slot<T> slot) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(slot);
  } else {
    return static_cast<T>(slot);
  }
}

template <class T>
Slot<T> toSlot(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);  // the one NaN that a GPU makes
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<Slot<T>>(value);
  }
}

void blendLanes(uint32_t* destination, const uint32_t* values, Mask mask);
void blendLanes(uint64_t* destination, const uint64_t* values, Mask mask);

template <class Word>
void storeLanes(const Warp& warp, const Operand& operand, const Word* values, Mask mask) {
  if (mask != kAllLanes) return blendLanes(warp.values<Word>(operand), values, mask);
  Word* destination = warp.values<Word>(operand);
  for (int lane = 0; lane < kLanes; ++lane) destination[lane] = values[lane];
}

// For operands whose register may be wider than the instruction's type.
void readWide(const Warp& warp, const Operand& operand, uint64_t* values);
void writeWide(const Warp& warp, const Operand& operand, const uint64_t* values, Mask mask);

// Operand 0 = function(operand 1, operand 2, ...).
template <class Result, class... Sources, class Function>
void mapLanes(const Warp& warp, const Instruction& instruction, Mask mask, Function function) {
  const Operand* operands = instruction.operands.data();
  alignas(64) Slot<Result> scratch[kLanes];
  auto* const destination = warp.values<Slot<Result>>(operands[0]);
  auto* const results = mask == kAllLanes ? destination : scratch;
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    [&](const Slot<Sources>*... sources) {
#pragma GCC ivdep  // a source is either the destination itself or apart from it
      for (int lane = 0; lane < kLanes; ++lane)
        results[lane] = toSlot<Result>(function(fromSlot<Sources>(sources[lane])...));
    }(warp.values<Slot<Sources>>(operands[Index + 1])...);
  }(std::index_sequence_for<Sources...>{});
  if (mask != kAllLanes) blendLanes(destination, scratch, mask);
}

template <auto kFunction, class = decltype(kFunction)>
struct Lanewise;

template <auto kFunction, class Result, class... Sources>
struct Lanewise<kFunction, Result (*)(Sources...)> {
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction, Mask mask) {
    mapLanes<Result, Sources...>(warp, instruction, mask, [](Sources... sources) { return kFunction(sources...); });
  }
};

template <auto kFunction>
constexpr Handler lanewise = Lanewise<kFunction>::run;

// Calls choose(T{}) with the C++ type of a PTX integer type, where only its width matters.
template <class Choose>
Handler byWidth(Type type, Choose choose) {
  return type.bytes == 8 ? choose(uint64_t{}) : choose(uint32_t{});
}

template <class Choose>
Handler byIntegerType(Type type, Choose choose) {
  const bool isSigned = type.kind == Type::Signed;
  if (type.bytes == 2) return isSigned ? choose(int16_t{}) : choose(uint16_t{});
  if (type.bytes == 4) return isSigned ? choose(int32_t{}) : choose(uint32_t{});
  if (type.bytes == 8) return isSigned ? choose(int64_t{}) : choose(uint64_t{});
  return nullptr;
}

// The value of the low bytes of `bits`, as `type` reads them.
inline uint64_t extend(uint64_t bits, Type type) {
  const int unused = 64 - 8 * type.bytes;
  return type.kind == Type::Signed ? static_cast<int64_t>(bits << unused) >> unused : bits << unused >> unused;
}

}  // namespace halfcore::sim
