#include "core/launch_operand.h"
#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {

void mapEach(const CpuContext&, const MapEachParams&) { refuse("this device has no such kernel"); }

}  // namespace halfcore::HC_ISA
