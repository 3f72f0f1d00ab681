#include "cuda/kernels/gemm/plan.h"

#include <limits>
#include <span>

#include "cuda/kernels/hopper/patches.h"

namespace halfcore::cuda {
namespace {

// Costs are in cycles of a multiprocessor. They follow from the cards' published rates, and only rank the plans.
struct TileOption {
  int columns, clusterSize;
  int residentBlocks;  // On one multiprocessor, sharing it.
  double stepCycles, epilogueCycles;
};

constexpr TileOption kSimtTiles[] = {{64, 1, 2, 2400, 4000}};
constexpr TileOption kMmaTiles[] = {{128, 1, 2, 1024, 3000}, {64, 1, 3, 960, 2500}};
// A step takes the longer of its arithmetic and its loads from the L2 cache, which a cluster shares.
constexpr TileOption kWgmmaTiles[] = {
    {256, 2, 1, 1024, 2000}, {256, 1, 1, 1080, 2000}, {128, 2, 1, 570, 1200},
    {128, 1, 1, 680, 1200},  {64, 1, 1, 500, 800},
};

constexpr double kLaunchCycles = 5000;
constexpr double kPartialBytesPerCycle = 16;  // For each multiprocessor.
constexpr int kFewestStepsPerSplit = 4;
constexpr int kMostWavesOfSplits = 4;
constexpr int64_t kLongestSum = 1 << 16;
constexpr int64_t kMostPartialSums = int64_t{1} << 26;
// The model ignores latency, which hurts most when multiprocessors stand idle.
constexpr double kBusyShare = 0.9;
constexpr double kIdlePenalty = 1.25;

Engine chooseEngine(const Gemm& problem, const DeviceTraits& device) {
  if (problem.dtype == DType::Float32) return Engine::Simt;
  return device.hopperKernels && suitsTma(problem) ? Engine::Wgmma : Engine::Mma;
}

std::span<const TileOption> tileOptions(Engine engine) {
  if (engine == Engine::Simt) return kSimtTiles;
  if (engine == Engine::Mma) return kMmaTiles;
  return kWgmmaTiles;
}

class Planner {
 public:
  Planner(const Gemm& problem, const DeviceTraits& device)
      : problem_(problem), multiprocessors_(device.multiprocessors), engine_(chooseEngine(problem, device)) {
    if (engine_ == Engine::Wgmma) {
      const PatchedGemm patches(problem);
      tilesDown_ = ceilDiv(patches.rows.count, kTileRows / kPatchSize);
      steps_ = patches.depth.count;
    } else {
      constexpr int kStepBytes = 64;
      tilesDown_ = ceilDiv(problem.m, kTileRows);
      steps_ = ceilDiv(problem.k, kStepBytes / sizeOf(problem.dtype));
    }
  }

  GemmPlan cheapest() {
    const int64_t mostSplits =
        std::max<int64_t>(1, std::min<int64_t>(steps_ / kFewestStepsPerSplit, kMostPartialSums / outputs()));
    const int64_t fewestSplits = std::min(ceilDiv(problem_.k, kLongestSum), mostSplits);
    for (const TileOption& option : tileOptions(engine_)) {
      if (option.clusterSize > std::min<int64_t>(tilesDown_, multiprocessors_)) continue;
      const int64_t tiles = tileCount(planOf(option, 1));
      for (int waves = 0; waves <= kMostWavesOfSplits; ++waves) {
        consider(option, std::clamp(waves * workers(option) / tiles, fewestSplits, mostSplits));
      }
    }
    return best_;
  }

 private:
  int64_t outputs() const { return int64_t{problem_.batch} * problem_.m * problem_.n; }
  int64_t workers(const TileOption& option) const {
    return multiprocessors_ * option.residentBlocks / option.clusterSize;
  }
  int64_t tileCount(const GemmPlan& plan) const {
    return plan.tilesDown * plan.tilesAcross * problem_.batch * plan.splits;
  }

  GemmPlan planOf(const TileOption& option, int64_t splits) const {
    const auto stepsPerSplit = static_cast<int>(ceilDiv(steps_, splits));
    GemmPlan plan{.engine = engine_,
                  .tileColumns = option.columns,
                  .clusterSize = option.clusterSize,
                  .splits = ceilDiv(steps_, stepsPerSplit),
                  .steps = steps_,
                  .stepsPerSplit = stepsPerSplit,
                  .tilesDown = ceilDiv(tilesDown_, option.clusterSize),
                  .tilesAcross = ceilDiv(problem_.n, option.columns)};
    const bool persistent = engine_ == Engine::Wgmma;
    plan.blocks = (persistent ? std::min(tileCount(plan), workers(option)) : tileCount(plan)) * option.clusterSize;
    return plan;
  }

  void consider(const TileOption& option, int64_t splits) {
    const GemmPlan plan = planOf(option, splits);
    const auto waves = static_cast<double>(ceilDiv(tileCount(plan), workers(option)));
    double cycles = waves * (plan.stepsPerSplit * option.stepCycles + option.epilogueCycles);
    if (plan.splits > 1) {
      const double bytes = 2.0 * sizeof(float) * plan.splits * static_cast<double>(outputs());
      cycles += kLaunchCycles + bytes / (kPartialBytesPerCycle * multiprocessors_);
    }
    if (static_cast<double>(plan.blocks) < kBusyShare * multiprocessors_) cycles *= kIdlePenalty;
    if (cycles >= bestCycles_) return;
    bestCycles_ = cycles;
    best_ = plan;
  }

  const Gemm& problem_;
  int multiprocessors_;
  Engine engine_;
  int64_t tilesDown_;
  int steps_;
  GemmPlan best_{};
  double bestCycles_ = std::numeric_limits<double>::infinity();
};

}  // namespace

std::string GemmPlan::name() const {
  const char* engineName = engine == Engine::Simt ? "simt." : (engine == Engine::Mma ? "mma." : "wgmma.");
  return engineName + std::to_string(kTileRows) + "x" + std::to_string(tileColumns) +
         (clusterSize > 1 ? ".cluster" : "") + (splits > 1 ? ".split" : "");
}

DType arithmeticType(DType dtype, const DeviceTraits& device) {
  return dtype == DType::BFloat16 && device.capability < 80 ? DType::Float32 : dtype;
}

GemmPlan planGemm(const Gemm& problem, const DeviceTraits& device) { return Planner(problem, device).cheapest(); }

}  // namespace halfcore::cuda
