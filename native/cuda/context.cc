#include "cuda/context.h"

#include <algorithm>

#include "cuda/check.h"

namespace halfcore::cuda {
namespace {

constexpr int kSharedBytesWithoutOptIn = 48 * 1024;

}  // namespace

// Errors are dropped: at exit the runtime may be gone before the backend is.
Context::~Context() {
  if (!reactivate()) return;
  cudaStreamSynchronize(stream_);
  cudaFree(indexFault_);
  cudaStreamDestroy(stream_);
}

void Context::activate() {
  check(cudaSetDevice(ordinal_), "select the device");
  if (stream_ == nullptr) check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  if (indexFault_ != nullptr) return;
  check(cudaMalloc(reinterpret_cast<void**>(&indexFault_), sizeof(IndexFault)), "allocate memory");
  check(cudaMemsetAsync(indexFault_, 0, sizeof(IndexFault), stream_), "clear memory");
}

bool Context::reactivate() const noexcept { return stream_ != nullptr && cudaSetDevice(ordinal_) == cudaSuccess; }

IndexFault* Context::watchIndices() {
  indicesWatched_ = true;
  return indexFault_;
}

bool Context::collectIndexFault(IndexFault* target) {
  if (!indicesWatched_) return false;
  indicesWatched_ = false;
  check(cudaMemcpyAsync(target, indexFault_, sizeof(IndexFault), cudaMemcpyDeviceToHost, stream_), "copy to the host");
  check(cudaMemsetAsync(indexFault_, 0, sizeof(IndexFault), stream_), "clear memory");
  return true;
}

void Context::allowSharedBytes(const void* kernel, int bytes) {
  if (bytes <= kSharedBytesWithoutOptIn || std::ranges::find(largeKernels_, kernel) != largeKernels_.end()) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), "reserve shared memory");
  largeKernels_.push_back(kernel);
}

void Context::launchUntyped(const void* kernel, const LaunchShape& shape, void** arguments) {
  if (shape.blocks > INT32_MAX) {
    throw Error(Error::Code::Argument,
                "the work needs " + std::to_string(shape.blocks) + " blocks, more than a grid has");
  }
  allowSharedBytes(kernel, shape.sharedBytes);

  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {static_cast<unsigned>(shape.clusterSize), 1, 1};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(shape.blocks);
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.sharedBytes;
  config.stream = stream_;
  config.attrs = &cluster;
  config.numAttrs = shape.clusterSize > 1 ? 1 : 0;
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

}  // namespace halfcore::cuda
