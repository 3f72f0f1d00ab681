#include "cuda/kernels/gemm/gemm.h"

#include "cuda/kernels/hopper/patches.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

void launch(Context& context, const Gemm& problem, const GemmPlan& plan, const PartialMoments& moments) {
  TiledGemm tiled{problem, TileOrder(plan.tilesDown, plan.tilesAcross, problem.batch, plan.splits.count()),
                  plan.splits};
  tiled.alignedOutput = problem.out.hasAlignedRuns(problem.n, isHalf(problem.out.array.dtype) ? 8 : 2);
  tiled.moments = moments;
  if (problem.hasWindows) {
    tiled.tapChannels = Divider(problem.windows.channels);
    tiled.tapsAcross = Divider(problem.windows.width.taps);
    tiled.pixelsAcross = Divider(problem.windows.width.output);
    tiled.pixelsDown = Divider(problem.windows.height.output);
  }
  if (plan.tile.engine == Engine::Wgmma) return launchWgmma(context, tiled, plan);
  if (plan.tile.engine == Engine::Simt) return launchSimt(context, tiled, plan);
  if (problem.dtype == DType::Float16) return launchMma<DType::Float16>(context, tiled, plan);
  launchMma<DType::BFloat16>(context, tiled, plan);
}

void launchSplit(Context& context, const Gemm& problem, const GemmPlan& plan) {
  const SplitSums sums(context, problem, plan.splits.count(), problem.out.columnStride != 1);
  Gemm partial = problem;
  partial.out = sums.partials();
  partial.bias = {};
  partial.activation = {};
  launch(context, partial, plan, {});
  sums.finish();
}

void launchWithMoments(Context& context, const Gemm& problem, const GemmPlan& plan, float* moments) {
  const int64_t parts = plan.tile.engine == Engine::Wgmma ? PatchedGemm(problem).rows.count : plan.tilesDown;
  const int64_t channels = int64_t{problem.batch} * problem.n;
  const Scratch storage(context.host(), PartialMoments::bytesFor(parts, channels));
  const PartialMoments partials{storage.as<float>(), parts, channels};
  launch(context, problem, plan, partials);
  mergeMoments(context, partials, moments);
}

}  // namespace

void runGemm(Context& context, const char* family, const Gemm& problem, float* moments) {
  const GemmPlan plan = planGemm(problem, context.traits(), context.host().planRequest());
  context.host().noteKernel((std::string(family) + "." + plan.name()).c_str());

  // Only the 16-bit epilogue of the tensor-core kernels takes moments.
  const bool stagesHalves = plan.tile.engine != Engine::Simt && !plan.isSplit() && isHalf(problem.out.array.dtype);
  if (moments != nullptr && stagesHalves) return launchWithMoments(context, problem, plan, moments);
  if (plan.isSplit()) {
    launchSplit(context, problem, plan);
  } else {
    launch(context, problem, plan, {});
  }
  if (moments != nullptr)
    normMoments(context, {problem.m, int64_t{problem.batch} * problem.n, problem.out.array, moments});
}

}  // namespace halfcore::cuda
