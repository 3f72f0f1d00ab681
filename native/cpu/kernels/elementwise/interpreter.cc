#include "cpu/kernels/elementwise/interpreter.h"

namespace halfcore::HC_ISA {

using Place = FusedProgram::Place;
using Step = FusedProgram::Step;

Interpreter::Interpreter(const FusedProgram& program, char* buffers) : program_(program) {
  for (int index = 0; index < program.places.count; ++index) {
    const Place& place = program.places[index];
    char* data = place.kind == Place::Kind::Buffer ? buffers + place.offset : nullptr;
    places_[index] = {data, place.dtype, place.isUniform, place.rounding, place.kind == Place::Kind::Buffer};
  }
  for (int index = 0; index < program.gathers; ++index) held_[index] = {};
  linkFormulas();
}

void Interpreter::linkFormulas() {
  const auto isChained = [&](int index) HC_LAMBDA {
    return index >= program_.gathers && index < program_.steps.count &&
           program_.steps[index].kind == Step::Kind::ChainedFormula;
  };
  for (int index = program_.gathers; index < program_.steps.count; ++index) {
    const Step& step = program_.steps[index];
    if (!isChained(index) || !isChained(index - 1)) stages_[stages_.count++] = {&step, chains_.open()};
    if (!isChained(index)) continue;
    const auto& [a, b, c] = step.sources;
    const Place& target = program_.places[step.target];
    chains_.add({step.formula,
                 step.arity,
                 step.coefficients,
                 {step.takesLastResult ? nullptr : &places_[a], &places_[b], &places_[c]},
                 target.rounding,
                 target.kind == Place::Kind::Registers ? nullptr : &places_[step.target]});
    if (!isChained(index + 1)) chains_.close();
  }
}

void Interpreter::move(const Step& step, TileShape shape) {
  const bool loads = step.kind == Step::Kind::Load;
  const int far = loads ? step.sources[0] : step.target;
  const FormulaOperand& dense = places_[loads ? step.target : step.sources[0]];
  TileView view{places_[far].data, places_[far].dtype, shape.columns, 1};
  if (program_.places[far].kind == Place::Kind::Operand) {
    const int64_t* strides = program_.operands[program_.places[far].operand].strides + program_.extents.rank - 2;
    view.rowStride = strides[0];
    view.columnStride = strides[1];
  }
  const auto moveAs = [&](auto* values)
                          HC_LAMBDA { loads ? loadTile(view, shape, values) : storeTile(view, shape, values); };
  dense.dtype == DType::Int64 ? moveAs(static_cast<int64_t*>(dense.data)) : moveAs(static_cast<float*>(dense.data));
}

void Interpreter::runTile(TileShape shape) {
  for (int index = 0; index < program_.gathers; ++index) {
    const Step& step = program_.steps[index];
    const TileShape needed = places_[step.target].isUniform ? TileShape{1, kBundle} : shape;
    if (held_[index].changeTo(places_[step.sources[0]].data, needed)) move(step, needed);
  }
  const int64_t count = shape.count();
  for (const Stage& stage : stages_) {
    const Step& step = *stage.step;
    const auto& [a, b, c] = step.sources;
    if (step.kind == Step::Kind::ChainedFormula) {
      chains_.run(stage.chain, count);
    } else if (step.kind == Step::Kind::Formula) {
      kFormulaLoops[step.formula](places_[a], places_[b], places_[c], places_[step.target], count, step.coefficients);
    } else if (step.kind == Step::Kind::IntegerFormula) {
      const auto integers = [&](int place) HC_LAMBDA { return static_cast<int64_t*>(places_[place].data); };
      applyIntegerFormula(step.formula, integers(a), integers(b), integers(c), integers(step.target), count);
    } else {
      move(step, shape);
    }
  }
  if (program_.terms >= 0) places_[program_.terms].data = static_cast<float*>(places_[program_.terms].data) + count;
}

// The rows differ only in the last dim but one.
void Interpreter::runPlane(int64_t firstRow, int64_t firstColumn, TileShape block) {
  const Extents& extents = program_.extents;
  const int last = extents.rank - 1;
  int64_t corner[kMaxRank];
  corner[last] = firstColumn;
  for (int dim = last - 1; dim > 0; --dim) {
    corner[dim] = firstRow % extents.sizes[dim];
    firstRow /= extents.sizes[dim];
  }
  corner[0] = firstRow;

  // The operands that move from one tile to the next, with their strides in bytes.
  struct Walk {
    void** place;
    char* corner;
    int64_t rowStride, columnStride;
  };
  Walk walks[FusedProgram::kMostOperands];
  int walkCount = 0;
  for (const FusedProgram::Operand& operand : program_.operands) {
    const int64_t size = sizeOf(operand.dtype);
    char* data = static_cast<char*>(operand.data);
    for (int dim = 0; dim <= last; ++dim) data += corner[dim] * operand.strides[dim] * size;
    const Walk walk{&places_[operand.place].data, data, operand.strides[last - 1] * size, operand.strides[last] * size};
    *walk.place = data;
    if (walk.rowStride != 0 || walk.columnStride != 0) walks[walkCount++] = walk;
  }
  const TileShape tile = program_.tile;
  for (int64_t row = 0; row < block.rows; row += tile.rows) {
    for (int64_t column = 0; column < block.columns; column += tile.columns) {
      for (const Walk* walk = walks; walk < walks + walkCount; ++walk) {
        *walk->place = walk->corner + row * walk->rowStride + column * walk->columnStride;
      }
      runTile({least(tile.rows, block.rows - row), least(tile.columns, block.columns - column)});
    }
  }
}

void Interpreter::runBlock(int64_t firstRow, int64_t firstColumn, TileShape block) {
  const int64_t height = program_.extents.sizes[program_.extents.rank - 2];
  for (int64_t row = firstRow; row < firstRow + block.rows;) {
    const int64_t rows = least(firstRow + block.rows - row, height - row % height);
    runPlane(row, firstColumn, {rows, block.columns});
    row += rows;
  }
}

void Interpreter::runRange(int64_t start, int64_t count, float* terms) {
  places_[program_.terms].data = terms;
  const int64_t width = program_.extents.sizes[program_.extents.rank - 1];
  for (const int64_t end = start + count; start < end;) {
    const int64_t column = start % width;
    const bool takesWholeRows = column == 0 && end - start >= width;
    const TileShape block =
        takesWholeRows ? TileShape{(end - start) / width, width} : TileShape{1, least(end - start, width - column)};
    runBlock(start / width, column, block);
    start += block.count();
  }
}

}  // namespace halfcore::HC_ISA
