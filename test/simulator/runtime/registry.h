#pragma once

#include "runtime/module.h"

namespace halfcore::sim {

// `handle` is a kernel's host stub or a cudaKernel_t. Loads the kernel on the current device.
LoadedKernel& loadKernel(const void* handle);
bool isRegistered(const void* handle);

}  // namespace halfcore::sim
