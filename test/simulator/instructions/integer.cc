// Integer arithmetic. The simulator is compiled with -fwrapv, so signed overflow wraps as it does on a card.
#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

template <class T, class Signed, class Unsigned>
using LikeSign = std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>;
template <class T>
using Wide = std::conditional_t<
    sizeof(T) == 2, LikeSign<T, int32_t, uint32_t>,
    std::conditional_t<sizeof(T) == 4, LikeSign<T, int64_t, uint64_t>, LikeSign<T, __int128, unsigned __int128>>>;

template <class T>
struct Integer {
  static T add(T a, T b) { return a + b; }
  static T subtract(T a, T b) { return a - b; }
  static T negate(T a) { return 0 - a; }
  static T absolute(T a) { return a < T{} ? negate(a) : a; }
  static T min(T a, T b) { return a < b ? a : b; }
  static T max(T a, T b) { return a < b ? b : a; }
  static T multiplyAddLow(T a, T b, T c) { return a * b + c; }
  static Wide<T> multiplyAddWide(T a, T b, Wide<T> c) { return Wide<T>{a} * b + c; }
  static T multiplyAddHigh(T a, T b, T c) { return static_cast<T>((Wide<T>{a} * b) >> (8 * sizeof(T))) + c; }
  static T addDistance(T a, T b, T c) { return max(a, b) - min(a, b) + c; }
  static T remainder(T a, T b) { return a - divide(a, b) * b; }

  // Division by zero does not trap on a card; its result is unspecified.
  static T divide(T a, T b) {
    if constexpr (sizeof(T) < 8) {
      const double quotient = static_cast<double>(a) / static_cast<double>(b == 0 ? 1 : b);  // exact, and vectorises
      return b == 0 ? static_cast<T>(-1) : static_cast<T>(static_cast<int64_t>(quotient));
    } else {
      if (b == 0) return static_cast<T>(-1);
      return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate(a) : a / b;
    }
  }
};

enum CarryFlag : uint8_t { kReadsCarry = 1, kWritesCarry = 2 };
enum CarryMode : uint8_t { kLowProduct, kHighProduct, kSum, kDifference };

void runWithCarry(Warp& warp, const Instruction& instruction, Mask mask) {
  using Bits = unsigned __int128;
  const int width = 8 * instruction.type.bytes;
  const std::vector<Operand>& operands = instruction.operands;
  const auto signExtended = [&](uint64_t bits) -> Bits {
    return instruction.type.kind == Type::Signed
               ? static_cast<Bits>(static_cast<int64_t>(extend(bits, instruction.type)))
               : bits;
  };
  for (const int lane : Lanes(mask)) {
    Bits left = warp.scalar(operands[1], lane);
    if (instruction.mode <= kHighProduct) {
      const Bits product = signExtended(left) * signExtended(warp.scalar(operands[2], lane));
      left = (product >> (instruction.mode == kHighProduct ? width : 0)) & ((Bits{1} << width) - 1);
    }
    const Bits right =
        Bits{warp.scalar(operands.back(), lane)} + ((instruction.flags & kReadsCarry) && hasLane(warp.carry, lane));
    const Bits result = instruction.mode == kDifference ? left - right : left + right;
    warp.setScalar(operands[0], lane, static_cast<uint64_t>(result));
    if (instruction.flags & kWritesCarry)
      warp.carry = (warp.carry & ~(1U << lane)) | Mask{(result >> width) != 0} << lane;
  }
}

// Handles the instruction if it is addc, subc or madc, or has .cc.
bool decodedWithCarry(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const std::string_view opcode = decoder.opcode();
  instruction.flags = (opcode.ends_with('c') ? kReadsCarry : 0) | (decoder.take("cc") ? kWritesCarry : 0);
  if (!instruction.flags) return false;
  const bool multiplies = opcode.starts_with("mad");
  instruction.mode = multiplies ? decoder.requireOneOf({"lo", "hi"}) : opcode.starts_with("add") ? kSum : kDifference;
  instruction.type = decoder.takeType();
  decoder.writeAndRead(multiplies ? 3 : 2, instruction.type);
  instruction.run = runWithCarry;
  return true;
}

Type takeOperands(Decoder& decoder, int sources) {
  const Type type = decoder.takeType();
  decoder.writeAndRead(sources, type);
  return type;
}

void decodeAdd(Decoder& decoder) {
  if (decodedWithCarry(decoder)) return;
  const bool adds = decoder.opcode() == "add";
  decoder.instruction.run = byWidth(takeOperands(decoder, 2), [=]<class T>(T) {
    return adds ? lanewise<Integer<T>::add> : lanewise<Integer<T>::subtract>;
  });
}

// mul is mad with nothing added.
void decodeMultiply(Decoder& decoder) {
  if (decodedWithCarry(decoder)) return;
  enum { kLow, kHigh, kWhole };
  const int part = decoder.requireOneOf({"lo", "hi", "wide"});
  const Type type = decoder.takeType();
  const Type resultType{type.kind, static_cast<uint8_t>(part == kWhole ? 2 * type.bytes : type.bytes)};
  decoder.write(decoder.term(0));
  decoder.read(decoder.term(1), type);
  decoder.read(decoder.term(2), type);
  decoder.read(decoder.opcode() == "mad" ? decoder.term(3) : Term{}, resultType);
  decoder.instruction.run = byIntegerType(type, [=]<class T>(T) -> Handler {
    if (part == kLow) return lanewise<Integer<Slot<T>>::multiplyAddLow>;
    if (part == kHigh) return lanewise<Integer<T>::multiplyAddHigh>;
    if constexpr (sizeof(T) < 8) return lanewise<Integer<T>::multiplyAddWide>;
    return nullptr;
  });
}

void decodeBinary(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  decoder.instruction.run = byIntegerType(takeOperands(decoder, 2), [=]<class T>(T) {
    if (opcode == "min") return lanewise<Integer<T>::min>;
    if (opcode == "max") return lanewise<Integer<T>::max>;
    return opcode == "div" ? lanewise<Integer<T>::divide> : lanewise<Integer<T>::remainder>;
  });
}

void decodeUnary(Decoder& decoder) {
  const bool negates = decoder.opcode() == "neg";
  decoder.instruction.run = byIntegerType(takeOperands(decoder, 1), [=]<class T>(T) {
    return negates ? lanewise<Integer<Slot<T>>::negate> : lanewise<Integer<std::make_signed_t<T>>::absolute>;
  });
}

void decodeDistance(Decoder& decoder) {
  decoder.instruction.run =
      byIntegerType(takeOperands(decoder, 3), []<class T>(T) { return lanewise<Integer<T>::addDistance>; });
}

// dp4a and dp2a: `count` products, with b's bytes starting at `mode`.
void runDotProduct(Warp& warp, const Instruction& instruction, Mask mask) {
  const Type left{instruction.type.kind, static_cast<uint8_t>(4 / instruction.count)};
  const Type right{instruction.sourceType.kind, 1};
  mapLanes<uint32_t, uint32_t, uint32_t, uint32_t>(warp, instruction, mask, [&](uint32_t a, uint32_t b, uint32_t sum) {
    for (int i = 0; i < instruction.count; ++i) {
      sum += extend(a >> (8 * left.bytes * i), left) * extend(b >> (8 * (instruction.mode + i)), right);
    }
    return sum;
  });
}

void decodeDotProduct(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  instruction.count = decoder.opcode() == "dp4a" ? 4 : 2;
  if (instruction.count == 2) instruction.mode = 2 * decoder.requireOneOf({"lo", "hi"});
  instruction.type = decoder.takeType();
  instruction.sourceType = takeOperands(decoder, 3);
  instruction.run = runDotProduct;
}

}  // namespace

Opcodes integerOpcodes() {
  return {
      {"add", decodeAdd, Opcode::Integers},
      {"addc", decodeAdd},
      {"sub", decodeAdd, Opcode::Integers},
      {"subc", decodeAdd},
      {"mul", decodeMultiply, Opcode::Integers},
      {"mad", decodeMultiply, Opcode::Integers},
      {"madc", decodeMultiply},
      {"div", decodeBinary, Opcode::Integers},
      {"rem", decodeBinary},
      {"min", decodeBinary, Opcode::Integers},
      {"max", decodeBinary, Opcode::Integers},
      {"neg", decodeUnary, Opcode::Integers},
      {"abs", decodeUnary, Opcode::Integers},
      {"sad", decodeDistance},
      {"dp4a", decodeDotProduct},
      {"dp2a", decodeDotProduct},
  };
}

}  // namespace halfcore::sim
