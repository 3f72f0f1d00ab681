#include "checks/wgmma_registers.h"

#include "checks/fault.h"
#include "executor/warp.h"

namespace halfcore::sim {
namespace {

bool isWord(const Operand& operand) { return operand.bank == Operand::Registers && operand.bytes == 4; }

void runChecked(Warp& warp, const Instruction& instruction, Mask mask) {
  warp.wgmmaRegisters.checkOtherUse(instruction);
  instruction.checked(warp, instruction, mask);
}

}  // namespace

WgmmaRegisters::State& WgmmaRegisters::stateOf(const Operand& operand) {
  const size_t row = operand.offset / sizeof(Row);
  if (row >= states_.size()) states_.resize(row + 1);
  return states_[row];
}

void WgmmaRegisters::claim(const Operand& operand, uint32_t sequence) {
  if (!isWord(operand)) return;
  State& state = stateOf(operand);
  if (state.needsFence > fences_) {
    fail(FaultKind::Hazard, "missing wgmma.fence: none has run since this wgmma's registers were last written");
  }
  if (operand.written) state.owner = sequence;
}

void WgmmaRegisters::checkOtherUse(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (instruction.role == Role::Move) {
    const State source = isWord(operands[1]) ? stateOf(operands[1]) : State{};
    stateOf(operands[0]) = source;
    return;
  }
  for (const Operand& operand : operands) {
    if (!isWord(operand)) continue;
    State& state = stateOf(operand);
    if (state.owner > completed_) {
      fail(FaultKind::Hazard, "missing wait: an accumulator is %s before wgmma.wait_group has completed it",
           operand.written ? "written" : "read");
    }
    if (operand.written) state.needsFence = fences_ + 1;
  }
}

std::vector<bool> watchWgmmaRegisters(Program& program, uint32_t registerCount) {
  std::vector<bool> watched(registerCount, false);
  bool grew = false;
  const auto isWatched = [&](const Operand& operand) { return isWord(operand) && watched[operand.offset]; };
  const auto watch = [&](const Operand& operand) {
    if (isWord(operand) && !isWatched(operand)) grew = watched[operand.offset] = true;
  };
  for (const Instruction& instruction : program.code) {
    if (instruction.role != Role::WarpgroupMatrix) continue;
    for (const Operand& operand : instruction.operands) watch(operand);
  }
  if (!grew) return watched;
  while (grew) {
    grew = false;
    for (const Instruction& instruction : program.code) {
      if (instruction.role == Role::Move && isWatched(instruction.operands[1])) watch(instruction.operands[0]);
    }
  }
  for (Instruction& instruction : program.code) {
    bool touches = false;
    for (const Operand& operand : instruction.operands) touches = touches || isWatched(operand);
    if (!touches || instruction.role == Role::WarpgroupMatrix) continue;
    instruction.checked = instruction.run;
    instruction.run = runChecked;
  }
  return watched;
}

}  // namespace halfcore::sim
