#include "cuda/kernels/gemm/gemm.h"

#include "cuda/kernels/gemm/tuning.h"
#include "cuda/kernels/hopper/hopper_gemm.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

GemmKernel<HopperGemm> hopperKernel(const Gemm& problem, const TileKind& tile) {
  return (problem.dtype == DType::Float16 ? wgmmaKernel<DType::Float16> : wgmmaKernel<DType::BFloat16>)(problem, tile);
}

GemmKernel<TiledGemm> portableKernel(const DeviceTraits& device, const Gemm& problem, const TileKind& tile) {
  if (tile.engine == Engine::Simt) return simtKernel(device, problem);
  return (problem.dtype == DType::Float16 ? mmaKernel<DType::Float16> : mmaKernel<DType::BFloat16>)(device, problem,
                                                                                                    tile);
}

int residentBlocks(CudaContext& context, const Gemm& problem, const TileKind& tile) {
  const auto count = [&](const auto& kernel) { return context.residentBlocks(kernel.entry, kernel.shape(tile, 0)); };
  if (tile.engine == Engine::Wgmma) return count(hopperKernel(problem, tile));
  return count(portableKernel(context.traits(), problem, tile));
}

constexpr int kMostTeamsOfTile = 2;

int64_t tilesOf(const Gemm& problem, const GemmPlan& plan) { return plan.tilesDown * plan.tilesAcross * problem.batch; }

// Whether the last split of each tile adds them all, which saves a kernel. One multiprocessor then reads 32 KiB for
// each split, so past a few the kernel is quicker. Float32 results are weight gradients, for which nothing waits.
bool addsOwnSplits(const Gemm& problem, const GemmPlan& plan) {
  constexpr int kMostSplits = 9;
  return problem.a.alongK && plan.isSplit() && plan.splits.count() <= kMostSplits && plan.tile.engine != Engine::Simt &&
         plan.tile.columns == kFixupColumns && isHalf(problem.out.array.dtype) &&
         tilesOf(problem, plan) * kMostTeamsOfTile <= CudaContext::kArrivalCounters;
}

void launch(CudaContext& context, const Gemm& problem, const GemmPlan& plan, const PartialMoments& moments) {
  const int64_t fixedTiles = addsOwnSplits(problem, plan) ? tilesOf(problem, plan) : 0;
  const Scratch partials(context.host(), fixedTiles * plan.splits.count() * kTileRows * kFixupColumns * sizeof(float));
  TiledGemm tiled{problem, TileOrder(plan.tilesDown, plan.tilesAcross, problem.batch, plan.splits.count()),
                  plan.splits};
  tiled.alignedOutput = problem.out.hasAlignedRuns(problem.n, isHalf(problem.out.array.dtype) ? 8 : 2);
  tiled.hasEpilogue = !problem.out.epilogue.isEmpty();
  tiled.fixup = {partials.as<float>(), context.arrivalCounters(fixedTiles * kMostTeamsOfTile)};
  tiled.moments = moments;
  if (problem.hasWindows) {
    tiled.tapChannels = Divider(problem.windows.channels);
    tiled.tapsAcross = Divider(problem.windows.width.taps);
    tiled.pixelsAcross = Divider(problem.windows.width.output);
    tiled.pixelsDown = Divider(problem.windows.height.output);
  }
  const auto run = [&](const auto& kernel, const auto& parameters) {
    context.launch({nullptr, partials.roundTripBytes()}, kernel.entry, kernel.shape(plan.tile, plan.blocks),
                   parameters);
  };
  if (plan.tile.engine == Engine::Wgmma) return run(hopperKernel(problem, plan.tile), describeForHopper(tiled, plan));
  run(portableKernel(context.traits(), problem, plan.tile), tiled);
}

void launchSplit(CudaContext& context, const Gemm& problem, const GemmPlan& plan) {
  const SplitSums sums(context, problem, plan.splits.count(), problem.out.columnStride != 1);
  Gemm partial = problem;
  partial.out = sums.partials();
  partial.bias = {};
  partial.activation = {};
  launch(context, partial, plan, {});
  sums.finish();
}

void launchWithMoments(CudaContext& context, const Gemm& problem, const GemmPlan& plan, float* moments) {
  const int64_t parts = plan.tile.engine == Engine::Wgmma ? PatchedGemm(problem).rows.count : plan.tilesDown;
  const int64_t channels = int64_t{problem.batch} * problem.n;
  const Scratch storage(context.host(), PartialMoments::bytesFor(parts, channels));
  const PartialMoments partials{storage.as<float>(), parts, channels};
  launch(context, problem, plan, partials);
  mergeMoments(context, partials, moments);
}

void runPlan(CudaContext& context, const Gemm& problem, const GemmPlan& plan, float* moments) {
  const bool leavesSplits = plan.isSplit() && !addsOwnSplits(problem, plan);
  // Only the 16-bit epilogue of the tensor-core kernels takes moments.
  const bool stagesHalves = plan.tile.engine != Engine::Simt && !leavesSplits && isHalf(problem.out.array.dtype);
  if (moments != nullptr && stagesHalves) return launchWithMoments(context, problem, plan, moments);
  if (leavesSplits) {
    launchSplit(context, problem, plan);
  } else {
    launch(context, problem, plan, {});
  }
  if (moments != nullptr)
    normMoments(context, {problem.m, int64_t{problem.batch} * problem.n, problem.out.array, moments});
}

// A plan that was asked for by name comes first, then a measured one, and then the cost model's.
GemmPlan choosePlan(CudaContext& context, const Gemm& problem, float* moments) {
  const PlanRequest request = context.host().planRequest();
  const int actual = context.traits().multiprocessors;
  const int multiprocessors = request.multiprocessors > 0 ? request.multiprocessors : actual;
  const GemmPlanner planner(problem, context.traits(), multiprocessors, [&](const TileKind& tile) {
    const int blocks = residentBlocks(context, problem, tile);
    return multiprocessors == actual ? blocks : static_cast<int>(ceilDiv(blocks, actual)) * multiprocessors;
  });
  if (*request.name != '\0') return planner.named(request.name);
  if (multiprocessors != actual) return planner.cheapest();
  const auto run = [&](const GemmPlan& plan) { runPlan(context, problem, plan, moments); };
  const std::optional<GemmPlan> tuned = tunedPlan(context, problem, moments != nullptr, planner, run);
  return tuned ? *tuned : planner.cheapest();
}

}  // namespace

void runGemm(CudaContext& context, const char* family, const Gemm& problem, float* moments) {
  const GemmPlan plan = choosePlan(context, problem, moments);
  context.host().noteKernel((std::string(family) + "." + plan.name()).c_str());
  runPlan(context, problem, plan, moments);
}

}  // namespace halfcore::cuda
