// Kernels that users write: their definitions, and the calls of their JavaScript functions.

#include "addon/exports.h"
#include "addon/nvrtc.h"

namespace halfcore {
namespace {

// Indexed by DType.
constexpr napi_typedarray_type kArrayTypes[] = {napi_uint16_array, napi_uint16_array,   napi_float32_array,
                                                napi_int32_array,  napi_bigint64_array, napi_uint8_array,
                                                napi_uint8_array};

// Typed arrays over operands' memory. They are detached when this ends, so one that the user keeps is empty.
class LentArrays {
 public:
  explicit LentArrays(Napi::Env env) : env_(env) {}
  ~LentArrays() {
    for (const napi_value buffer : buffers_) napi_detach_arraybuffer(env_, buffer);
  }
  LentArrays(const LentArrays&) = delete;
  LentArrays& operator=(const LentArrays&) = delete;

  Napi::Array over(std::span<const UserKernelParams::Operand> operands) {
    auto arrays = Napi::Array::New(env_);
    for (const auto& [elements, count] : operands) {
      napi_value buffer = nullptr;
      napi_value array = nullptr;
      const napi_status status =
          count == 0 ? napi_create_arraybuffer(env_, 0, nullptr, &buffer)
                     : napi_create_external_arraybuffer(env_, elements.data, count * sizeOf(elements.dtype), nullptr,
                                                        nullptr, &buffer);
      if (status != napi_ok) throwPendingException(env_);
      buffers_.push_back(buffer);
      const napi_typedarray_type type = kArrayTypes[static_cast<int>(elements.dtype)];
      if (napi_create_typedarray(env_, type, count, buffer, 0, &array) != napi_ok) throwPendingException(env_);
      arrays.Set(arrays.Length(), array);
    }
    return arrays;
  }

 private:
  Napi::Env env_;
  std::vector<napi_value> buffers_;
};

template <class List>
Napi::Array numbersOf(Napi::Env env, const List& list) {
  auto numbers = Napi::Array::New(env);
  for (const auto& each : list) numbers.Set(numbers.Length(), static_cast<double>(each.value));
  return numbers;
}

void callFunction(Instance& instance, const Napi::FunctionReference& function, const UserKernelParams& params) {
  const Napi::Env env = function.Env();
  const std::span operands(params.operands, params.inputCount + params.outputCount);
  LentArrays arrays(env);
  const napi_value arguments[] = {arrays.over(operands.first(params.inputCount)),
                                  arrays.over(operands.last(params.outputCount)), numbersOf(env, params.ints),
                                  numbersOf(env, params.floats)};
  instance.isInUserKernel = true;
  const napi_status status =
      napi_call_function(env, env.Undefined(), function.Value(), std::size(arguments), arguments, nullptr);
  instance.isInUserKernel = false;
  if (status != napi_ok) throwPendingException(env);
}

napi_value addCpuKernel(Call& call) {
  UserKernel kernel;
  kernel.name = call.text();
  auto function = std::make_shared<Napi::FunctionReference>(Napi::Persistent(call.argument().As<Napi::Function>()));
  kernel.function = [&instance = call.instance(), function](const UserKernelParams& params) {
    callFunction(instance, *function, params);
  };
  return Napi::Number::New(call.env(), call.instance().device(0).addUserKernel(std::move(kernel)));
}

napi_value addGpuKernel(Call& call) {
  Device& device = call.device();
  require(&device != &call.instance().device(0), "the CPU runs no PTX");
  UserKernel kernel;
  kernel.name = call.text();
  kernel.entry = call.text();
  kernel.ptx = call.text();
  return Napi::Number::New(call.env(), device.addUserKernel(std::move(kernel)));
}

napi_value compileCuda(Call& call) {
  const std::string library = call.text();
  const std::string fileName = call.text();
  const std::string source = call.text();
  const int64_t capability = call.integer(1, INT16_MAX);
  return Napi::String::New(call.env(), compileToPtx(library, fileName, source, static_cast<int>(capability)));
}

}  // namespace

void exportUserKernels(Napi::Object& exports, Instance& instance) {
  exportFunction<addCpuKernel>(exports, instance, "addCpuKernel");
  exportFunction<addGpuKernel>(exports, instance, "addGpuKernel");
  exportFunction<compileCuda>(exports, instance, "compileCuda");
}

}  // namespace halfcore
