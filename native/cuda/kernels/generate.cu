#include "cuda/kernels/common/threads.cuh"
#include "cuda/kernels/kernels.h"
#include "math/random.h"

namespace halfcore::cuda {
namespace {

constexpr int kGroupLength = 4;

__global__ void __launch_bounds__(kBlockThreads) generateGroups(const GenerateParams params) {
  if (itemIndex() * kGroupLength < params.count) math::generateGroup(math::withStream(params), itemIndex());
}

}  // namespace

void generate(CudaContext& context, const GenerateParams& params) {
  context.host().noteKernel("generate.groups");
  context.launch(generateGroups, threadsFor(ceilDiv(params.count, kGroupLength)), params);
}

}  // namespace halfcore::cuda
