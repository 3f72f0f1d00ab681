// Logic, shifts and bit fields.
#include <algorithm>

#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

uint64_t lowBits(uint32_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

template <class T>
struct Bits {
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr uint32_t kWidth = 8 * sizeof(T);

  static T both(T a, T b) { return a & b; }
  static T either(T a, T b) { return a | b; }
  static T different(T a, T b) { return a ^ b; }
  static T shiftLeft(T a, uint32_t count) { return count >= kWidth ? 0 : a << (count % kWidth); }
  static T shiftRight(T a, uint32_t count) {
    return !std::is_signed_v<T> && count >= kWidth ? 0 : a >> std::min(count, kWidth - 1);
  }
  static uint32_t countOnes(T a) { return std::popcount(static_cast<Unsigned>(a)); }
  static uint32_t leadingZeros(T a) { return std::countl_zero(static_cast<Unsigned>(a)); }
  static uint32_t highestBit(T a) { return kWidth - 1 - leadingZeros(a < T{} ? ~a : a); }
  static uint32_t shiftToTop(T a) { return highestBit(a) == ~0U ? ~0U : kWidth - 1 - highestBit(a); }

  static T reverse(T a) {
    T reversed = 0;
    for (uint32_t bit = 0; bit < kWidth; ++bit) reversed |= ((a >> bit) & 1) << (kWidth - 1 - bit);
    return reversed;
  }

  static T extract(T a, uint8_t position, uint8_t length) {
    const auto field = static_cast<T>(lowBits(length));
    const T value = shiftRight(a, position) & field;
    const bool negative = std::is_signed_v<T> && length != 0 && (shiftRight(a, position + length - 1) & 1);
    return negative ? value | ~field : value;
  }

  static T insert(T field, T base, uint8_t position, uint8_t length) {
    const T place = shiftLeft(static_cast<T>(lowBits(length)), position);
    return (base & ~place) | (shiftLeft(field, position) & place);
  }
};

template <Mask (*kOperation)(Mask, Mask)>
void runOnPredicates(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  warp.setPredicate(operands[0], kOperation(warp.predicate(operands[1]), warp.predicate(operands[2])), mask);
}

template <uint32_t (*kNarrow)(uint32_t, uint32_t), uint64_t (*kWide)(uint64_t, uint64_t)>
void decodeLogic(Decoder& decoder) {
  const Type type = decoder.takeType();
  const bool complements = decoder.opcode() == "not";
  decoder.writeAndRead(complements ? 1 : 2, type);
  if (complements) decoder.readConstant(~uint64_t{0}, type);
  decoder.instruction.run = type == kPredicate ? runOnPredicates<kNarrow>
                            : type.bytes == 8  ? lanewise<kWide>
                                               : lanewise<kNarrow>;
}

// `typed` sources have the instruction's type. The rest are 32-bit counts and positions.
Type takeOperands(Decoder& decoder, int typed) {
  const Type type = decoder.takeType();
  decoder.write(decoder.term(0));
  for (int index = 1; index < decoder.termCount(); ++index)
    decoder.read(decoder.term(index), index <= typed ? type : kB32);
  return type;
}

void decodeShift(Decoder& decoder) {
  const bool left = decoder.opcode() == "shl";
  decoder.instruction.run = byIntegerType(takeOperands(decoder, 1), [=]<class T>(T) {
    return left ? lanewise<Bits<Slot<T>>::shiftLeft> : lanewise<Bits<T>::shiftRight>;
  });
}

void decodeCount(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  decoder.instruction.run = byWidth(takeOperands(decoder, 1), [=]<class T>(T) {
    if (opcode == "brev") return lanewise<Bits<T>::reverse>;
    return opcode == "popc" ? lanewise<Bits<T>::countOnes> : lanewise<Bits<T>::leadingZeros>;
  });
}

void decodeField(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  const bool asShift = opcode == "bfind" && decoder.take("shiftamt");
  decoder.instruction.run = byIntegerType(takeOperands(decoder, opcode == "bfi" ? 2 : 1), [=]<class T>(T) -> Handler {
    if constexpr (sizeof(T) >= 4) {
      if (opcode == "bfe") return lanewise<Bits<T>::extract>;
      if (opcode == "bfi") return lanewise<Bits<Slot<T>>::insert>;
      return asShift ? lanewise<Bits<T>::shiftToTop> : lanewise<Bits<T>::highestBit>;
    }
    return nullptr;
  });
}

uint32_t limitCount(uint32_t count, bool clamps) { return clamps ? std::min(count, 32U) : count % 32; }

template <bool kLeft, bool kClamps>
uint32_t funnelShift(uint32_t low, uint32_t high, uint32_t count) {
  const uint64_t joined = uint64_t{high} << 32 | low;
  return kLeft ? (joined << limitCount(count, kClamps)) >> 32 : joined >> limitCount(count, kClamps);
}

void decodeFunnelShift(Decoder& decoder) {
  static constexpr Handler kHandlers[2][2] = {{lanewise<funnelShift<false, false>>, lanewise<funnelShift<false, true>>},
                                              {lanewise<funnelShift<true, false>>, lanewise<funnelShift<true, true>>}};
  const int direction = decoder.requireOneOf({"r", "l"});
  decoder.instruction.run = kHandlers[direction][decoder.requireOneOf({"wrap", "clamp"})];
  takeOperands(decoder, 3);
}

template <bool kClamps>
uint32_t bitMask(uint32_t position, uint32_t length) {
  return lowBits(limitCount(length, kClamps)) << limitCount(position, kClamps);
}

void decodeBitMask(Decoder& decoder) {
  decoder.instruction.run =
      decoder.requireOneOf({"wrap", "clamp"}) ? lanewise<bitMask<true>> : lanewise<bitMask<false>>;
  takeOperands(decoder, 2);
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int position = 0; position < 4; ++position) {
    const uint32_t selector = selectors >> (4 * position);
    const uint32_t byte = ((selector & 4 ? high : low) >> (8 * (selector & 3))) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << (8 * position);
  }
  return result;
}

uint32_t lookUp(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & (0 - ((table >> row) & 1));
  }
  return result;
}

template <auto kFunction, int kSources>
void decodeOnWords(Decoder& decoder) {
  decoder.require("b32");
  decoder.writeAndRead(kSources, kB32);
  decoder.instruction.run = lanewise<kFunction>;
}

}  // namespace

Opcodes bitOpcodes() {
  return {
      {"and", decodeLogic<Bits<uint32_t>::both, Bits<uint64_t>::both>},
      {"or", decodeLogic<Bits<uint32_t>::either, Bits<uint64_t>::either>},
      {"xor", decodeLogic<Bits<uint32_t>::different, Bits<uint64_t>::different>},
      {"not", decodeLogic<Bits<uint32_t>::different, Bits<uint64_t>::different>},
      {"shl", decodeShift},
      {"shr", decodeShift},
      {"shf", decodeFunnelShift},
      {"popc", decodeCount},
      {"clz", decodeCount},
      {"brev", decodeCount},
      {"bfe", decodeField},
      {"bfi", decodeField},
      {"bfind", decodeField},
      {"bmsk", decodeBitMask},
      {"prmt", decodeOnWords<permute, 3>},
      {"lop3", decodeOnWords<lookUp, 4>},
  };
}

}  // namespace halfcore::sim
