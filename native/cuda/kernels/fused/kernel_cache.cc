#include "cuda/kernels/fused/kernel_cache.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "cuda/kernels/fused/kernel_ptx.h"

namespace halfcore::cuda {
namespace {

// The driver may put off compiling until a kernel is needed, so what it was given lives as long as the library.
class Library {
 public:
  explicit Library(std::string ptx) : ptx_(std::move(ptx)) {}
  ~Library() {
    if (library_ != nullptr) cudaLibraryUnload(library_);
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  // Has the kernel compiled and loaded on the current card. After a failure, it may be called again.
  cudaError_t load(const char* name) {
    cudaError_t status = cudaSuccess;
    if (library_ == nullptr) {
      cudaLibrary_t loaded = nullptr;
      values_[0] = log_;
      values_[1] = reinterpret_cast<void*>(sizeof log_ - 1);  // NOLINT(performance-no-int-to-ptr): CUDA's convention
      status = cudaLibraryLoadData(&loaded, ptx_.c_str(), options_, values_, std::size(options_), nullptr, nullptr, 0);
      if (status == cudaSuccess) library_ = loaded;
    }
    if (status == cudaSuccess) status = cudaLibraryGetKernel(&kernel_, library_, name);
    cudaFuncAttributes attributes{};
    return status == cudaSuccess ? cudaFuncGetAttributes(&attributes, kernel_) : status;
  }

  cudaKernel_t kernel() const { return kernel_; }
  std::string log() const { return log_; }

 private:
  std::string ptx_;
  char log_[512] = {};
  cudaJitOption options_[2] = {cudaJitErrorLogBuffer, cudaJitErrorLogBufferSizeBytes};
  void* values_[2] = {};
  cudaLibrary_t library_ = nullptr;
  cudaKernel_t kernel_ = nullptr;
};

class CardKernels {
 public:
  explicit CardKernels(int capability) : snippets_(capability) {}

  cudaKernel_t find(CudaContext& context, const FusedStructure& structure) {
    auto entry = libraries_.find(structure);
    if (entry == libraries_.end()) entry = libraries_.emplace(structure, compile(context, structure)).first;
    if (entry->second != nullptr) return entry->second->kernel();
    context.host().warn(firstRefusal_.c_str());
    return nullptr;
  }

 private:
  std::unique_ptr<Library> compile(CudaContext& context, const FusedStructure& structure) {
    auto library = std::make_unique<Library>(ptxOf(structure, snippets_));
    cudaError_t status = cudaSuccess;
    // A full card or a lost one is an error, as for any kernel.
    context.checkLoading("load a fused kernel", [&] {
      status = library->load(structure.kernelName());
      return status == cudaErrorMemoryAllocation || losesDevice(status) ? status : cudaSuccess;
    });
    if (status == cudaSuccess) return library;
    cudaGetLastError();
    if (firstRefusal_.empty()) {
      const std::string log = library->log();
      firstRefusal_ =
          "Fused ops run one by one, with the same results but more slowly, because the driver refused their kernel: " +
          describe(status) + (log.empty() ? "" : "\n" + log);
    }
    return nullptr;
  }

  Snippets snippets_;
  std::map<FusedStructure, std::unique_ptr<Library>> libraries_;  // Null where the driver refused.
  std::string firstRefusal_;  // It stands for later ones too, so that the user is told once.
};

}  // namespace

cudaKernel_t fusedKernelFor(CudaContext& context, const FusedStructure& structure) {
  struct Cache {
    std::mutex mutex;
    std::map<int, CardKernels> cards;
  };
  static Cache& cache = *new Cache;  // Every thread's backends share it, and may outlive static destructors.
  const std::lock_guard lock(cache.mutex);
  return cache.cards.try_emplace(context.ordinal(), context.traits().capability).first->second.find(context, structure);
}

}  // namespace halfcore::cuda
