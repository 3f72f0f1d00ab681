#include "cuda/kernels/gemm/plan.h"

#include <cstdlib>
#include <limits>
#include <vector>

#include "cuda/kernels/hopper/patches.h"

namespace halfcore::cuda {
namespace {

// Costs are in cycles of a multiprocessor. They follow from the cards' published rates, and only rank the plans.
struct TileOption {
  TileKind shape;
  int residentBlocks;  // On one multiprocessor, sharing it.
  double stepCycles, epilogueCycles;
};

// A wgmma step takes the longer of its arithmetic and its loads from the L2 cache, which a cluster shares.
constexpr TileOption kTileOptions[] = {
    {{Engine::Simt, 64}, 2, 2400, 4000},
    {{Engine::Mma, 128}, 2, 1024, 3000},
    {{Engine::Mma, 64}, 3, 960, 2500},
    {{Engine::Wgmma, 256, 2}, 1, 1024, 2000},
    {{Engine::Wgmma, 256}, 1, 1080, 2000},
    {{Engine::Wgmma, 128, 2}, 1, 570, 1200},
    {{Engine::Wgmma, 128}, 1, 680, 1200},
    {{Engine::Wgmma, 64}, 1, 500, 800},
    {{Engine::Wgmma, 128, 2, true}, 1, 570, 1200},
    {{Engine::Wgmma, 128, 1, true}, 1, 680, 1200},
    {{Engine::Wgmma, 64, 1, true}, 1, 500, 800},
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
// A weight gradient over this many pixels is split until no multiprocessor is idle, unless that costs this much more.
constexpr int kPixelsThatFillChip = 4096;
constexpr double kWeightGradientIdlePenalty = 1.5;

Engine fastestEngine(const Gemm& problem, const DeviceTraits& device) {
  if (problem.dtype == DType::Float32) return Engine::Simt;
  return device.hopperKernels && suitsTma(problem) ? Engine::Wgmma : Engine::Mma;
}

// The plans of one engine, and what each would cost.
class Planner {
 public:
  Planner(const Gemm& problem, int multiprocessors, Engine engine)
      : problem_(problem), multiprocessors_(multiprocessors), engine_(engine) {
    if (engine == Engine::Wgmma) {
      const PatchedGemm patches(problem);
      tilesDown_ = ceilDiv(patches.rows.count, kTileRows / kPatchSize);
      steps_ = patches.depth.count;
    } else {
      constexpr int kStepBytes = 64;
      tilesDown_ = ceilDiv(problem.m, kTileRows);
      steps_ = ceilDiv(problem.k, kStepBytes / sizeOf(problem.dtype));
    }
  }

  // Calls visit(plan, cycles).
  template <class Visit>
  void forEachPlan(Visit visit) const {
    const int64_t mostSplits =
        std::max<int64_t>(1, std::min<int64_t>(steps_ / kFewestStepsPerSplit, kMostPartialSums / outputs()));
    const int64_t fewestSplits = std::min(ceilDiv(problem_.k, kLongestSum), mostSplits);
    for (const TileOption& option : kTileOptions) {
      if (option.shape.engine != engine_) continue;
      if (option.shape.clusterSize > std::min<int64_t>(tilesDown_, multiprocessors_)) continue;
      const auto offer = [&](int64_t even, int tailSteps) {
        const GemmPlan plan = planOf(option, StepSplits(steps_, static_cast<int>(even), tailSteps));
        visit(plan, cyclesOf(option, plan));
      };
      offer(fewestSplits, 0);
      for (int waves = 1; waves <= kMostWavesOfSplits; ++waves) {
        offer(std::clamp(std::max<int64_t>(2, waves * workers(option) / tiles(option)), fewestSplits, mostSplits), 0);
      }
      const auto [even, spare] = std::div(workers(option), tiles(option));
      if (isPersistent() && spare > 0 && even >= fewestSplits && even < mostSplits) offer(even, tailStepsFor(option));
    }
  }

 private:
  bool isPersistent() const { return engine_ == Engine::Wgmma; }
  int64_t outputs() const { return int64_t{problem_.batch} * problem_.m * problem_.n; }
  int64_t workers(const TileOption& option) const {
    return multiprocessors_ * option.residentBlocks / option.shape.clusterSize;
  }
  int64_t tilesDown(const TileOption& option) const { return ceilDiv(tilesDown_, option.shape.clusterSize); }
  int64_t tilesAcross(const TileOption& option) const { return ceilDiv(problem_.n, option.shape.columns); }
  // Of one split.
  int64_t tiles(const TileOption& option) const { return tilesDown(option) * tilesAcross(option) * problem_.batch; }

  GemmPlan planOf(const TileOption& option, StepSplits splits) const {
    const int64_t parts = tiles(option) * splits.count();
    return {.tile = option.shape,
            .splits = splits,
            .tilesDown = tilesDown(option),
            .tilesAcross = tilesAcross(option),
            .blocks = (isPersistent() ? std::min(parts, workers(option)) : parts) * option.shape.clusterSize,
            .soloWorkers = splits.tailSteps() > 0 ? static_cast<int>(tiles(option) * splits.even()) : 0};
  }

  // For a worker that takes `count` tiles, one after another.
  double workerCycles(const TileOption& option, int64_t count, int steps, bool isSplit) const {
    const bool storesFloats = isSplit || problem_.out.array.dtype == DType::Float32;
    const double store = option.epilogueCycles * (storesFloats ? 2 : 1);
    const double multiply = steps * option.stepCycles;
    if (!option.shape.takesTurns) return static_cast<double>(count) * (multiply + store);
    // One consumer alone takes twice as long to store, which the other's multiplies hide as far as they last.
    return multiply + 2 * store + static_cast<double>(count - 1) * std::max(multiply, multiply / 2 + store);
  }

  double tailCycles(const TileOption& option, int tailSteps) const {
    return workerCycles(option, ceilDiv(tiles(option), workers(option) % tiles(option)), tailSteps, true);
  }

  // Equal splits leave some workers spare. Those take the end of every tile's sum: the most that keeps nobody waiting.
  int tailStepsFor(const TileOption& option) const {
    const auto even = static_cast<int>(workers(option) / tiles(option));
    int fits = 1;
    for (int tooLong = steps_ / (even + 1) + 1; tooLong - fits > 1;) {
      const int tried = (fits + tooLong) / 2;
      const bool isInTime = tailCycles(option, tried) <= workerCycles(option, 1, ceilDiv(steps_ - tried, even), true);
      (isInTime ? fits : tooLong) = tried;
    }
    return fits;
  }

  double cyclesOf(const TileOption& option, const GemmPlan& plan) const {
    const StepSplits& splits = plan.splits;
    const int64_t waves = ceilDiv(tiles(option) * splits.even(), workers(option));
    double cycles = workerCycles(option, waves, splits.stepsOf(0), plan.isSplit());
    if (splits.tailSteps() > 0) cycles = std::max(cycles, tailCycles(option, splits.tailSteps()));
    if (plan.isSplit()) {
      const double bytes = 2.0 * sizeof(float) * splits.count() * static_cast<double>(outputs());
      cycles += kLaunchCycles + bytes / (kPartialBytesPerCycle * multiprocessors_);
    }
    if (problem_.isWeightGradient && problem_.k >= kPixelsThatFillChip && plan.blocks < multiprocessors_)
      return cycles * kWeightGradientIdlePenalty;
    return static_cast<double>(plan.blocks) < kBusyShare * multiprocessors_ ? cycles * kIdlePenalty : cycles;
  }

  const Gemm& problem_;
  int multiprocessors_;
  Engine engine_;
  int64_t tilesDown_;
  int steps_;
};

// The cheapest plan of that name, on any engine that can take the problem.
GemmPlan namedPlan(const Gemm& problem, const DeviceTraits& device, const std::string& name) {
  std::vector<std::pair<GemmPlan, double>> plans;
  const auto list = [&](Engine engine) {
    const auto before = static_cast<ptrdiff_t>(plans.size());
    Planner(problem, device.multiprocessors, engine).forEachPlan([&](const GemmPlan& plan, double cycles) {
      plans.emplace_back(plan, cycles);
    });
    std::stable_sort(plans.begin() + before, plans.end(), [](auto& a, auto& b) { return a.second < b.second; });
  };
  const Engine fastest = fastestEngine(problem, device);
  list(fastest);
  if (fastest == Engine::Wgmma) list(Engine::Mma);

  std::vector<std::string> names;
  std::string listed;
  for (const auto& [plan, cycles] : plans) {
    if (plan.name() == name) return plan;
    if (std::ranges::find(names, plan.name()) != names.end()) continue;
    listed += (names.empty() ? "" : ", ") + plan.name();
    names.push_back(plan.name());
  }
  throw Error(Error::Code::Argument, "the plan " + name + " does not suit this product; these do: " + listed);
}

}  // namespace

std::string GemmPlan::name() const {
  const char* engine = tile.engine == Engine::Simt ? "simt." : (tile.engine == Engine::Mma ? "mma." : "wgmma.");
  return engine + std::to_string(kTileRows) + "x" + std::to_string(tile.columns) + (tile.takesTurns ? ".turns" : "") +
         (tile.clusterSize > 1 ? ".cluster" : "") + (isSplit() ? ".split" : "") +
         (splits.tailSteps() > 0 ? ".tail" : "");
}

DType arithmeticType(DType dtype, const DeviceTraits& device) {
  return dtype == DType::BFloat16 && device.capability < 80 ? DType::Float32 : dtype;
}

GemmPlan planGemm(const Gemm& problem, DeviceTraits device, const PlanRequest& request) {
  if (request.multiprocessors > 0) device.multiprocessors = request.multiprocessors;
  if (*request.name != '\0') return namedPlan(problem, device, request.name);
  GemmPlan best{};
  double bestCycles = std::numeric_limits<double>::infinity();
  const Planner planner(problem, device.multiprocessors, fastestEngine(problem, device));
  planner.forEachPlan([&](const GemmPlan& plan, double cycles) {
    if (cycles >= bestCycles) return;
    best = plan;
    bestCycles = cycles;
  });
  return best;
}

}  // namespace halfcore::cuda
