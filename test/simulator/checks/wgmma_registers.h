// A wgmma owns its accumulators from issue until a wait. The simulator computes the product at issue and fails any use
// of them before the wait. Plain moves, which ptxas removes, carry that ownership along.
#pragma once

#include <cstdint>
#include <vector>

#include "decode/program.h"

namespace halfcore::sim {

class WgmmaRegisters {
 public:
  void reset() { *this = {}; }
  void fence() { ++fences_; }
  void completeThrough(uint32_t sequence) { completed_ = sequence > completed_ ? sequence : completed_; }
  void claim(const Operand& operand, uint32_t sequence);
  void checkOtherUse(const Instruction& instruction);

 private:
  struct State {
    uint32_t owner = 0;       // the latest wgmma to write the register
    uint32_t needsFence = 1;  // how many wgmma.fence must have run before a wgmma may use it
  };

  State& stateOf(const Operand& operand);

  std::vector<State> states_;
  uint32_t fences_ = 0;
  uint32_t completed_ = 0;
};

// Makes each instruction that touches a wgmma's registers call checkOtherUse first. Returns those registers.
std::vector<bool> watchWgmmaRegisters(Program& program, uint32_t registerCount);

}  // namespace halfcore::sim
