#include "cuda/ptx_library.h"

namespace halfcore::cuda {

PtxLibrary::~PtxLibrary() {
  if (library_ != nullptr) cudaLibraryUnload(library_);
}

cudaError_t PtxLibrary::load(CudaContext& context, const char* entry) {
  cudaError_t status = cudaSuccess;
  context.checkLoading("load a kernel from PTX", [&] {
    status = attemptLoad(entry);
    return status == cudaErrorMemoryAllocation || losesDevice(status) ? status : cudaSuccess;
  });
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

cudaError_t PtxLibrary::attemptLoad(const char* entry) {
  cudaError_t status = cudaSuccess;
  if (library_ == nullptr) {
    cudaLibrary_t loaded = nullptr;
    values_[0] = log_;
    values_[1] = reinterpret_cast<void*>(sizeof log_ - 1);  // NOLINT(performance-no-int-to-ptr): CUDA's convention
    status = cudaLibraryLoadData(&loaded, ptx_.c_str(), options_, values_, std::size(options_), nullptr, nullptr, 0);
    if (status == cudaSuccess) library_ = loaded;
  }
  if (status == cudaSuccess) status = cudaLibraryGetKernel(&kernel_, library_, entry);
  cudaFuncAttributes attributes{};
  return status == cudaSuccess ? cudaFuncGetAttributes(&attributes, kernel_) : status;
}

}  // namespace halfcore::cuda
