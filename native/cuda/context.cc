#include "cuda/context.h"

#include <algorithm>
#include <cstring>

#include "cuda/graph/recorder.h"

namespace halfcore::cuda {

// All that the context keeps on the card.
struct DeviceState {
  RangeFault rangeFault;
  uint32_t arrivalCounters[CudaContext::kArrivalCounters];
};

namespace {

constexpr int kSharedBytesWithoutOptIn = 48 * 1024;

// Not copyable, as the configuration points to its attribute.
struct LaunchConfiguration : cudaLaunchConfig_t {
  LaunchConfiguration(const LaunchShape& shape, cudaStream_t queue) : cudaLaunchConfig_t{} {
    cluster_.id = cudaLaunchAttributeClusterDimension;
    cluster_.val.clusterDim = {static_cast<unsigned>(shape.clusterSize), 1, 1};
    gridDim = dim3(shape.blocks, shape.blocksY, shape.blocksZ);
    blockDim = dim3(shape.threads, shape.threadsY, shape.threadsZ);
    dynamicSmemBytes = shape.sharedBytes;
    stream = queue;
    attrs = &cluster_;
    numAttrs = shape.clusterSize > 1 ? 1 : 0;
  }
  LaunchConfiguration(const LaunchConfiguration&) = delete;
  LaunchConfiguration& operator=(const LaunchConfiguration&) = delete;

 private:
  cudaLaunchAttribute cluster_{};
};

// A launch with its own copy of the arguments.
class SavedLaunch {
 public:
  SavedLaunch(const void* kernel, const LaunchShape& shape, void** arguments, std::span<const size_t> sizes)
      : kernel_(kernel), shape_(shape) {
    for (const size_t bytes : sizes) {
      offsets_.push_back(storage_.size());
      storage_.resize(storage_.size() + (bytes + sizeof(Unit) - 1) / sizeof(Unit));
      std::memcpy(&storage_[offsets_.back()], *arguments++, bytes);
    }
  }

  cudaError_t operator()(cudaStream_t stream) {
    std::vector<void*> arguments(offsets_.size());
    std::ranges::transform(offsets_, arguments.begin(), [&](size_t offset) { return &storage_[offset]; });
    const LaunchConfiguration config(shape_, stream);
    return cudaLaunchKernelExC(&config, kernel_, arguments.data());
  }

 private:
  // No argument asks for more alignment than a tensor map.
  struct alignas(128) Unit {
    std::byte bytes[128];
  };

  const void* kernel_;
  LaunchShape shape_;
  std::vector<Unit> storage_;
  std::vector<size_t> offsets_;
};

}  // namespace

// Errors are dropped: at exit the runtime may be gone before the backend is.
CudaContext::~CudaContext() {
  if (!reactivate()) return;
  cudaStreamSynchronize(stream_);
  cudaFree(state_);
  cudaStreamDestroy(stream_);
}

void CudaContext::activate() {
  check(cudaSetDevice(ordinal_), "select the device");
  if (stream_ == nullptr) check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  if (state_ != nullptr) return;
  check(cudaMalloc(reinterpret_cast<void**>(&state_), sizeof(DeviceState)), "allocate memory");
  check(cudaMemsetAsync(state_, 0, sizeof(DeviceState), stream_), "clear memory");
}

bool CudaContext::reactivate() const noexcept { return stream_ != nullptr && cudaSetDevice(ordinal_) == cudaSuccess; }

void CudaContext::setRecorder(Recorder* recorder) {
  recorder_ = recorder;
  currentHost_ = recorder != nullptr ? recorder : &host_;
}

RangeFault* CudaContext::watchRanges() {
  if (recorder_ != nullptr) {
    recorder_->watchRanges();
  } else {
    rangesWatched_ = true;
  }
  return &state_->rangeFault;
}

bool CudaContext::collectRangeFault(RangeFault* target) {
  if (!rangesWatched_) return false;
  rangesWatched_ = false;
  check(cudaMemcpyAsync(target, &state_->rangeFault, sizeof(RangeFault), cudaMemcpyDeviceToHost, stream_),
        "copy to the host");
  check(cudaMemsetAsync(&state_->rangeFault, 0, sizeof(RangeFault), stream_), "clear memory");
  return true;
}

uint32_t* CudaContext::arrivalCounters(int64_t needed) const {
  if (needed <= kArrivalCounters) return state_->arrivalCounters;
  throw Error(Error::Code::Argument, "the work has " + std::to_string(needed) +
                                         " groups of partial sums, and the GPU takes at most " +
                                         std::to_string(kArrivalCounters));
}

void CudaContext::allowSharedBytes(const void* kernel, int bytes) {
  if (bytes <= kSharedBytesWithoutOptIn || bytes <= allowedSharedBytes_[kernel]) return;
  checkLoading("reserve shared memory",
               [&] { return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes); });
  allowedSharedBytes_[kernel] = bytes;
}

void CudaContext::launchUntyped(const void* kernel, const LaunchShape& shape, void** arguments,
                                std::span<const size_t> sizes, const Helper* helper) {
  if (shape.blocks > INT32_MAX) {
    throw Error(Error::Code::Argument,
                "the work needs " + std::to_string(shape.blocks) + " blocks, more than a grid has");
  }
  allowSharedBytes(kernel, shape.sharedBytes);
  const char* action = "launch a kernel";
  if (recorder_ != nullptr) {
    // This loads the kernel. A card with no room for it then fails the step before it starts, and not half way.
    cudaFuncAttributes attributes{};
    checkLoading("load a kernel", [&] { return cudaFuncGetAttributes(&attributes, kernel); });
    return recorder_->addKernel(action, SavedLaunch(kernel, shape, arguments, sizes), helper);
  }
  const LaunchConfiguration config(shape, stream_);
  host_.beginKernel();
  checkLoading(action, [&] { return cudaLaunchKernelExC(&config, kernel, arguments); });
  host_.endKernel(helper);
}

void CudaContext::enqueue(const char* action, const Helper* helper, StreamCall call) {
  if (recorder_ != nullptr) {
    return helper != nullptr ? recorder_->addKernel(action, std::move(call), helper)
                             : recorder_->addTransfer(action, std::move(call));
  }
  if (helper != nullptr) host_.beginKernel();
  checkLoading(action, [&] { return call(stream_); });
  if (helper != nullptr) host_.endKernel(helper);
}

void CudaContext::fillBytes(void* target, uint8_t value, size_t bytes) {
  enqueue("fill memory", nullptr, [=](cudaStream_t stream) { return cudaMemsetAsync(target, value, bytes, stream); });
}

int CudaContext::residentBlocksUntyped(const void* kernel, LaunchShape shape) {
  int& blocks = residency_[{kernel, shape.clusterSize}];
  if (blocks > 0) return blocks;
  allowSharedBytes(kernel, shape.sharedBytes);
  int count = 0;
  if (shape.clusterSize > 1) {
    // A cluster lies within one group of multiprocessors, so a group of odd size leaves one out.
    shape.blocks = shape.clusterSize;
    const LaunchConfiguration config(shape, stream_);
    checkLoading("count a kernel's clusters", [&] { return cudaOccupancyMaxActiveClusters(&count, kernel, &config); });
    return blocks = count * shape.clusterSize;
  }
  checkLoading("count a kernel's blocks", [&] {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, shape.threads, shape.sharedBytes);
  });
  return blocks = count * traits_.multiprocessors;
}

}  // namespace halfcore::cuda
