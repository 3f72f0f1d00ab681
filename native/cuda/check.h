#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "core/error.h"

namespace halfcore::cuda {

std::string describe(cudaError_t status);

// After these, CUDA refuses all further work of the process.
bool losesDevice(cudaError_t status);

// Throws unless the call succeeded. `action` completes the sentence "CUDA could not ...".
void check(cudaError_t status, const char* action);

}  // namespace halfcore::cuda
