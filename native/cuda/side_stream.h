#pragma once

#include <cuda_runtime_api.h>

#include "core/side_stream.h"

namespace halfcore::cuda {

std::unique_ptr<SideStream> createStreamBeside(int ordinal, cudaStream_t main);

}  // namespace halfcore::cuda
