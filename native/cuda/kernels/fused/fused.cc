#include "cuda/kernels/fused/kernel_cache.h"
#include "cuda/kernels/fused/unfused.h"
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/reduce.h"

namespace halfcore::cuda {
namespace {

// This and the next two return false, and queue nothing, if the driver refuses the kernel.
bool tryLaunch(CudaContext& context, const char* name, FusedPlan plan) {
  cudaKernel_t kernel = fusedKernelFor(context, plan.structure);
  if (kernel == nullptr) return false;
  void* arguments[] = {&plan.arguments};
  const size_t sizes[] = {sizeof plan.arguments};
  context.host().noteKernel(name);
  context.launchUntyped(kernel, {plan.blocks}, arguments, sizes, nullptr);
  return true;
}

bool tryMap(CudaContext& context, const FusedParams& params) {
  return tryLaunch(context, "fused.map", planFusedMap(params));
}

bool trySum(CudaContext& context, const FusedParams& params) {
  const ReducePlan order = planSum(params.sum.lines, context.traits());
  const Scratch partials(context.host(), order.partialCount() * sizeof(float));
  if (!tryLaunch(context, "fused.sum", planFusedSum(params, order, partials.as<float>()))) return false;
  if (order.hasPartials()) addPartialSums(context, order, partials, params.sum.out, params.sum.scale);
  return true;
}

}  // namespace

void fused(CudaContext& context, const FusedParams& params) {
  if (!fitsFusedKernel(params)) {
    context.host().warn("Fused ops over 2^31 elements or more run one by one, with the same results but more slowly");
  } else if (params.sum.out.data != nullptr ? trySum(context, params) : tryMap(context, params)) {
    return;
  }
  runUnfused(context, params);
}

}  // namespace halfcore::cuda
