#include "core/user_kernel.h"

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "cuda/kernels/kernels.h"
#include "cuda/ptx_library.h"

namespace halfcore::cuda {
namespace {

// Libraries stay for the life of the process, so graphs may hold their kernels. Equal definitions share one.
cudaKernel_t load(CudaContext& context, const UserKernel& kernel) {
  struct Cache {
    std::mutex mutex;
    std::map<std::tuple<int, std::string, std::string>, std::unique_ptr<PtxLibrary>> libraries;
  };
  static Cache& cache = *new Cache;  // Every thread's backends share it, and may outlive static destructors.
  const std::lock_guard lock(cache.mutex);
  const std::tuple key(context.ordinal(), kernel.entry, kernel.ptx);
  if (const auto found = cache.libraries.find(key); found != cache.libraries.end()) return found->second->kernel();
  auto library = std::make_unique<PtxLibrary>(kernel.ptx);
  if (const cudaError_t status = library->load(context, kernel.entry.c_str()); status != cudaSuccess) {
    throw Error(Error::Code::Cuda, "the driver refused its PTX: " + describe(status) + "\n" + library->log());
  }
  return cache.libraries.emplace(key, std::move(library)).first->second->kernel();
}

// A pointer, an int or a float. Each starts at the union's first byte.
union Argument {
  void* pointer;
  int32_t integer;
  float real;
};

}  // namespace

void userKernel(CudaContext& context, const UserKernelParams& params) {
  UserKernel& kernel = context.host().userKernel(params.kernel);
  if (kernel.loaded == nullptr) kernel.loaded = load(context, kernel);

  std::vector<Argument> values;
  for (const auto& operand : std::span(params.operands, params.inputCount + params.outputCount)) {
    values.push_back({.pointer = operand.elements.data});
  }
  std::vector<size_t> sizes(values.size(), sizeof(void*));
  for (const auto& each : params.ints) values.push_back({.integer = static_cast<int32_t>(each.value)});
  for (const auto& each : params.floats) values.push_back({.real = each.value});
  sizes.resize(values.size(), sizeof(int32_t));
  std::vector<void*> arguments;
  arguments.reserve(values.size());
  for (Argument& value : values) arguments.push_back(&value);

  const LaunchShape shape{.blocks = params.grid.x,
                          .threads = params.block.x,
                          .sharedBytes = params.sharedBytes,
                          .blocksY = params.grid.y,
                          .blocksZ = params.grid.z,
                          .threadsY = params.block.y,
                          .threadsZ = params.block.z};
  context.host().noteKernel(kernel.name.c_str());
  context.launchUntyped(kernel.loaded, shape, arguments.data(), sizes, nullptr);
}

}  // namespace halfcore::cuda
