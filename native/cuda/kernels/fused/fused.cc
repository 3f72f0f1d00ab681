#include "cuda/kernels/fused/fused.h"

#include "cuda/kernels/fused/kernel_cache.h"
#include "cuda/kernels/fused/unfused.h"
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/reduce.h"
#include "math/elementwise.h"

namespace halfcore::cuda {
namespace {

// Elements. Below this a launch costs more than any kernel's instructions.
constexpr int64_t kWorthAKernel = 1 << 20;

// This and the next two return false, and queue nothing, if the driver refuses the kernel.
bool tryLaunch(CudaContext& context, const char* name, FusedPlan plan, const Helper* helper = nullptr) {
  cudaKernel_t kernel = fusedKernelFor(context, plan.structure);
  if (kernel == nullptr) return false;
  void* arguments[] = {&plan.arguments};
  const size_t sizes[] = {sizeof plan.arguments};
  context.host().noteKernel(name);
  context.launchUntyped(kernel, {plan.blocks}, arguments, sizes, helper);
  return true;
}

bool tryMap(CudaContext& context, const FusedParams& params) {
  return tryLaunch(context, "fused.map", planFusedMap(params));
}

bool trySum(CudaContext& context, const FusedParams& params) {
  const ReducePlan order = planSum(params.sum.lines, context.traits());
  const Scratch partials(context.host(), order.partialCount() * sizeof(float));
  const FusedPlan plan = planFusedSum(params, order, partials.as<float>(), order.arrivalCounters(context));
  const Helper ownHelp = order.ownHelp(partials);
  if (!tryLaunch(context, "fused.sum", plan, &ownHelp)) return false;
  finishSum(context, order, partials, params.sum.out, params.sum.scale);
  return true;
}

}  // namespace

bool trySumGenerated(CudaContext& context, const ReduceParams& sum) {
  const Lines lines = sum.lines;
  FusedParams params{{3, {lines.outer, lines.length, lines.inner}}};
  if (params.extents.count() <= kWorthAKernel || !isFloat(sum.out.dtype)) return false;
  params.inputs[params.inputs.count++].view = {sum.in.data, sum.in.dtype, {lines.length * lines.inner, lines.inner, 1}};
  params.instructions[params.instructions.count++] = {
      static_cast<int>(math::Formula::copy), false, {}, 0, 0, 0, sum.in.dtype, false, 1};
  params.sum = {1, 2, sum.scale, lines, sum.out};
  return fitsFusedKernel(params) && trySum(context, params);
}

bool tryMapGenerated(CudaContext& context, const MapParams& map) {
  if (map.extents.count() <= kWorthAKernel) return false;
  FusedParams params{map.extents};
  for (int input = 0; input < map.arity; ++input) params.inputs[params.inputs.count++] = map.inputs[input];
  const auto source = [&](int position) { return position < map.arity ? position : 0; };
  params.instructions[params.instructions.count++] = {
      map.formula, map.integer, map.coefficients, source(0), source(1), source(2), map.out.dtype, true, map.arity};
  params.outputs[params.outputs.count++] = map.out;
  return fitsFusedKernel(params) && tryMap(context, params);
}

void fused(CudaContext& context, const FusedParams& params) {
  if (!fitsFusedKernel(params)) {
    context.host().warn("Fused ops over 2^31 elements or more run one by one, with the same results but more slowly");
  } else if (params.sum.out.data != nullptr ? trySum(context, params) : tryMap(context, params)) {
    return;
  }
  runUnfused(context, params);
}

}  // namespace halfcore::cuda
