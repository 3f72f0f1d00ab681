// Preloaded in front of the simulator, this gives the answers of machines that it has no profile for.
// Each function misbehaves only if its variable is set.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <optional>

namespace {

std::optional<int> setting(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  return static_cast<int>(std::strtol(text, nullptr, 10));
}

unsigned lastProductThreads = 0;

template <class Function>
Function* inSimulator(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD), name));
}

}  // namespace

#define SIMULATED(function) inSimulator<decltype(function)>(#function)

cudaError_t cudaGetDeviceCount(int* count) {
  if (const auto status = setting("FAULTY_START")) return static_cast<cudaError_t>(*status);
  return SIMULATED(cudaGetDeviceCount)(count);
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = setting("FAULTY_DRIVER").value_or(CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const cudaError_t status = SIMULATED(cudaGetDeviceProperties)(properties, device);
  if (const auto capability = setting("FAULTY_CAPABILITY"); capability && device == 0) {
    properties->major = *capability / 10;
    properties->minor = *capability % 10;
  }
  return status;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  if (const auto status = setting("FAULTY_LAUNCH")) return static_cast<cudaError_t>(*status);
  // Of the kernels that tuning launches, only the products take dynamic shared memory.
  if (config->dynamicSmemBytes > 0) lastProductThreads = config->blockDim.x;
  return SIMULATED(cudaLaunchKernelExC)(config, kernel, arguments);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (const auto status = setting("FAULTY_CAPTURE")) return static_cast<cudaError_t>(*status);
  const cudaError_t status = SIMULATED(cudaStreamBeginCapture)(stream, mode);
  // As another library in the process might.
  if (setting("FAULTY_WAIT_IN_CAPTURE")) SIMULATED(cudaDeviceSynchronize)();
  return status;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  if (const auto status = setting("FAULTY_INSTANTIATE")) return static_cast<cudaError_t>(*status);
  return SIMULATED(cudaGraphInstantiate)(executable, graph, flags);
}

// A graph needs that many bytes to be free.
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  size_t free = 0;
  size_t total = 0;
  SIMULATED(cudaMemGetInfo)(&free, &total);
  if (free < static_cast<size_t>(setting("FAULTY_GRAPH_BYTES").value_or(0))) return cudaErrorMemoryAllocation;
  return SIMULATED(cudaGraphUpload)(executable, stream);
}

// A product whose blocks have the given number of threads takes 1 ms, and any other a little longer.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const cudaError_t status = SIMULATED(cudaEventElapsedTime)(milliseconds, start, end);
  if (const auto threads = setting("FAULTY_FASTEST_THREADS")) {
    *milliseconds = static_cast<int>(lastProductThreads) == *threads ? 1.0F : 1.6F;
  }
  return status;
}

// Frees each block at once, so that the first kernel to use it makes an illegal access.
cudaError_t cudaMalloc(void** data, size_t bytes) {
  const cudaError_t status = SIMULATED(cudaMalloc)(data, bytes);
  return status == cudaSuccess && setting("FAULTY_MEMORY") ? SIMULATED(cudaFree)(*data) : status;
}
