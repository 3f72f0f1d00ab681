// The way from JavaScript to a single kernel.

#include "addon/exports.h"
#include "math/elementwise.h"

namespace halfcore {
namespace {

// Handles among a call's arguments.
class HandleOperands final : public OperandSource {
 public:
  HandleOperands(Call& call, int64_t count) : call_(call), handlesLeft_(count) {
    if (count > static_cast<int64_t>(Call::kMostArguments)) call_.spreadArgument();
  }

  Memory next(bool isWritten, bool keepsCopies) override {
    require(handlesLeft_-- > 0, "the launch has fewer handles than its family reads");
    Buffer& buffer = isWritten ? call_.writtenBuffer() : call_.buffer();
    if (device_ != nullptr && device_ != &buffer.device()) {
      throw Error(Error::Code::Device, "the operands are on different devices");
    }
    device_ = &buffer.device();
    return {buffer.data(), buffer.bytes(), keepsCopies ? &copies_.of(buffer) : nullptr};
  }

  bool isExhausted() const override { return handlesLeft_ == 0; }

  Backend& backend() override {
    require(device_ != nullptr, "a kernel needs an operand");
    return device_->backend();
  }

 private:
  Call& call_;
  int64_t handlesLeft_;
  Device* device_ = nullptr;
  LaunchCopies copies_;
};

// A launch is two queues: numbers in the shared array, and handles among the arguments. The array starts with
// the count of each.
void submit(Call& call) {
  const std::span<const double> numbers = call.instance().numbers();
  require(numbers.size() > 1, "the launch has fewer numbers than its family reads");
  const int64_t count = checkInteger(numbers[0], 1, std::ssize(numbers) - 1);
  HandleOperands operands(call, checkInteger(numbers[1], 0, kLargestInteger));
  runLaunch(numbers.subspan(2, count - 1), operands);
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
