#pragma once

#include "cpu/kernels/kernels.h"

// Each formula's loop is compiled once, whatever the dtypes, and serves maps and fused programs alike. So the two agree
// even on which NaN comes out. Fused programs run the shortest formulas as chains instead.
namespace halfcore::HC_ISA {

// So many vectors share the branches on dtypes, and hide each other's latency.
constexpr int kGroupVectors = 4;
constexpr int64_t kGroup = kGroupVectors * kLanes;

// Dense floats.
struct FormulaOperand {
  void* data = nullptr;
  DType dtype = DType::Float32;
  bool isUniform = false;           // For an input: one group of equal elements stands for all.
  DType rounding = DType::Float32;  // For a float32 result: the dtype that it is rounded to.
  bool isPadded = false;            // For a chain: memory goes on to the end of the last bundle.
};

using FormulaLoop = void (*)(const FormulaOperand& a, const FormulaOperand& b, const FormulaOperand& c,
                             const FormulaOperand& out, int64_t count, Coefficients k);

// By math::Formula.
extern const FormulaLoop kFormulaLoops[];

// Inputs past the formula's arity are not read. `out` is apart from the inputs.
void applyIntegerFormula(int formula, const int64_t* a, const int64_t* b, const int64_t* c, int64_t* out,
                         int64_t count);

}  // namespace halfcore::HC_ISA
