#pragma once

#include <string>

#include "cpu/kernel_table.h"

namespace halfcore {

struct InstructionSet {
  const char* name;
  const KernelTable* kernels;
  bool hasBFloat16Dot;
};

// The one that HALFCORE_CPU names, or else the widest that this CPU runs.
InstructionSet chooseInstructionSet();

std::string processorName();

}  // namespace halfcore
