#include "cpu/fused_program.h"

#include <algorithm>

#include "math/convert.h"
#include "math/elementwise.h"

namespace halfcore {
namespace {

using Place = FusedProgram::Place;
using Step = FusedProgram::Step;

constexpr int kNone = -1;
constexpr int kMostValues = kMaxFusedInputs + kMaxFusedInstructions;

Step::Kind kindOf(const FusedInstruction& instruction) {
  if (instruction.integer) return Step::Kind::IntegerFormula;
  switch (static_cast<math::Formula>(instruction.formula)) {
#define HC_CASE(name) case math::Formula::name:
    HC_CHAINED_FORMULAS(HC_CASE)
#undef HC_CASE
    return Step::Kind::ChainedFormula;
    default:
      return Step::Kind::Formula;
  }
}

// The operands over the dims that the program walks.
struct Geometry {
  Extents extents;
  TileShape tile;
  FixedList<MapInput, kMaxFusedInputs> inputs;
  FixedList<Strided, kMaxFusedOutputs> outputs;

  explicit Geometry(const FusedParams& params)
      : extents(params.extents), inputs(params.inputs), outputs(params.outputs) {
    Strided rowMajor;
    FixedList<Strided*, 1 + kMaxFusedInputs + kMaxFusedOutputs> views;
    views[views.count++] = &rowMajor;
    for (MapInput& input : inputs) views[views.count++] = &input.view;
    for (Strided& output : outputs) views[views.count++] = &output;

    const bool sums = params.sum.out.data != nullptr;
    if (sums) {
      int64_t stride = 1;
      for (int dim = extents.rank - 1; dim >= 0; stride *= extents.sizes[dim--]) rowMajor.strides[dim] = stride;
      coalesce(extents, {views.begin(), views.end()});
    }
    const TileChoice choice = sums ? chooseRowMajorTile(extents, FusedProgram::kTileElements)
                                   : chooseTile(extents, inputs.begin(), inputs.count, FusedProgram::kTileElements);
    tile = choice.shape;

    // Brings the rows' dim next to the columns'. At rank 1, that is a new dim.
    const auto arrange = [&](int64_t* perDim, int64_t ofNewDim) {
      if (choice.rowDim >= 0) {
        std::rotate(perDim + choice.rowDim, perDim + choice.rowDim + 1, perDim + extents.rank - 1);
      } else {
        perDim[1] = perDim[0];
        perDim[0] = ofNewDim;
      }
    };
    arrange(extents.sizes, 1);
    for (Strided* view : views) arrange(view->strides, 0);
    extents.rank = std::max(extents.rank, 2);
  }
};

// Turns each instruction into what a map would do to a tile: load the inputs that are not dense floats, apply the
// formula, and store the result if it is not dense floats.
class Lowering {
 public:
  Lowering(const FusedParams& params, const Geometry& geometry, FusedProgram& program)
      : params_(params), geometry_(geometry), program_(program) {}

  void run() {
    const int inputs = params_.inputs.count;
    for (int input = 0; input < inputs; ++input) {
      const Strided& view = geometry_.inputs[input].view;
      if (view.data != nullptr) values_[input].home = addOperand(view);
    }
    // Inputs come first, before any store can change them.
    int sources[kMaxFusedInstructions][kMaxMapInputs] = {};
    forEachSource([&](int index, int position, int value) {
      if (value < inputs) sources[index][position] = gather(value, params_.instructions[index]);
    });
    program_.gathers = program_.steps.count;

    int stored = 0;
    for (int index = 0; index < params_.instructions.count; ++index) {
      const FusedInstruction& instruction = params_.instructions[index];
      for (int position = 0; position < kMaxMapInputs; ++position) {
        const int value = sourceOf(instruction, position);
        int& source = sources[index][position];
        if (position >= instruction.arity) source = sources[index][0];
        if (position < instruction.arity && value >= inputs) source = loaded(values_[value], instruction.integer);
      }
      const int output = instruction.isStored ? addOperand(geometry_.outputs[stored++]) : kNone;
      values_[inputs + index].home = compute(instruction, sources[index], output);
    }
    if (params_.sum.out.data != nullptr) addTerms(values_[inputs + params_.instructions.count - 1].home);
  }

 private:
  // Where a value is in its own dtype, and in the forms that formulas take.
  struct Value {
    int home = kNone;
    int floats = kNone, oddFloats = kNone, integers = kNone;
  };

  static int sourceOf(const FusedInstruction& instruction, int position) {
    return position == 0 ? instruction.a : (position == 1 ? instruction.b : instruction.c);
  }

  template <class Body>
  void forEachSource(const Body& body) const {
    for (int index = 0; index < params_.instructions.count; ++index) {
      const FusedInstruction& instruction = params_.instructions[index];
      for (int position = 0; position < instruction.arity; ++position) {
        body(index, position, sourceOf(instruction, position));
      }
    }
  }

  int addPlace(const Place& place) {
    program_.places[program_.places.count] = place;
    return program_.places.count++;
  }

  int addBuffer(DType dtype, DType rounding = DType::Float32) {
    return addPlace({Place::Kind::Buffer, dtype, rounding, false, kNone, kNone});
  }

  int addOperand(const Strided& view) {
    const int index = program_.operands.count++;
    FusedProgram::Operand& operand = program_.operands[index];
    operand.data = view.data;
    operand.dtype = view.dtype;
    std::ranges::copy(view.strides, operand.strides);
    return operand.place = addPlace({Place::Kind::Operand, view.dtype, DType::Float32, false, index, kNone});
  }

  int addMove(Step::Kind kind, int source, int target) {
    program_.steps[program_.steps.count++] = {kind, target, {source, source, source}, 0, 1, {}, false};
    return target;
  }

  // Of an operand, over a whole row of the extents.
  TileView viewOf(int place) const {
    const FusedProgram::Operand& operand = program_.operands[program_.places[place].operand];
    const int last = program_.extents.rank - 1;
    return {operand.data, operand.dtype, program_.tile.rows == 1 ? 0 : operand.strides[last - 1],
            operand.strides[last]};
  }

  bool isDenseFloats(int place) const {
    // A chain that read halves from a buffer could overwrite them ahead of itself, with a later result of its own.
    if (program_.places[place].kind != Place::Kind::Operand) return program_.places[place].dtype == DType::Float32;
    const bool spansRows = program_.tile.columns == program_.extents.sizes[program_.extents.rank - 1];
    return viewOf(place).isDenseFloats(program_.tile) && (spansRows || program_.tile.rows == 1);
  }

  // Whether some instruction reads the input after another has stored over it.
  bool isOverwrittenEarly(int input) const {
    const void* data = geometry_.inputs[input].view.data;
    int writer = params_.instructions.count;
    for (int index = 0, stored = 0; index < writer; ++index) {
      if (params_.instructions[index].isStored && geometry_.outputs[stored++].data == data) writer = index;
    }
    if (writer == params_.instructions.count) return false;
    bool isReadLater = false;
    forEachSource([&](int index, int, int value) { isReadLater |= value == input && index > writer; });
    return isReadLater;
  }

  int gather(int input, const FusedInstruction& reader) {
    Value& value = values_[input];
    const bool isNumber = value.home == kNone;
    // As in a map, a number that is only being stored rounds straight to the result's dtype.
    const bool isOdd =
        isNumber && static_cast<math::Formula>(reader.formula) == math::Formula::copy && isHalf(reader.dtype);
    int& form = reader.integer ? value.integers : (isOdd ? value.oddFloats : value.floats);
    if (form != kNone) return form;
    int source = value.home;
    if (isNumber) {
      const double constant = geometry_.inputs[input].constant;
      FusedProgram::Number& number = program_.numbers[input];
      number = {static_cast<float>(constant), math::narrowToOdd(constant), math::truncate(constant, INT64_MAX)};
      source = addOperand(reader.integer ? Strided{&number.integer, DType::Int64}
                                         : Strided{isOdd ? &number.odd : &number.nearest, DType::Float32});
    }
    if (!reader.integer && isDenseFloats(source) && !isOverwrittenEarly(input)) return form = source;
    form = addMove(Step::Kind::Load, source, addBuffer(reader.integer ? DType::Int64 : DType::Float32));
    const TileView view = viewOf(source);
    program_.places[form].isUniform = !reader.integer && view.rowStride == 0 && view.columnStride == 0;
    return form;
  }

  int loaded(Value& value, bool asIntegers) {
    int& form = asIntegers ? value.integers : value.floats;
    if (form != kNone) return form;
    if (!asIntegers && isDenseFloats(value.home)) return form = value.home;
    return form = addMove(Step::Kind::Load, value.home, addBuffer(asIntegers ? DType::Int64 : DType::Float32));
  }

  // Returns the result's home, which is `output` if there is one.
  int compute(const FusedInstruction& instruction, const int (&sources)[kMaxMapInputs], int output) {
    const auto applyInto = [&](int target) {
      program_.steps[program_.steps.count++] = {kindOf(instruction),
                                                target,
                                                {sources[0], sources[1], sources[2]},
                                                instruction.formula,
                                                instruction.arity,
                                                instruction.coefficients,
                                                false};
      return target;
    };
    if (!instruction.integer && isFloat(instruction.dtype)) {
      if (output == kNone) return applyInto(addBuffer(DType::Float32, instruction.dtype));
      if (isDenseFloats(output)) return applyInto(output);
    }
    const int result = applyInto(addBuffer(instruction.integer ? DType::Int64 : DType::Float32));
    return addMove(Step::Kind::Store, result, output != kNone ? output : addBuffer(instruction.dtype));
  }

  void addTerms(int home) {
    Place& place = program_.places[home];
    if (place.kind == Place::Kind::Buffer && place.dtype == DType::Float32) {
      place.kind = Place::Kind::Terms;
      program_.terms = home;
    } else {
      const int terms = addPlace({Place::Kind::Terms, DType::Float32, DType::Float32, false, kNone, kNone});
      program_.terms = addMove(Step::Kind::Load, home, terms);
    }
  }

  const FusedParams& params_;
  const Geometry& geometry_;
  FusedProgram& program_;
  Value values_[kMostValues];
};

// A result that only the next formula of its chain reads, as its first source, needs no buffer.
void keepInRegisters(FusedProgram& program) {
  int readsOfMemory[FusedProgram::kMostPlaces];
  std::fill_n(readsOfMemory, program.places.count, 0);
  const Step* last = nullptr;
  for (Step& step : program.steps) {
    // A half is rounded only as it is stored.
    step.takesLastResult = step.kind == Step::Kind::ChainedFormula && last != nullptr &&
                           last->kind == Step::Kind::ChainedFormula && last->target == step.sources[0] &&
                           program.places[last->target].dtype == DType::Float32;
    for (int position = step.takesLastResult ? 1 : 0; position < step.arity; ++position) {
      ++readsOfMemory[step.sources[position]];
    }
    last = &step;
  }
  for (const Step& step : program.steps) {
    Place& target = program.places[step.target];
    if (step.kind == Step::Kind::ChainedFormula && target.kind == Place::Kind::Buffer &&
        readsOfMemory[step.target] == 0) {
      target.kind = Place::Kind::Registers;
    }
  }
}

// Gives each buffer its offset. Those of results are used again once they are dead, to stay within the cache.
void layOutBuffers(FusedProgram& program) {
  int lastUses[FusedProgram::kMostPlaces];
  for (int index = 0; index < program.steps.count; ++index) {
    lastUses[program.steps[index].target] = index;
    for (const int source : program.steps[index].sources) lastUses[source] = index;
  }
  const auto bytesOf = [](const Place& place) {
    return FusedProgram::kTileElements * (place.dtype == DType::Int64 ? sizeof(int64_t) : sizeof(float));
  };
  const auto append = [&](Place& place, int64_t bytes) {
    place.offset = static_cast<int>(program.bufferBytes);
    program.bufferBytes += bytes;
  };

  FixedList<int, FusedProgram::kMostSteps> tenants;  // The latest place at each offset.
  for (int index = program.gathers; index < program.steps.count; ++index) {
    const Step& step = program.steps[index];
    Place& target = program.places[step.target];
    if (target.kind != Place::Kind::Buffer) continue;
    int* const vacated = std::ranges::find_if(tenants, [&](int tenant) {
      const Place& place = program.places[tenant];
      const bool isInPlace = step.kind == Step::Kind::Formula || step.kind == Step::Kind::ChainedFormula;
      return bytesOf(place) == bytesOf(target) && lastUses[tenant] < index + (isInPlace ? 1 : 0);
    });
    if (vacated == tenants.end()) {
      append(target, bytesOf(target));
      ++tenants.count;
    } else {
      target.offset = program.places[*vacated].offset;
    }
    *vacated = step.target;
  }
  for (int index = 0; index < program.gathers; ++index) {
    Place& target = program.places[program.steps[index].target];
    append(target, bytesOf(target));
  }
}

}  // namespace

FusedProgram::FusedProgram(const FusedParams& params) {
  const Geometry geometry(params);
  extents = geometry.extents;
  tile = geometry.tile;
  Lowering(params, geometry, *this).run();
  keepInRegisters(*this);
  layOutBuffers(*this);
}

}  // namespace halfcore
