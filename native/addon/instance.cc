#include "addon/instance.h"

#include <dlfcn.h>

#include "core/error.h"
#include "cpu/cpu_backend.h"

namespace halfcore {
namespace {

// Never closed: a module has exit handlers.
template <class Entry>
auto* loadModule(const std::string& path, const char* entryName, const std::string& name, Error::Code code) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(code, "the " + name + " module did not load: " + dlerror());
  const auto entry = reinterpret_cast<Entry>(dlsym(library, entryName));
  auto* module = entry == nullptr ? nullptr : entry(HALFCORE_BUILD_ID);
  if (module == nullptr) throw Error(code, path + " is from another build of halfcore; run `npm run build`");
  return module;
}

}  // namespace

Instance::Instance(Napi::Env env) : buffers(env, [this] { releaseArenas(); }), env_(env), devices_(1) {}

Instance::~Instance() {
  background.stop();
  buffers.clear();
  for (const auto& [number, list] : weakLists) {
    for (const napi_ref reference : list) napi_delete_reference(env_, reference);
  }
}

void Instance::useNumbers(const Napi::Float64Array& array) {
  numberArray_ = Napi::Persistent(array);
  numbers_ = {array.Data(), array.ElementLength()};
}

Device& Instance::device(int64_t index) {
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

Replayer& Instance::replayer(int64_t index) { return replayers_.try_emplace(index, device(index)).first->second; }

void Instance::releaseArenas() {
  for (auto& [index, replayer] : replayers_) replayer.releaseMemory();
}

int Instance::loadCuda(const std::string& path) {
  if (cuda_ == nullptr) {
    const auto* module = loadModule<CudaModuleEntry>(path, kCudaModuleEntry, "CUDA", Error::Code::Device);
    devices_.resize(1 + module->deviceCount());
    cuda_ = module;
  }
  return static_cast<int>(devices_.size()) - 1;
}

std::unique_ptr<SideStream> Instance::createSideStream(int64_t index) {
  if (index == 0) throw Error(Error::Code::Device, "the CPU has no streams");
  Backend& backend = device(index).backend();
  return cuda_->createSideStream(backend);
}

void Instance::joinJob(const std::string& path) {
  communicator_ = &loadModule<CommModuleEntry>(path, kCommModuleEntry, "comm", Error::Code::Comm)->join();
}

Communicator& Instance::communicator() const {
  if (communicator_ == nullptr) throw Error(Error::Code::Comm, "this thread has not joined a job");
  return *communicator_;
}

}  // namespace halfcore
