// Approximate instructions are off by up to the error that the PTX ISA allows them. The error depends on the operands
// alone, as on a card, and a result that the format holds exactly, such as 2^0, is left exact.
#include "executor/launch.h"
#include "instructions/float_formats.h"
#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

// In [-1, 1).
double noiseFor(double exact) { return static_cast<int64_t>(scramble(std::bit_cast<uint64_t>(exact))) * 0x1p-63; }

double singleUlp(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7ff0000000000000) * 0x1p-23;
}

// Half a unit of the allowance is kept for the rounding to float32 that follows.
double offBy(double exact, double allowance) {
  if (!std::isfinite(exact) || static_cast<float>(exact) == exact) return exact;
  return exact + noiseFor(exact) * std::fmax(allowance - singleUlp(exact) / 2, 0.0);
}

double offByUlps(double exact, double ulps) { return offBy(exact, ulps * singleUlp(exact)); }
double offByFraction(double exact, double fraction) { return offBy(exact, std::fabs(exact) * fraction); }
double withinUnit(double value) { return value > 1 ? 1 : value < -1 ? -1 : value; }

// The ISA gives 2^-20.5 within a turn of zero and 2^-14.7 within fifty. Beyond that it promises nothing.
double trigonometricAllowance(double angle) {
  const double turns = std::fabs(angle) / (2 * M_PI);
  return turns <= 1 ? 6.7e-7 : 3.7e-5 * std::fmax(turns / 50, 1.0);
}

double exp2Approximate(double a, double, double) { return offByUlps(std::exp2(a), 2); }
double reciprocal(double a, double, double) { return offByUlps(1 / a, 1); }
double squareRoot(double a, double, double) { return offByFraction(std::sqrt(a), 0x1p-23); }
double reciprocalRoot(double a, double, double) { return offByFraction(1 / std::sqrt(a), 1.27e-7); }
double tanhApproximate(double a, double, double) { return withinUnit(offByFraction(std::tanh(a), 0x1p-11)); }
double sine(double a, double, double) { return withinUnit(offBy(std::sin(a), trigonometricAllowance(a))); }
double cosine(double a, double, double) { return withinUnit(offBy(std::cos(a), trigonometricAllowance(a))); }
double divideFullRange(double a, double b, double) { return offByUlps(a / b, 2); }

double log2Approximate(double a, double, double) {
  const double exact = std::log2(a);
  return offBy(exact, 0x1p-22 * std::fmax(std::fabs(exact), 1.0));
}

// Computed as a * (1 / b), where the reciprocal of a huge divisor is flushed to zero.
double divideFast(double a, double b, double) { return std::fabs(b) > 0x1p126 ? a * (0 / b) : offByUlps(a / b, 2); }

// The float64 forms with .ftz read and write only the upper word.
template <double (*kFunction)(double, double, double)>
uint64_t onUpperWord(uint64_t bits) {
  constexpr uint64_t kUpper = 0xffffffff00000000;
  const double result = kFunction(decodeFloat(bits & kUpper, kF64, kFlushToZero), 0, 0);
  return std::isnan(result) ? 0x7fffffff00000000 : encodeFloat(result, kF64, kFlushToZero) & kUpper;
}

double exactReciprocalRoot(double a) { return 1 / std::sqrt(a); }

template <double (*kFunction)(double, double, double), int kSources = 1>
void decodeApproximate(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.take("approx");
  instruction.type = decoder.takeType();
  instruction.flags = decoder.take("ftz") ? kFlushToZero : 0;
  decoder.writeAndRead(kSources, instruction.type);
  if (instruction.type != kF64) {
    instruction.run = throughDouble<kFunction>;
  } else if constexpr (kFunction == reciprocal || kFunction == reciprocalRoot) {
    instruction.run = instruction.flags ? lanewise<onUpperWord<kFunction>> : lanewise<exactReciprocalRoot>;
  }
}

void decodeDivide(Decoder& decoder) {
  (decoder.take("full") ? decodeApproximate<divideFullRange, 2> : decodeApproximate<divideFast, 2>)(decoder);
}

}  // namespace

Opcodes approximateOpcodes() {
  return {
      {"ex2", decodeApproximate<exp2Approximate>, Opcode::Approximate},
      {"lg2", decodeApproximate<log2Approximate>, Opcode::Approximate},
      {"sin", decodeApproximate<sine>, Opcode::Approximate},
      {"cos", decodeApproximate<cosine>, Opcode::Approximate},
      {"tanh", decodeApproximate<tanhApproximate>, Opcode::Approximate},
      {"rcp", decodeApproximate<reciprocal>, Opcode::Approximate},
      {"sqrt", decodeApproximate<squareRoot>, Opcode::Approximate},
      {"rsqrt", decodeApproximate<reciprocalRoot>, Opcode::Approximate},
      {"div", decodeDivide, Opcode::Approximate},
  };
}

}  // namespace halfcore::sim
