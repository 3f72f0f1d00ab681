#include "core/user_kernel.h"

#include "cpu/scalar/kernels.h"

namespace halfcore::scalar {

void userKernel(const CpuContext& context, const UserKernelParams& params) {
  const UserKernel& kernel = context.host.userKernel(params.kernel);
  context.host.noteKernel(kernel.name.c_str());
  kernel.function(params);
}

}  // namespace halfcore::scalar
