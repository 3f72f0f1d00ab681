#include <cstdio>

#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

cudaDeviceProp propertiesOf(const Runtime& state, int device) {
  state.checkDevice(device);
  const Profile& profile = state.profile();
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof properties.name, "halfcore simulator (%s)", profile.name);
  properties.uuid.bytes[0] = static_cast<char>(device + 1);
  properties.pciBusID = device;
  properties.major = profile.capability / 10;
  properties.minor = profile.capability % 10;
  properties.multiProcessorCount = state.settings.multiprocessors;
  properties.warpSize = kLanes;
  properties.totalGlobalMem = state.settings.memoryBytes;
  properties.totalConstMem = 65536;
  properties.l2CacheSize = profile.cacheMiB << 20;
  properties.sharedMemPerBlock = kDefaultSharedLimit;
  properties.sharedMemPerBlockOptin = profile.sharedPerBlock;
  properties.sharedMemPerMultiprocessor = profile.sharedPerMultiprocessor;
  properties.reservedSharedMemPerBlock = profile.reservedSharedPerBlock();
  properties.regsPerBlock = properties.regsPerMultiprocessor = kRegistersPerMultiprocessor;
  properties.maxThreadsPerBlock = kMaxThreadsPerBlock;
  properties.maxThreadsPerMultiProcessor = profile.threadsPerMultiprocessor;
  properties.maxBlocksPerMultiProcessor = profile.blocksPerMultiprocessor;
  for (int axis = 0; axis < 3; ++axis) {
    properties.maxThreadsDim[axis] = static_cast<int>(kMaxBlockExtent[axis]);
    properties.maxGridSize[axis] = static_cast<int>(kMaxGridExtent[axis]);
  }
  properties.unifiedAddressing = properties.canMapHostMemory = properties.concurrentKernels = 1;
  properties.clusterLaunch = profile.hasClusters();
  return properties;
}

size_t attributeOf(const cudaDeviceProp& properties, cudaDeviceAttr attribute) {
  const std::pair<cudaDeviceAttr, size_t> answers[] = {
      {cudaDevAttrComputeCapabilityMajor, properties.major},
      {cudaDevAttrComputeCapabilityMinor, properties.minor},
      {cudaDevAttrMultiProcessorCount, properties.multiProcessorCount},
      {cudaDevAttrWarpSize, properties.warpSize},
      {cudaDevAttrL2CacheSize, properties.l2CacheSize},
      {cudaDevAttrTotalConstantMemory, properties.totalConstMem},
      {cudaDevAttrMaxSharedMemoryPerBlock, properties.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, properties.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, properties.sharedMemPerMultiprocessor},
      {cudaDevAttrReservedSharedMemoryPerBlock, properties.reservedSharedMemPerBlock},
      {cudaDevAttrMaxRegistersPerBlock, properties.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, properties.regsPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, properties.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, properties.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor, properties.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxBlockDimX, properties.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, properties.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, properties.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, properties.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, properties.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, properties.maxGridSize[2]},
      {cudaDevAttrUnifiedAddressing, properties.unifiedAddressing},
      {cudaDevAttrClusterLaunch, properties.clusterLaunch},
      {cudaDevAttrCooperativeLaunch, properties.cooperativeLaunch},
      {cudaDevAttrMemoryPoolsSupported, properties.memoryPoolsSupported},
  };
  for (const auto& [known, value] : answers) {
    if (known == attribute) return value;
  }
  reject(cudaErrorNotSupported, format("device attribute %d", attribute));
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return call([&](Runtime& state) { *count = state.settings.devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return call([&](Runtime&) { *device = currentDevice(); });
}

cudaError_t cudaSetDevice(int device) {
  return call([&](Runtime& state) {
    state.checkDevice(device);
    currentDevice() = device;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return call([&](Runtime& state) { *properties = propertiesOf(state, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call([&](Runtime& state) { *value = static_cast<int>(attributeOf(propertiesOf(state, device), attribute)); });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccess, int device, int peer) {
  return call([&](Runtime& state) {
    state.checkDevice(device);
    state.checkDevice(peer);
    *canAccess = device != peer;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  return call([&](Runtime& state) {
    state.checkDevice(peer);
    if (peer == currentDevice()) reject(cudaErrorInvalidDevice, "a device is not its own peer");
    uint32_t& peers = state.devices[currentDevice()].peers;
    if (peers & (1U << peer)) reject(cudaErrorPeerAccessAlreadyEnabled, format("to device %d", peer));
    peers |= 1U << peer;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }
