// The calls by which nvcc's host code, or a program itself, hands over its device code.
#include "runtime/registry.h"

#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

struct FatbinWrapper {
  int magic;
  int version;
  const void* data;
};

struct HostVariable {
  Module* module;
  std::string name;
};

struct Registry {
  std::map<const void*, std::unique_ptr<Module>> modules;
  std::map<const void*, Kernel*> kernels;  // by host stub, and by their own address
  std::map<const void*, HostVariable> variables;
};

Registry& registry() {
  static Registry& all = *new Registry;
  return all;
}

Module* add(std::unique_ptr<Module> module) {
  const std::lock_guard lock(runtime().mutex);
  Module* handle = module.get();
  registry().modules[handle] = std::move(module);
  return handle;
}

void remove(const void* module) {
  finishQueuedWork();
  const std::lock_guard lock(runtime().mutex);
  std::erase_if(registry().kernels, [&](const auto& entry) { return entry.second->module == module; });
  std::erase_if(registry().variables, [&](const auto& entry) { return entry.second.module == module; });
  registry().modules.erase(module);
}

Kernel& kernelOf(const void* handle) {
  const auto found = registry().kernels.find(handle);
  if (found == registry().kernels.end()) reject(cudaErrorInvalidDeviceFunction, "this is not a registered kernel");
  return *found->second;
}

cudaKernel_t handleOf(Kernel& kernel) {
  registry().kernels[&kernel] = &kernel;
  return reinterpret_cast<cudaKernel_t>(&kernel);
}

}  // namespace

LoadedKernel& halfcore::sim::loadKernel(const void* handle) { return kernelOf(handle).load(currentDevice()); }

bool halfcore::sim::isRegistered(const void* handle) { return registry().kernels.contains(handle); }

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc chose these names
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(add(std::make_unique<Module>(static_cast<FatbinWrapper*>(wrapper)->data)));
}

void __cudaRegisterFatBinaryEnd(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaUnregisterFatBinary(void** module) { remove(static_cast<void*>(module)); }

void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  const std::lock_guard lock(runtime().mutex);
  registry().kernels[stub] = &reinterpret_cast<Module*>(module)->kernel(name);
}

void __cudaRegisterVar(void** module, char* hostVariable, char*, const char* name, int, size_t, int, int) {
  const std::lock_guard lock(runtime().mutex);
  registry().variables[hostVariable] = {reinterpret_cast<Module*>(module), name};
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) { return cudaGetKernel(kernel, stub); }
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return call([&](Runtime&) { *kernel = handleOf(kernelOf(stub)); });
}

// A fatbin is read in place, so it must outlive the library.
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  return call([&](Runtime& state) {
    state.captures.forbidUnsafeCall("cudaLibraryLoadData");
    if (!isFatbin(code)) state.log.library(static_cast<const char*>(code));
    auto module = isFatbin(code) ? std::make_unique<Module>(code)
                                 : std::make_unique<Module>(std::string(static_cast<const char*>(code)));
    module->isLibrary = true;
    *library = reinterpret_cast<cudaLibrary_t>(add(std::move(module)));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return call([&](Runtime&) { remove(library); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return call([&](Runtime&) {
    const auto found = registry().modules.find(library);
    if (found == registry().modules.end()) reject(cudaErrorInvalidResourceHandle, "this is not a loaded library");
    if (!found->second->syntax().findFunction(name)) reject(cudaErrorSymbolNotFound, name);
    *kernel = handleOf(found->second->kernel(name));
  });
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return call([&](Runtime&) {
    const auto found = registry().variables.find(symbol);
    if (found == registry().variables.end()) reject(cudaErrorInvalidSymbol, "this is not a registered variable");
    const HostVariable& variable = found->second;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *address = reinterpret_cast<void*>(variable.module->globals(currentDevice()).at(variable.name));
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  void* address = nullptr;
  if (const cudaError_t error = cudaGetSymbolAddress(&address, symbol)) return error;
  return cudaMemcpy(static_cast<char*>(address) + offset, source, bytes, kind);
}

cudaError_t cudaMemcpyFromSymbol(void* destination, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  void* address = nullptr;
  if (const cudaError_t error = cudaGetSymbolAddress(&address, symbol)) return error;
  return cudaMemcpy(destination, static_cast<char*>(address) + offset, bytes, kind);
}
