#pragma once

#include "core/families/fused.h"
#include "cpu/map_tiles.h"

namespace halfcore {

// Formulas so short that a trip through memory would cost more. No order of operands can change which NaN they give.
// clang-format off
#define HC_CHAINED_FORMULAS(X) \
  X(copy) X(add) X(sub) X(mul) X(div) X(fma) X(minimum) X(maximum) X(clamp) X(where) X(maskedScale) X(neg) X(abs) \
  X(square) X(eq) X(ne) X(lt) X(le) X(relu) X(leakyRelu) X(reluGradient) X(leakyReluGradient) X(clampGradient)
// clang-format on

// A fused launch, lowered to the steps that each tile goes through. A value lives in a *place*: an operand's own
// memory, a buffer of one tile that belongs to the thread, or the registers between one formula and the next.
struct FusedProgram {
  // With the buffers of a usual program, this fits the first-level cache.
  static constexpr int64_t kTileElements = 1024;

  // A number may be needed as a float, as a float that is rounded to odd, and as an integer.
  static constexpr int kMostOperands = 3 * kMaxFusedInputs + kMaxFusedOutputs;
  // An input may be loaded in each of those forms. An instruction is computed, stored, and loaded in two.
  static constexpr int kMostSteps = 3 * kMaxFusedInputs + 4 * kMaxFusedInstructions + 1;
  static constexpr int kMostPlaces = kMostOperands + kMostSteps + 1;

  struct Place {
    enum class Kind : uint8_t {
      Operand,
      Buffer,
      Registers,
      Terms,  // Float32 for the sum, which the caller provides.
    };
    Kind kind;
    DType dtype;
    DType rounding;  // For a formula's float32 result: the dtype that it is rounded to.
    bool isUniform;  // For a gathered input: all its elements in a tile are equal.
    int operand;
    int offset;  // Of a buffer, in bytes.
  };

  struct Step {
    enum class Kind : uint8_t {
      Formula,
      ChainedFormula,
      IntegerFormula,
      Load,   // From any place into dense float32 or int64.
      Store,  // The other way.
    };
    Kind kind;
    int target, sources[kMaxMapInputs];  // Places.
    int formula, arity;
    Coefficients coefficients;
    bool takesLastResult;  // Its first source is still in the registers.
  };

  explicit FusedProgram(const FusedParams& params);
  FusedProgram(const FusedProgram&) = delete;
  FusedProgram& operator=(const FusedProgram&) = delete;

  // At least two dims, of which a tile spans the last two. With a sum, the elements keep their row-major order.
  Extents extents;
  TileShape tile;

  // Numbers are among them, as views of `numbers` with no strides. Unlike a Strided, it costs nothing to construct.
  struct Operand {
    void* data;
    DType dtype;
    int64_t strides[kMaxRank];
    int place;
  };
  FixedList<Operand, kMostOperands> operands;
  FixedList<Place, kMostPlaces> places;
  // The first `gathers` steps load inputs, into buffers that nothing else writes.
  FixedList<Step, kMostSteps> steps;
  int gathers = 0;
  int terms = -1;  // A place, if there is a sum.
  int64_t bufferBytes = 0;

  struct Number {
    float nearest, odd;
    int64_t integer;
  };
  Number numbers[kMaxFusedInputs];
};

}  // namespace halfcore
