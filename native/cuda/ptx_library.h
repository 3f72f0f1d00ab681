#pragma once

#include <string>

#include "cuda/context.h"

namespace halfcore::cuda {

// One kernel that the driver compiles from PTX. The driver may put that off until the kernel is needed, so what it was
// given lives as long as the library.
class PtxLibrary {
 public:
  explicit PtxLibrary(std::string ptx) : ptx_(std::move(ptx)) {}
  ~PtxLibrary();
  PtxLibrary(const PtxLibrary&) = delete;
  PtxLibrary& operator=(const PtxLibrary&) = delete;

  // Has the kernel compiled and loaded on the context's card, and returns why not if the driver refuses it. A full card
  // or a lost one throws, as for any kernel.
  cudaError_t load(CudaContext& context, const char* entry);

  cudaKernel_t kernel() const { return kernel_; }
  // The compiler's errors.
  std::string log() const { return log_; }

 private:
  cudaError_t attemptLoad(const char* entry);

  std::string ptx_;
  char log_[2048] = {};
  cudaJitOption options_[2] = {cudaJitErrorLogBuffer, cudaJitErrorLogBufferSizeBytes};
  void* values_[2] = {};
  cudaLibrary_t library_ = nullptr;
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace halfcore::cuda
