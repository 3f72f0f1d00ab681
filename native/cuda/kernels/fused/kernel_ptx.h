#pragma once

#include <string>

#include "cuda/kernels/fused/plan.h"
#include "cuda/kernels/fused/snippets.h"

namespace halfcore::cuda {

// A module with one kernel, which takes FusedArguments and blocks of kBlockThreads.
std::string ptxOf(const FusedStructure& structure, const Snippets& snippets);

}  // namespace halfcore::cuda
