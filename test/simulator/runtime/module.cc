#include "runtime/module.h"

#include <cstring>

#include "runtime/runtime.h"

namespace halfcore::sim {
namespace {

// A driver refuses text that it cannot compile, and the device stays usable.
template <class Compile>
auto compiling(const Module& module, Compile compile) {
  try {
    return compile();
  } catch (const Fault& fault) {
    if (module.isText()) reject(cudaErrorInvalidPtx, fault.message);
    throw;
  }
}

void initialise(const Variable& variable, const GlobalAddresses& addresses, std::byte* storage) {
  std::memset(storage, 0, variable.bytes());
  for (const Term& term : variable.initialValues) {
    const auto pointee = addresses.find(term.name);
    if (term.kind == Term::List || (term.kind == Term::Name && pointee == addresses.end())) {
      unsupported("initial value of", variable.name);
    }
    const uint64_t bits = term.kind == Term::Name ? pointee->second + term.value : literalBits(term, variable.type);
    std::memcpy(storage, &bits, variable.type.bytes);
    storage += variable.type.bytes;
  }
}

}  // namespace

LoadedKernel& Kernel::load(int device) {
  if (const auto found = onDevice.find(device); found != onDevice.end()) return found->second;
  if (module->isText() && runtime().settings.refusesPtxText) {
    reject(cudaErrorJitCompilationDisabled, "CUDA_DISABLE_PTX_JIT is set");
  }
  const Function* function = module->syntax().findFunction(symbol);
  if (!function) reject(cudaErrorInvalidDeviceFunction, "the PTX has no kernel " + symbol);
  Program program =
      compiling(*module, [&] { return Builder(module->syntax(), module->globals(device)).build(*function); });
  // The PTX ISA asks for this fence, but Triton leaves it out and is right on today's cards. Its kernels arrive as
  // libraries.
  program.asyncCopiesNeedFence = !module->isLibrary;
  // As on a card, a kernel's code takes device memory when it is first used.
  constexpr uint64_t kInstructionBytes = 16;
  const uint64_t codeBytes = kInstructionBytes * program.code.size();
  uint64_t& allocated = runtime().devices[device].allocatedBytes;
  if (codeBytes > runtime().settings.memoryBytes - allocated)
    reject(cudaErrorMemoryAllocation, "no room for " + program.name);
  allocated += codeBytes;
  const int dynamicSharedLimit = kDefaultSharedLimit - static_cast<int>(program.staticSharedBytes);
  const Image& image = module->image();
  return onDevice[device] = {function, std::move(program), readResources(image.cubin, symbol), image.architecture,
                             dynamicSharedLimit};
}

Kernel& Module::kernel(const std::string& symbol) {
  return kernels_.try_emplace(symbol, Kernel{this, symbol, {}}).first->second;
}

const Image& Module::image() {
  const Profile& profile = *runtime().settings.profile;
  if (!image_) image_ = fatbin_ ? selectImage(fatbin_, profile.capability) : selectText(ownedText_, profile.capability);
  if (!image_) reject(cudaErrorNoKernelImageForDevice, format("the module has no PTX that %s can run", profile.name));
  return *image_;
}

const ModuleSyntax& Module::syntax() {
  if (!syntax_) syntax_ = compiling(*this, [&] { return parseModule(image().ptx); });
  return *syntax_;
}

const GlobalAddresses& Module::globals(int device) {
  if (const auto found = globals_.find(device); found != globals_.end()) return found->second;
  DeviceMemory& memory = runtime().memory;
  GlobalAddresses addresses;
  for (const Variable& variable : syntax().variables) {
    if (variable.space != Space::Shared) addresses[variable.name] = memory.allocate(variable.bytes(), device)->address;
  }
  for (const auto& [name, address] : addresses) {
    initialise(*syntax().findVariable(name), addresses, memory.near(address)->host(address));
  }
  return globals_[device] = std::move(addresses);
}

}  // namespace halfcore::sim
