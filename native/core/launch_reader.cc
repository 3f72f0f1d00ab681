#include "core/launch_reader.h"

#include <algorithm>
#include <string>

#include "core/dispatch.h"
#include "core/error.h"

namespace halfcore {
namespace {

// How the family's description says that an operand may come.
struct OperandForm {
  bool isWritten = false;
  bool isOptional = false;
  bool isStrided = false;
  bool orNumber = false;
};

class LaunchReader {
 public:
  LaunchReader(std::span<const double> numbers, OperandSource& source) : numbers_(numbers), source_(source) {}

  double doubleScalar() {
    require(!numbers_.empty(), "the launch has fewer numbers than its family reads");
    const double value = numbers_.front();
    numbers_ = numbers_.subspan(1);
    return value;
  }
  float floatScalar() { return static_cast<float>(doubleScalar()); }
  bool flagScalar() { return doubleScalar() != 0; }
  int64_t integerScalar() { return integer(-kLargestInteger, kLargestInteger); }
  int64_t sizeScalar() { return integer(1, kLargestInteger); }
  int64_t countScalar() { return integer(0, kLargestInteger); }
  int size32Scalar() { return static_cast<int>(integer(1, INT32_MAX)); }
  int count32Scalar() { return static_cast<int>(integer(0, INT32_MAX)); }
  int formulaScalar() { return count32Scalar(); }
  DType dtypeScalar() { return static_cast<DType>(integer(0, kDTypeCount - 1)); }
  // Each entry of a list takes at least one number.
  int lengthScalar(int most) { return static_cast<int>(integer(0, std::min<int64_t>(most, std::ssize(numbers_)))); }

  uint64_t bits64Scalar() {
    const auto high = static_cast<uint64_t>(integer(0, UINT32_MAX));
    return high << 32 | static_cast<uint64_t>(integer(0, UINT32_MAX));
  }

  Extents extentsScalar() {
    Extents extents;
    extents.rank = static_cast<int>(integer(0, kMaxRank));
    for (int dim = 0; dim < extents.rank; ++dim) extents.sizes[dim] = sizeScalar();
    return extents;
  }

  template <class Enum>
  Enum choice(std::initializer_list<Enum> members) {
    return members.begin()[integer(0, std::ssize(members) - 1)];
  }

  void operand(LaunchOperand& operand, OperandForm form) {
    using Kind = LaunchOperand::Kind;
    constexpr Kind kKinds[] = {Kind::Absent, Kind::Number, Kind::Elements, Kind::Elements};
    const int64_t code = integer(0, std::ssize(kKinds) - 1);
    const bool keepsCopies = code == std::ssize(kKinds) - 1;
    operand.kind = kKinds[code];
    if (operand.kind == Kind::Absent) return require(form.isOptional, "an operand is missing");
    if (operand.kind == Kind::Number) {
      operand.number = doubleScalar();
      return require(form.orNumber, "an operand is a number");
    }
    const OperandSource::Memory memory = source_.next(form.isWritten, keepsCopies);
    operand.buffer = memory.data;
    operand.bufferBytes = memory.bytes;
    operand.copies = memory.copies;
    operand.dtype = dtypeScalar();
    operand.offset = countScalar();
    operand.count = countScalar();
    operand.rank = form.isStrided ? static_cast<int>(integer(0, kMaxRank)) : 0;
    for (int dim = 0; dim < operand.rank; ++dim) operand.strides[dim] = integerScalar();
  }

  template <class Params, class Operands>
  void run() {
    Params params{};
    Operands operands;
    decode(*this, params, operands);
    require(numbers_.empty() && source_.isExhausted(), "the launch has more numbers or handles than its family reads");
    dispatch(source_.backend(), params, operands);
  }

 private:
  int64_t integer(int64_t low, int64_t high) { return checkInteger(doubleScalar(), low, high); }

  std::span<const double> numbers_;
  OperandSource& source_;
};

}  // namespace

void refuseInteger(double value, int64_t low, int64_t high) {
  throw Error(Error::Code::Argument, "expected a whole number from " + std::to_string(low) + " to " +
                                         std::to_string(high) + ", got " + std::to_string(value));
}

void runLaunch(std::span<const double> numbers, OperandSource& source) {
#define HC_RUN(name, Name) &LaunchReader::run<Name##Params, Name##Operands>,
  static constexpr void (LaunchReader::* kRuns[])() = {HC_FAMILIES(HC_RUN)};
#undef HC_RUN
  LaunchReader reader(numbers, source);
  const int family = reader.count32Scalar();
  require(family < std::ssize(kRuns), "there is no such kernel family");
  (reader.*kRuns[family])();
}

}  // namespace halfcore
