// Passes over a whole decoded kernel.
#pragma once

#include <vector>

#include "decode/program.h"

namespace halfcore::sim {

// Numbers each instruction with its basic block.
std::vector<int> findBasicBlocks(const Program& program);

// Ranks instructions so that a join comes after both its arms and a loop's exits come after its body, wherever the
// compiler placed them. Running the lowest rank first then reconverges a warp where hardware would.
void rankInstructions(Program& program);

// Replaces register numbers with offsets. PTX names thousands of registers, so those that live within one basic block
// share rows, which keeps a warp's registers in the host's cache. `pinned` registers get rows of their own.
void layOutRegisters(Program& program, uint32_t registerCount, const std::vector<bool>& pinned);

}  // namespace halfcore::sim
