// Floating-point arithmetic that is exactly specified.
#include <cfloat>
#include <limits>

#include "instructions/float_formats.h"
#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
constexpr auto kDivide = [](auto a, auto b) { return a / b; };
constexpr auto kFma = [](auto a, auto b, auto c) { return std::fma(a, b, c); };
constexpr auto kReciprocal = [](auto a) { return 1 / a; };
constexpr auto kSquareRoot = [](auto a) { return std::sqrt(a); };
constexpr auto kNegate = [](auto a) { return -a; };
constexpr auto kAbsolute = [](auto a) { return std::fabs(a); };

// A NaN loses to a number, and -0 is less than +0: of equal values, the bits are merged.
constexpr auto kMin = []<class T>(T a, T b) {
  return a == b                    ? std::bit_cast<T>(std::bit_cast<Slot<T>>(a) | std::bit_cast<Slot<T>>(b))
         : (a < b) | std::isnan(b) ? a
                                   : b;
};
constexpr auto kMax = [](auto a, auto b) { return -kMin(-a, -b); };
constexpr auto kMinOrNan = [](auto a, auto b) { return std::isunordered(a, b) ? a + b : kMin(a, b); };
constexpr auto kMaxOrNan = [](auto a, auto b) { return std::isunordered(a, b) ? a + b : kMax(a, b); };

template <class T, size_t>
using Repeat = T;

template <const auto& kOperation, size_t... Source>
struct Arithmetic {
  template <class T>
  static T plain(Repeat<T, Source>... sources) {
    return kOperation(sources...);
  }

  [[gnu::flatten]] static void withFlags(Warp& warp, const Instruction& instruction, Mask mask) {
    const float smallest = instruction.flags & kFlushToZero ? FLT_MIN : 0;
    const bool saturates = instruction.flags & kSaturate;
    const auto flush = [=](float value) { return std::fabs(value) < smallest ? std::copysign(0.0F, value) : value; };
    mapLanes<float, Repeat<float, Source>...>(warp, instruction, mask, [=](Repeat<float, Source>... sources) {
      const float result = flush(kOperation(flush(sources)...));
      return !saturates ? result : result > 1 ? 1 : result > 0 ? result : 0;
    });
  }

  static double widened(double a, double b, double c) {
    const double sources[] = {a, b, c};
    return kOperation(sources[Source]...);
  }

  static void decode(Decoder& decoder) {
    Instruction& instruction = decoder.instruction;
    instruction.type = decoder.takeType();
    takeFloatModifiers(decoder);
    decoder.writeAndRead(sizeof...(Source), instruction.type);
    if (instruction.type.isHalf()) {
      if (instruction.mode == kNearest) instruction.run = throughDouble<widened>;
    } else if (instruction.type == kF32) {
      instruction.run = instruction.flags ? withFlags : lanewise<plain<float>>;
    } else if (!instruction.flags) {
      instruction.run = lanewise<plain<double>>;
    }
    applyRounding(instruction);
  }
};

template <const auto& kOperation>
constexpr auto unary = Arithmetic<kOperation, 0>::decode;
template <const auto& kOperation>
constexpr auto binary = Arithmetic<kOperation, 0, 1>::decode;

template <class Word>
Word copySign(Word sign, Word magnitude) {
  constexpr Word kSign = Word{1} << (8 * sizeof(Word) - 1);
  return (sign & kSign) | (magnitude & ~kSign);
}

void decodeCopySign(Decoder& decoder) {
  const Type type = decoder.takeType();
  decoder.writeAndRead(2, type);
  decoder.instruction.run = byWidth(type, []<class T>(T) { return lanewise<copySign<T>>; });
}

void runTest(Warp& warp, const Instruction& instruction, Mask mask) {
  Mask result = 0;
  for (const int lane : Lanes(mask)) {
    const uint64_t bits = warp.scalar(instruction.operands[1], lane);
    const int kind = instruction.type == kF64 ? std::fpclassify(fromSlot<double>(bits))
                                              : std::fpclassify(fromSlot<float>(static_cast<uint32_t>(bits)));
    const bool answers[] = {kind != FP_NAN && kind != FP_INFINITE, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
                            kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
    result |= Mask{answers[instruction.mode]} << lane;
  }
  warp.setPredicate(instruction.operands[0], result, mask);
}

void decodeTest(Decoder& decoder) {
  decoder.instruction.mode =
      decoder.requireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  decoder.instruction.type = decoder.takeType();
  decoder.writeAndRead(1, decoder.instruction.type);
  decoder.instruction.run = runTest;
}

template <const auto& kPlain, const auto& kKeepingNan>
void decodeExtremum(Decoder& decoder) {
  (decoder.take("NaN") ? binary<kKeepingNan> : binary<kPlain>)(decoder);
}

}  // namespace

Opcodes floatOpcodes() {
  return {
      {"add", binary<kAdd>, Opcode::Floats},
      {"sub", binary<kSubtract>, Opcode::Floats},
      {"mul", binary<kMultiply>, Opcode::Floats},
      {"div", binary<kDivide>, Opcode::Floats},
      {"fma", Arithmetic<kFma, 0, 1, 2>::decode, Opcode::Floats},
      {"mad", Arithmetic<kFma, 0, 1, 2>::decode, Opcode::Floats},
      {"rcp", unary<kReciprocal>, Opcode::Floats},
      {"sqrt", unary<kSquareRoot>, Opcode::Floats},
      {"neg", unary<kNegate>, Opcode::Floats},
      {"abs", unary<kAbsolute>, Opcode::Floats},
      {"min", decodeExtremum<kMin, kMinOrNan>, Opcode::Floats},
      {"max", decodeExtremum<kMax, kMaxOrNan>, Opcode::Floats},
      {"copysign", decodeCopySign},
      {"testp", decodeTest},
  };
}

}  // namespace halfcore::sim
