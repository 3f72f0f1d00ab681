#pragma once

#include <functional>
#include <string>

#include "core/families/user_kernel.h"

namespace halfcore {

// What a user gave `kernel`, as one device needs it. It lasts as long as the device.
struct UserKernel {
  std::string name;
  std::function<void(const UserKernelParams&)> function;  // On the CPU.
  std::string entry, ptx;                                 // On a GPU.
  const void* loaded = nullptr;                           // The driver's kernel, from the first launch on.
};

}  // namespace halfcore
