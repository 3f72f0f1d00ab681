#include "cuda/kernels/fused/kernel_cache.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "cuda/kernels/fused/kernel_ptx.h"
#include "cuda/ptx_library.h"

namespace halfcore::cuda {
namespace {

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
  std::unique_ptr<PtxLibrary> compile(CudaContext& context, const FusedStructure& structure) {
    auto library = std::make_unique<PtxLibrary>(ptxOf(structure, snippets_));
    const cudaError_t status = library->load(context, structure.kernelName());
    if (status == cudaSuccess) return library;
    if (firstRefusal_.empty()) {
      const std::string log = library->log();
      firstRefusal_ =
          "Fused ops run one by one, with the same results but more slowly, because the driver refused their kernel: " +
          describe(status) + (log.empty() ? "" : "\n" + log);
    }
    return nullptr;
  }

  Snippets snippets_;
  std::map<FusedStructure, std::unique_ptr<PtxLibrary>> libraries_;  // Null where the driver refused.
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
