#include "cuda/kernels/fused/plan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "math/convert.h"
#include "math/elementwise.h"

namespace halfcore::cuda {
namespace {

constexpr int kWidestPack = ReducePlan::kWidestPack;
// What one block can take gains nothing from packs, and without them there is an eighth of the code to compile.
constexpr int kMostWithoutPacks = kBlockThreads;

// The inputs, and then the outputs. A number has null data, and strides of zero.
std::vector<const Strided*> viewsOf(const FusedParams& params) {
  std::vector<const Strided*> views;
  for (const MapInput& input : params.inputs) views.push_back(&input.view);
  for (const Strided& output : params.outputs) views.push_back(&output);
  return views;
}

// The operands' steps and jumps, without the dims of size 1 and the boundaries at which no operand jumps.
class Addressing {
 public:
  explicit Addressing(const FusedParams& params) : views(viewsOf(params)), extents_(params.extents) {
    int64_t period = 1;
    for (int dim = extents_.rank - 1, faster = -1; dim >= 0; --dim) {
      if (extents_.sizes[dim] == 1) continue;
      if (faster < 0) {
        fastestDim_ = dim;
      } else if (const Boundary boundary{period, dim, faster};
                 std::ranges::any_of(views, [&](const Strided* view) { return jumpOf(*view, boundary) != 0; })) {
        boundaries.push_back(boundary);
      }
      period *= extents_.sizes[dim];
      faster = dim;
    }
  }

  struct Boundary {
    int64_t period;
    int slowerDim, fasterDim;
  };

  int64_t stepOf(const Strided& view) const { return fastestDim_ < 0 ? 0 : view.strides[fastestDim_]; }

  int64_t jumpOf(const Strided& view, const Boundary& boundary) const {
    return view.strides[boundary.slowerDim] - extents_.sizes[boundary.fasterDim] * view.strides[boundary.fasterDim];
  }

  // The widest pack that always lies side by side in the view's memory, aligned for the widest vectors that it holds.
  int contiguousWidth(const Strided& view) const {
    if (stepOf(view) != 1) return 1;
    const int bytes = sizeOf(view.dtype);
    int64_t misfits = isAligned(view.data, kVectorBytes) ? 0 : reinterpret_cast<intptr_t>(view.data) / bytes;
    for (const Boundary& boundary : boundaries) {
      if (const int64_t jump = jumpOf(view, boundary); jump != 0) misfits |= jump | boundary.period;
    }
    return static_cast<int>(std::gcd(misfits, kWidestPack));
  }

  std::vector<const Strided*> views;
  std::vector<Boundary> boundaries;

 private:
  const Extents& extents_;
  int fastestDim_ = -1;
};

// Exact for dividends below 2^31, as in Granlund and Montgomery's "Division by Invariant Integers using
// Multiplication".
FusedArguments::Boundary dividerFor(int64_t period) {
  const int shift = ceilLog2(period) - 1;
  return {static_cast<uint32_t>(ceilDiv(int64_t{1} << (32 + shift), period)), static_cast<uint32_t>(shift)};
}

// At the usual gammas, a focal loss has no use for pow, which is half of its code.
std::optional<uint32_t> fixedBetaOf(const FusedInstruction& instruction) {
  using enum math::Formula;
  const auto formula = static_cast<math::Formula>(instruction.formula);
  const bool isFocal = formula == focalLoss || formula == focalLossGradient || formula == focalTargetGradient;
  const float gamma = instruction.coefficients.beta;
  return isFocal && (gamma == 2 || gamma == 1.5f) ? std::optional(std::bit_cast<uint32_t>(gamma)) : std::nullopt;
}

void describeInstructions(const FusedParams& params, FusedPlan& plan) {
  const auto dtypeOf = [&](int value) {
    const int inputs = params.inputs.count;
    return value < inputs ? params.inputs[value].view.dtype : params.instructions[value - inputs].dtype;
  };
  for (const FusedInstruction& instruction : params.instructions) {
    // A float holds a byte exactly, and spares a conversion from 64 bits, which is slow on most cards.
    const bool widensBytes = static_cast<math::Formula>(instruction.formula) == math::Formula::copy &&
                             sizeOf(dtypeOf(instruction.a)) == 1 && isFloat(instruction.dtype);
    plan.arguments.coefficients[plan.structure.instructions.size()] = instruction.coefficients;
    plan.structure.instructions.push_back({instruction.formula,
                                           instruction.arity,
                                           instruction.integer && !widensBytes,
                                           {instruction.a, instruction.b, instruction.c},
                                           instruction.dtype,
                                           instruction.isStored,
                                           fixedBetaOf(instruction)});
  }
}

void describeOperands(const FusedParams& params, const Addressing& addressing, FusedPlan& plan) {
  using Step = FusedStructure::Operand::Step;
  for (size_t index = 0; index < addressing.views.size(); ++index) {
    const Strided& view = *addressing.views[index];
    FusedStructure::Operand& operand = plan.structure.operands.emplace_back();
    FusedArguments::Operand& argument = plan.arguments.operands[index];
    if (view.data == nullptr) {
      const double number = params.inputs[static_cast<int>(index)].constant;
      operand.isNumber = true;
      argument = {math::truncate(number, INT64_MAX), static_cast<float>(number)};
      continue;
    }
    const int64_t step = addressing.stepOf(view);
    operand.dtype = view.dtype;
    operand.step = step == 0 ? Step::Zero : (step == 1 ? Step::One : Step::Other);
    operand.vectorWidth =
        std::min({addressing.contiguousWidth(view), plan.structure.packWidth, kVectorBytes / sizeOf(view.dtype)});
    argument = {reinterpret_cast<intptr_t>(view.data), 0, static_cast<uint32_t>(step)};
    for (size_t boundary = 0; boundary < addressing.boundaries.size(); ++boundary) {
      argument.jumps[boundary] = addressing.jumpOf(view, addressing.boundaries[boundary]);
      if (argument.jumps[boundary] != 0) operand.jumps |= 1U << boundary;
    }
  }
}

FusedPlan planPacks(const FusedParams& params, const Addressing& addressing, int packWidth) {
  const int64_t count = params.extents.count();
  FusedPlan plan{};
  plan.structure.packWidth = packWidth;
  plan.structure.hasTail = count % packWidth != 0;
  plan.structure.inputCount = params.inputs.count;
  plan.arguments.count = count;
  for (const Addressing::Boundary& boundary : addressing.boundaries) {
    plan.arguments.boundaries[plan.structure.unbrokenRuns.size()] = dividerFor(boundary.period);
    plan.structure.unbrokenRuns.push_back(static_cast<int>(std::gcd(boundary.period, packWidth)));
  }
  describeOperands(params, addressing, plan);
  describeInstructions(params, plan);
  return plan;
}

int packWidthOfMap(const FusedParams& params, const Addressing& addressing) {
  if (params.extents.count() <= kMostWithoutPacks) return 1;
  const bool movesNarrowElements = std::ranges::any_of(
      addressing.views, [&](const Strided* view) { return addressing.stepOf(*view) != 0 && sizeOf(view->dtype) < 4; });
  int width = movesNarrowElements ? kWidestPack : kWidestPack / 2;
  // The L1 cache gathers a pack that is loaded in pieces, but each piece of a store would go to L2 on its own.
  for (const Strided& output : params.outputs) width = std::min(width, addressing.contiguousWidth(output));
  return width;
}

FusedStructure::Sum::Packs packsOfSum(const FusedParams& params, const ReducePlan& order) {
  using enum FusedStructure::Sum::Packs;
  if (order.lines.inner > 1) return AcrossLines;
  const int64_t span = order.tiling.linesPerBlock() * order.lines.length;
  const bool blocksAreWholePacks = span % kWidestPack == 0 && span <= kMostStagedTerms;
  return order.width == 1 && blocksAreWholePacks && params.extents.count() > kMostWithoutPacks ? Staged : AlongLine;
}

}  // namespace

bool fitsFusedKernel(const FusedParams& params) {
  const Extents& extents = params.extents;
  return extents.count() <= INT32_MAX && std::ranges::all_of(viewsOf(params), [&](const Strided* view) {
           int64_t reach = kWidestPack;  // A pack's lanes are added to its offset last.
           for (int dim = 0; dim < extents.rank; ++dim)
             reach += std::abs((extents.sizes[dim] - 1) * view->strides[dim]);
           return reach <= INT32_MAX;
         });
}

FusedPlan planFusedMap(const FusedParams& params) {
  const Addressing addressing(params);
  const int width = packWidthOfMap(params, addressing);
  const int64_t count = params.extents.count();
  FusedPlan plan = planPacks(params, addressing, width);
  plan.blocks = ceilDiv(count / width + count % width, kBlockThreads);
  return plan;
}

FusedPlan planFusedSum(const FusedParams& params, const ReducePlan& order, float* partials, uint32_t* arrivals) {
  const LineTiling& tiling = order.tiling;
  const auto packs = packsOfSum(params, order);
  const int width = packs == FusedStructure::Sum::Packs::Staged ? kWidestPack : order.width;
  FusedPlan plan = planPacks(params, Addressing(params), width);
  plan.structure.sum = {packs, params.sum.out.dtype};
  plan.blocks = tiling.blocks();

  FusedArguments::Sum& sum = plan.arguments.sum;
  sum.out = params.sum.out.data;
  sum.partials = partials;
  sum.arrivals = arrivals;
  sum.ending = order.ending;
  sum.scale = params.sum.scale;
  sum.lineCount = tiling.lines.outer * tiling.lines.inner;
  sum.length = tiling.lines.length;
  sum.inner = tiling.lines.inner;
  sum.neighbourShift = tiling.neighbourShift;
  sum.laneShift = tiling.laneShift;
  sum.chunkLength = tiling.chunkLength;
  sum.chunks = tiling.chunks.divisor();
  return plan;
}

}  // namespace halfcore::cuda
