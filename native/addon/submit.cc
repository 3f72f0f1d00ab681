// The one way from JavaScript to a kernel. src/launch/encode.ts writes what this reads.

#include "addon/exports.h"
#include "core/dispatch.h"
#include "math/elementwise.h"

namespace halfcore {
namespace {

// How the family's description says that an operand may come.
struct OperandForm {
  bool isWritten = false;
  bool isOptional = false;
  bool isStrided = false;
  bool orNumber = false;
};

// A launch is two queues: numbers in the shared array, and handles among the arguments. The array starts with
// the count of each.
class LaunchReader {
 public:
  explicit LaunchReader(Call& call) : call_(call), numbers_(call.instance().numbers()) {
    const int64_t count = integer(0, std::ssize(numbers_) - 1);
    numbers_ = numbers_.first(count);
    handlesLeft_ = countScalar();
    if (handlesLeft_ > static_cast<int64_t>(Call::kMostArguments)) call_.spreadArgument();
  }

  double doubleScalar() {
    require(!numbers_.empty(), "the launch has fewer numbers than its family reads");
    const double value = numbers_.front();
    numbers_ = numbers_.subspan(1);
    return value;
  }
  float floatScalar() { return static_cast<float>(doubleScalar()); }
  bool flagScalar() { return doubleScalar() != 0; }
  int64_t integerScalar() { return integer(-Call::kLargestInteger, Call::kLargestInteger); }
  int64_t sizeScalar() { return integer(1, Call::kLargestInteger); }
  int64_t countScalar() { return integer(0, Call::kLargestInteger); }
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
    require(handlesLeft_-- > 0, "the launch has fewer handles than its family reads");
    Buffer& buffer = form.isWritten ? call_.writtenBuffer() : call_.buffer();
    if (device_ != nullptr && device_ != &buffer.device()) {
      throw Error(Error::Code::Device, "the operands are on different devices");
    }
    device_ = &buffer.device();
    operand.buffer = buffer.data();
    operand.bufferBytes = buffer.bytes();
    operand.dtype = dtypeScalar();
    operand.offset = countScalar();
    operand.count = countScalar();
    if (keepsCopies) {
      buffer.boundCopies();
      operand.copies = withCopies_.emplace_back(&buffer);
    }
    operand.rank = form.isStrided ? static_cast<int>(integer(0, kMaxRank)) : 0;
    for (int dim = 0; dim < operand.rank; ++dim) operand.strides[dim] = integerScalar();
  }

  template <class Params, class Operands>
  void run() {
    Params params{};
    Operands operands;
    decode(*this, params, operands);
    require(numbers_.empty() && handlesLeft_ == 0, "the launch has more numbers or handles than its family reads");
    require(device_ != nullptr, "a kernel needs an operand");
    try {
      dispatch(device_->backend(), params, operands);
    } catch (...) {
      // One may have been made and not filled.
      for (Buffer* buffer : withCopies_) buffer->dropCopies();
      throw;
    }
  }

 private:
  int64_t integer(int64_t low, int64_t high) { return Call::checkInteger(doubleScalar(), low, high); }

  Call& call_;
  std::span<const double> numbers_;
  int64_t handlesLeft_ = 0;
  Device* device_ = nullptr;
  std::vector<Buffer*> withCopies_;
};

void submit(Call& call) {
#define HC_RUN(name, Name) &LaunchReader::run<Name##Params, Name##Operands>,
  static constexpr void (LaunchReader::* kRuns[])() = {HC_FAMILIES(HC_RUN)};
#undef HC_RUN
  LaunchReader reader(call);
  const int family = reader.count32Scalar();
  require(family < std::ssize(kRuns), "there is no such kernel family");
  (reader.*kRuns[family])();
}

void useNumbers(Call& call) {
  const Napi::Value array = call.argument();
  require(array.IsTypedArray() && array.As<Napi::TypedArray>().TypedArrayType() == napi_float64_array,
          "expected a Float64Array");
  call.instance().useNumbers(array.As<Napi::Float64Array>());
}

}  // namespace

void exportLaunches(Napi::Object& exports, Instance& instance) {
  auto formulas = Napi::Array::New(exports.Env());
#define HC_NAME(name, inputs, expression) #name,
  for (const char* name : {HC_FORMULAS(HC_NAME)}) formulas.Set(formulas.Length(), name);
#undef HC_NAME
  exports.Set("formulas", formulas);
  exportFunction<useNumbers>(exports, instance, "useNumbers");
  exportFunction<submit>(exports, instance, "submit");
}

}  // namespace halfcore
