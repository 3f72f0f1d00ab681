// Launches, and the limits that a card puts on them.
#include <algorithm>
#include <cstring>

#include "runtime/registry.h"
#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

constexpr uint64_t kPortableClusterBlocks = 8;
constexpr uint32_t kMaxParameterBytes = 32764;
constexpr Extent kNoCluster{1, 1, 1};

// Between <<< >>> and the stub that it calls. It is a stack because a launch's arguments may launch.
constexpr int kMaxNestedLaunches = 16;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): dim3's constructor only lacks a noexcept
thread_local cudaLaunchConfig_t configurations[kMaxNestedLaunches];
thread_local int configurationCount = 0;

Extent extentOf(dim3 sides) { return {sides.x, sides.y, sides.z}; }
std::string show(const Extent& sides) { return format("(%u,%u,%u)", sides[0], sides[1], sides[2]); }

int residentBlocks(const Profile& profile, const LoadedKernel& kernel, uint64_t threads, size_t dynamicSharedBytes) {
  if (dynamicSharedBytes > static_cast<size_t>(kernel.dynamicSharedLimit)) return 0;
  return profile.residentBlocks(static_cast<int>(threads), kernel.resources.registers,
                                static_cast<int>(kernel.program.staticSharedBytes + dynamicSharedBytes));
}

int maxThreadsOf(const Profile& profile, const LoadedKernel& kernel) {
  int threads = kMaxThreadsPerBlock;
  while (threads > kLanes && residentBlocks(profile, kernel, threads, 0) == 0) threads -= kLanes;
  const std::optional<Extent>& bound = kernel.function->maxThreads;
  return bound ? std::min(threads, static_cast<int>(volume(*bound))) : threads;
}

Extent clusterOf(const Profile& profile, const LoadedKernel& kernel, const cudaLaunchConfig_t& config) {
  const std::optional<Extent>& required = kernel.function->requiredCluster;
  Extent cluster = required.value_or(kNoCluster);
  for (const cudaLaunchAttribute* attribute = config.attrs; attribute != config.attrs + config.numAttrs; ++attribute) {
    if (attribute->id == cudaLaunchAttributeClusterDimension) {
      cluster = {attribute->val.clusterDim.x, attribute->val.clusterDim.y, attribute->val.clusterDim.z};
    } else if (attribute->id != cudaLaunchAttributeProgrammaticStreamSerialization &&
               attribute->id != cudaLaunchAttributePriority && attribute->id != cudaLaunchAttributeIgnore) {
      reject(cudaErrorNotSupported, format("launch attribute %d", attribute->id));
    }
  }
  const uint64_t limit = !profile.hasClusters() ? 1 : kPortableClusterBlocks * (kernel.allowsLargeClusters ? 2 : 1);
  if (volume(cluster) == 0 || volume(cluster) > limit || (required && cluster != *required)) {
    reject(cudaErrorInvalidClusterSize, show(cluster) + " on " + profile.name + " for " + kernel.program.name);
  }
  return cluster;
}

void checkLimits(const Profile& profile, const LoadedKernel& kernel, const Launch& launch, size_t dynamicSharedBytes) {
  const auto refuse = [&](cudaError_t error, const std::string& reason) {
    reject(error, reason + ", in a launch of " + kernel.program.name + " with grid " + show(launch.grid) +
                      " and block " + show(launch.block));
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] - 1 >= kMaxGridExtent[axis] || launch.block[axis] - 1 >= kMaxBlockExtent[axis]) {
      refuse(cudaErrorInvalidConfiguration, "a side is zero or too long");
    }
    if (launch.grid[axis] % launch.cluster[axis] != 0) {
      refuse(cudaErrorInvalidClusterSize, "the cluster " + show(launch.cluster) + " does not divide the grid");
    }
  }
  const uint64_t threads = volume(launch.block);
  const Function& function = *kernel.function;
  if (threads > kMaxThreadsPerBlock) refuse(cudaErrorInvalidConfiguration, "a block has more than 1024 threads");
  if ((function.maxThreads && threads > volume(*function.maxThreads)) ||
      (function.requiredThreads && launch.block != *function.requiredThreads)) {
    refuse(cudaErrorInvalidValue, "the block breaks the kernel's launch bounds");
  }
  if (dynamicSharedBytes > static_cast<size_t>(kernel.dynamicSharedLimit)) {
    refuse(cudaErrorInvalidValue, format("%zu bytes of dynamic shared memory, where the kernel's limit is %d",
                                         dynamicSharedBytes, kernel.dynamicSharedLimit));
  }
  if (kernel.program.parameterBytes > kMaxParameterBytes)
    refuse(cudaErrorInvalidValue, format("%u bytes of parameters", kernel.program.parameterBytes));
  if (residentBlocks(profile, kernel, threads, dynamicSharedBytes) == 0) {
    refuse(cudaErrorLaunchOutOfResources, format("each thread needs %d registers", kernel.resources.registers));
  }
}

KernelFacts factsOf(const Profile& profile, const LoadedKernel& kernel, const Launch& launch) {
  const int blocks = residentBlocks(profile, kernel, volume(launch.block), launch.dynamicSharedBytes);
  const auto threads = static_cast<double>(blocks * roundUp(volume(launch.block), kLanes));
  return {std::string(kernel.function->name), kernel.architecture, kernel.resources.stackBytes, blocks,
          threads / profile.threadsPerMultiprocessor};
}

Operation prepareLaunch(Runtime& state, const Stream& stream, const cudaLaunchConfig_t& config, const void* handle,
                        void** arguments) {
  const LoadedKernel& kernel = loadKernel(handle);
  if (stream.device != currentDevice()) reject(cudaErrorInvalidResourceHandle, "the stream is another device's");
  Launch launch;
  launch.program = &kernel.program;
  launch.grid = extentOf(config.gridDim);
  launch.block = extentOf(config.blockDim);
  launch.cluster = clusterOf(state.profile(), kernel, config);
  checkLimits(state.profile(), kernel, launch, config.dynamicSmemBytes);
  launch.dynamicSharedBytes = config.dynamicSmemBytes;
  launch.registersPerThread = kernel.resources.registers;
  launch.parameters.resize(kernel.program.parameterBytes);
  for (const ParameterSlot& slot : kernel.program.parameters)
    std::memcpy(&launch.parameters[slot.offset], *arguments++, slot.bytes);
  launch.memory = &state.memory;
  launch.device = stream.device;
  launch.reachableDevices = state.devices[launch.device].peers | 1U << launch.device;
  launch.residentBlocks = state.settings.multiprocessors;
  launch.checksAllRaces = state.settings.checksAllRaces;
  if (state.settings.truncates) launch.truncatesAs = state.profile().capability;
  launch.countsMemory = state.log.isOpen();

  if (state.settings.launchOnly && !state.log.isOpen()) return {};
  KernelFacts facts = factsOf(state.profile(), kernel, launch);
  auto run = [&state, handle, launch = std::move(launch), facts = std::move(facts)]() mutable {
    if (!isRegistered(handle)) fail(FaultKind::IllegalInstruction, "a graph's kernel has been unloaded");
    if (state.settings.launchOnly) return state.log.launch(launch, facts, false);
    launch.seed = scramble(scramble(state.settings.seed) + ++state.launches);
    runLaunch(launch);
    state.log.launch(launch, facts, true);
    if (state.settings.logsInstructions) state.log.newlyRunInstructions(*launch.program);
  };
  return state.settings.launchOnly ? Operation{.whenQueued = std::move(run)} : Operation{.whenReached = std::move(run)};
}

void submitLaunch(Runtime& state, const cudaLaunchConfig_t& config, const void* handle, void** arguments) {
  const std::shared_ptr<Stream> stream = state.stream(config.stream);
  const std::shared_ptr<Capture> capture = stream->captured.capture;
  try {
    state.submit(stream, prepareLaunch(state, *stream, config, handle, arguments));
  } catch (...) {
    if (capture) capture->isInvalidated = true;
    throw;
  }
  if (state.settings.blockingLaunches && !capture) endOf(stream).reach();
}

}  // namespace

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return call([&](Runtime& state) { submitLaunch(state, *config, kernel, arguments); });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                             cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, sharedBytes, stream, nullptr, 0};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc chose these names
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  if (configurationCount == kMaxNestedLaunches) {
    return call([](Runtime&) { reject(cudaErrorNotSupported, "launches nested this deeply"); });
  }
  configurations[configurationCount++] = {grid, block, sharedBytes, stream, nullptr, 0};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes, void* stream) {
  if (configurationCount == 0) return cudaErrorInvalidConfiguration;
  const cudaLaunchConfig_t& config = configurations[--configurationCount];
  *grid = config.gridDim;
  *block = config.blockDim;
  *sharedBytes = config.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = config.stream;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t sharedBytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, sharedBytes, stream);
}
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaFuncSetAttribute(const void* handle, cudaFuncAttribute attribute, int value) {
  return call([&](Runtime& state) {
    LoadedKernel& kernel = loadKernel(handle);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      const int limit = state.profile().sharedPerBlock - static_cast<int>(kernel.program.staticSharedBytes);
      if (value < 0 || value > limit) {
        reject(cudaErrorInvalidValue, format("%d bytes of dynamic shared memory, where %s allows %s %d", value,
                                             state.profile().name, kernel.program.name.c_str(), limit));
      }
      kernel.dynamicSharedLimit = value;
    } else if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
      kernel.allowsLargeClusters = value != 0;
    } else if (attribute != cudaFuncAttributePreferredSharedMemoryCarveout) {  // a hint
      reject(cudaErrorNotSupported, format("function attribute %d", attribute));
    }
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  return call([&](Runtime& state) {
    const LoadedKernel& kernel = loadKernel(handle);
    *attributes = {};
    attributes->sharedSizeBytes = kernel.program.staticSharedBytes;
    attributes->localSizeBytes = kernel.resources.stackBytes;
    attributes->numRegs = kernel.resources.registers;
    attributes->maxThreadsPerBlock = maxThreadsOf(state.profile(), kernel);
    attributes->maxDynamicSharedSizeBytes = kernel.dynamicSharedLimit;
    attributes->ptxVersion = attributes->binaryVersion = kernel.architecture;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* handle, int threads,
                                                                   size_t sharedBytes, unsigned) {
  return call(
      [&](Runtime& state) { *blocks = residentBlocks(state.profile(), loadKernel(handle), threads, sharedBytes); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* handle, int threads,
                                                          size_t sharedBytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, handle, threads, sharedBytes,
                                                                cudaOccupancyDefault);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* handle, const cudaLaunchConfig_t* config) {
  return call([&](Runtime& state) {
    const LoadedKernel& kernel = loadKernel(handle);
    const int blocks =
        residentBlocks(state.profile(), kernel, volume(extentOf(config->blockDim)), config->dynamicSmemBytes);
    *clusters =
        blocks * state.settings.multiprocessors / static_cast<int>(volume(clusterOf(state.profile(), kernel, *config)));
  });
}
