#pragma once

#include "cpu/fused_program.h"
#include "cpu/kernels/elementwise/chains.h"
#include "cpu/kernels/elementwise/tiles.h"

namespace halfcore::HC_ISA {

// Runs a fused program on one thread, a tile at a time. Rows are numbered through all the dims but the last.
class Interpreter {
 public:
  // `buffers` has the program's bufferBytes.
  Interpreter(const FusedProgram& program, char* buffers);

  void runBlock(int64_t firstRow, int64_t firstColumn, TileShape block);

  // For a program with a sum: elements [start, start + count) in row-major order, whose terms it writes.
  void runRange(int64_t start, int64_t count, float* terms);

 private:
  void linkFormulas();
  void runPlane(int64_t firstRow, int64_t firstColumn, TileShape block);
  void runTile(TileShape shape);
  void move(const FusedProgram::Step& step, TileShape shape);

  const FusedProgram& program_;
  // Chained formulas that follow each other are one stage. Any other step is a stage to itself.
  struct Stage {
    const FusedProgram::Step* step;
    Chains::Entry chain;
  };
  FixedList<Stage, FusedProgram::kMostSteps> stages_;
  Chains chains_;
  // Where each place is for the present tile. A union leaves the many unused ones unconstructed.
  union {
    FormulaOperand places_[FusedProgram::kMostPlaces];
  };
  union {
    HeldTile held_[FusedProgram::kMostOperands];
  };
};

}  // namespace halfcore::HC_ISA
