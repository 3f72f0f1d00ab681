#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <span>
#include <type_traits>
#include <vector>

#include "core/host.h"
#include "cuda/check.h"
#include "cuda/device_traits.h"
#include "cuda/range_fault.h"

namespace halfcore::cuda {

constexpr int kWarpSize = 32;
constexpr int kBlockThreads = 256;  // Of every kernel that has no reason to differ.

struct LaunchShape {
  int64_t blocks;  // Our grids have one dimension, since the other two end at 65,535.
  int threads = kBlockThreads;
  int sharedBytes = 0;
  int clusterSize = 1;
  int blocksY = 1, blocksZ = 1;
  int threadsY = 1, threadsZ = 1;
};

// A call of CUDA's, or of a library's, that queues work on a stream. A graph makes it again, so it owns what it uses.
using StreamCall = std::function<cudaError_t(cudaStream_t)>;

class Recorder;
struct DeviceState;

// What a kernel family needs of its backend: the card, the stream and scratch memory.
class CudaContext {
 public:
  CudaContext(int ordinal, DeviceTraits traits, Host& host)
      : ordinal_(ordinal), traits_(std::move(traits)), host_(host), currentHost_(&host) {}
  ~CudaContext();
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;

  // Makes the card current on this thread. The first call creates the stream.
  void activate();
  // Returns false, and creates nothing, if the card was never used or the runtime has shut down.
  bool reactivate() const noexcept;

  int ordinal() const { return ordinal_; }
  const DeviceTraits& traits() const { return traits_; }
  Host& host() const { return *currentHost_; }
  // Work that is put on it directly is missing from graphs. Kernel families use `launch` and `enqueue`.
  cudaStream_t stream() const { return stream_; }

  // While there is a recorder, it gets the work in place of the stream, and stands in for the host.
  Recorder* recorder() const { return recorder_; }
  void setRecorder(Recorder* recorder);

  // For a kernel that checks indices or integer sums.
  RangeFault* watchRanges();
  // Queues a copy of the record to `target`, and clears it. Returns false if no kernel can have raised it.
  bool collectRangeFault(RangeFault* target);

  // For kernels whose last block finishes the work of all. Each counter is zero between kernels.
  static constexpr int kArrivalCounters = 1 << 16;
  uint32_t* arrivalCounters(int64_t needed) const;

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), const LaunchShape& shape, std::type_identity_t<Parameters>... arguments) {
    void* pointers[] = {static_cast<void*>(&arguments)...};
    launchUntyped(reinterpret_cast<const void*>(kernel), shape, pointers, kSizes<Parameters...>, nullptr);
  }

  template <class... Parameters>
  void launch(const Helper& helper, void (*kernel)(Parameters...), const LaunchShape& shape,
              std::type_identity_t<Parameters>... arguments) {
    void* pointers[] = {static_cast<void*>(&arguments)...};
    launchUntyped(reinterpret_cast<const void*>(kernel), shape, pointers, kSizes<Parameters...>, &helper);
  }

  // `kernel` may be a cudaKernel_t, whose library must then stay loaded for as long as the backend's graphs.
  void launchUntyped(const void* kernel, const LaunchShape& shape, void** arguments, std::span<const size_t> sizes,
                     const Helper* helper);

  // For work that is no launch of ours. With a helper, it is timed as one kernel.
  void enqueue(const char* action, const Helper* helper, StreamCall call);
  void fillBytes(void* target, uint8_t value, size_t bytes);

  // How many blocks of that shape the whole card runs at once, by the driver's own account. `shape.blocks` is ignored.
  template <class... Parameters>
  int residentBlocks(void (*kernel)(Parameters...), const LaunchShape& shape) {
    return residentBlocksUntyped(reinterpret_cast<const void*>(kernel), shape);
  }

  // As `check`, for a call that may load a kernel, which takes device memory. If the card is full, it is made again
  // after the cache has been given back.
  template <class Call>
  void checkLoading(const char* action, Call call) {
    cudaError_t status = call();
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      host_.releaseCachedMemory();
      status = call();
    }
    check(status, action);
  }

 private:
  template <class... Parameters>
  static constexpr size_t kSizes[sizeof...(Parameters)] = {sizeof(Parameters)...};

  int residentBlocksUntyped(const void* kernel, LaunchShape shape);
  void allowSharedBytes(const void* kernel, int bytes);

  int ordinal_;
  DeviceTraits traits_;
  Host& host_;
  Host* currentHost_;
  Recorder* recorder_ = nullptr;
  cudaStream_t stream_ = nullptr;
  DeviceState* state_ = nullptr;
  bool rangesWatched_ = false;
  std::map<const void*, int> allowedSharedBytes_;
  std::map<std::pair<const void*, int>, int> residency_;  // By kernel and cluster size.
};

}  // namespace halfcore::cuda
