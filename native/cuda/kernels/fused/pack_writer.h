#pragma once

#include <functional>

#include "cuda/kernels/fused/plan.h"
#include "cuda/kernels/fused/ptx_writer.h"

namespace halfcore::cuda {

// Writes the code that runs a program on one pack, whose first element has the number in the register `first`.
class PackWriter {
 public:
  PackWriter(PtxWriter& ptx, const FusedStructure& structure, Register first, int width);

  // Every load comes before every store, so that an output may be an input too.
  void loadInputs();
  void runInstructions();
  void storeOutputs();
  const Register& first() const { return first_; }
  // The last instruction's values, as floats.
  std::vector<Register> results();

  static std::string snippetOf(const FusedStructure::Instruction& instruction);
  // Stores a float as a reduction does.
  static void storeFloat(PtxWriter& ptx, DType dtype, const std::string& address, const Register& value);

 private:
  // An element's bits as memory holds them. Those narrower than a register are its `part`th.
  struct Element {
    Register bits;
    int part = 0;
  };
  struct Value {
    DType dtype;
    std::vector<Element> lanes;
  };

  std::string addressOf(int operand, int lane);
  void loadVector(int input, int lane, int count);
  void storeVector(int operand, const Value& value, int lane, int count);
  Register wordOf(const Value& value, int lane, int count);

  bool isNumber(int value) const { return value < structure_.inputCount && structure_.operands[value].isNumber; }
  Register smallIntegerOf(int value, int lane);
  Register floatOf(int value, int lane);
  Register integerOf(int value, int lane);
  Register evaluate(int index, int lane);
  void runInstruction(int index, int lane, int count);

  PtxWriter& ptx_;
  const FusedStructure& structure_;
  Register first_;
  int width_;
  std::vector<Value> values_;
};

// Writes the code of one of the threads that share the elements before `end`: one for each whole pack, and after them
// one for each element of the tail. `finish` writes what else is done with a pack, once its outputs are stored.
void writePackOrTail(PtxWriter& ptx, const FusedStructure& structure, const Register& thread, const Register& end,
                     const std::function<void(PackWriter&)>& finish);

}  // namespace halfcore::cuda
