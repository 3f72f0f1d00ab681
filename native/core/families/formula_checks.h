#pragma once

#include "core/launch_operand.h"

namespace halfcore {

// Refuses a formula that does not exist, or has no integer form when one is asked for.
int checkedArity(int formula, bool integer);
// Refuses what an integer formula cannot take: floats, and numbers that are not whole.
void checkIntegerInput(const LaunchOperand& operand);

}  // namespace halfcore
