#pragma once

#include <array>
#include <compare>
#include <optional>
#include <vector>

#include "core/families/fused.h"
#include "cuda/kernels/common/reduce_plan.h"

namespace halfcore::cuda {

// A fused kernel numbers the elements of the extents in row-major order, and a thread takes a *pack* of neighbours,
// which may straddle rows. So a dense operand moves in whole vectors, whatever the length of a row.
//
// Any other operand finds element i at offset i * step + the sum of (i / period) * jump over the *boundaries*. There is
// a boundary between two dims: its period is the count of the faster dims, and its jump is how far the operand's slower
// stride is from carrying on evenly. Most jumps are zero, and cost nothing.
constexpr int kMaxBoundaries = kMaxRank - 1;
constexpr int kMostStagedTerms = kBlockThreads * ReducePlan::kWidestPack;

// All that a kernel's code depends on. Programs of one structure share a kernel.
struct FusedStructure {
  struct Operand {
    enum class Step : uint8_t { Zero, One, Other };
    bool isNumber;
    DType dtype;
    Step step;
    int vectorWidth;  // So many elements of a pack can move at once.
    unsigned jumps;   // A bit for each boundary whose jump is not zero.
    auto operator<=>(const Operand&) const = default;
  };

  struct Instruction {
    int formula, arity;
    bool integer;
    std::array<int, kMaxMapInputs> sources;
    DType dtype;
    bool isStored;
    std::optional<uint32_t> fixedBeta;  // The bits of a coefficient that decides which code runs.
    auto operator<=>(const Instruction&) const = default;
  };

  struct Sum {
    // Staged packs straddle short lines that are not whole packs. Their results are added from shared memory.
    enum class Packs : uint8_t { AcrossLines, AlongLine, Staged };
    Packs packs;
    DType dtype;
    auto operator<=>(const Sum&) const = default;
  };

  int packWidth;
  bool hasTail;                   // Some elements follow the last whole pack.
  std::vector<int> unbrokenRuns;  // For each boundary: a pack can cross it only after a multiple of so many elements.
  std::vector<Operand> operands;  // The inputs, and then the outputs.
  int inputCount;
  std::vector<Instruction> instructions;
  std::optional<Sum> sum;
  auto operator<=>(const FusedStructure&) const = default;

  const char* kernelName() const { return sum ? "fusedSum" : "fusedMap"; }
};

// The kernel's parameter. Offsets count elements, and wrap in 32 bits.
struct FusedArguments {
  struct Operand {
    int64_t addressOrInteger;
    float number;
    uint32_t step;
    uint32_t jumps[kMaxBoundaries];
  };

  // i / period is the high word of i * multiplier, shifted right.
  struct Boundary {
    uint32_t multiplier, shift;
  };

  // As in a ReducePlan.
  struct Sum {
    void* out;
    float* partials;
    uint32_t* arrivals;
    ReducePlan::Ending ending;
    float scale;
    uint32_t lineCount, length, inner;
    uint32_t neighbourShift, laneShift;
    uint32_t chunkLength, chunks;
  };

  uint32_t count;
  Boundary boundaries[kMaxBoundaries];
  Sum sum;
  Operand operands[kMaxFusedInputs + kMaxFusedOutputs];
  Coefficients coefficients[kMaxFusedInstructions];
};

struct FusedPlan {
  FusedStructure structure;
  FusedArguments arguments;
  int64_t blocks;
};

// Whether the count and every offset fit a kernel's 32 bits, as the two below require.
bool fitsFusedKernel(const FusedParams& params);

FusedPlan planFusedMap(const FusedParams& params);
FusedPlan planFusedSum(const FusedParams& params, const ReducePlan& order, float* partials, uint32_t* arrivals);

}  // namespace halfcore::cuda
