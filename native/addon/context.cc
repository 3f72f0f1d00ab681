#include "addon/context.h"

#include <dlfcn.h>

#include "core/error.h"
#include "cpu/cpu_backend.h"

namespace halfcore {

Context::Context(Napi::Env env) : buffers(env), devices_(1) {
  auto array = Napi::Float64Array::New(env, kNumberCount);
  numberArray_ = Napi::Persistent(array);
  numbers_ = {array.Data(), kNumberCount};
}

Device& Context::device(int64_t index) {
  if (index < 0 || index >= static_cast<int64_t>(devices_.size())) {
    throw Error(Error::Code::Device, "there is no device number " + std::to_string(index));
  }
  if (!devices_[index]) {
    const auto createBackend = [&](Host& host) -> std::unique_ptr<Backend> {
      if (index == 0) return createCpuBackend(host);
      return cuda_->createBackend(static_cast<int>(index - 1), host);
    };
    devices_[index] = std::make_unique<Device>(createBackend, buffers, diagnostics);
  }
  return *devices_[index];
}

int Context::loadCuda(const std::string& path) {
  if (cuda_ == nullptr) {
    // Never closed: the CUDA runtime's exit handlers live in it.
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error(Error::Code::Device, std::string("the CUDA module did not load: ") + dlerror());
    const auto entry = reinterpret_cast<CudaModuleEntry>(dlsym(library, kCudaModuleEntry));
    const CudaModule* module = entry == nullptr ? nullptr : entry(HALFCORE_BUILD_ID);
    if (module == nullptr) {
      throw Error(Error::Code::Device, path + " is from another build of halfcore; run `npm run build`");
    }
    devices_.resize(1 + module->deviceCount());
    cuda_ = module;
  }
  return static_cast<int>(devices_.size()) - 1;
}

}  // namespace halfcore
