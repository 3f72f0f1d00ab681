#include "core/launch_operand.h"
#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {

void fused(const CpuContext&, const FusedParams&) { refuse("this device has no such kernel"); }

}  // namespace halfcore::HC_ISA
