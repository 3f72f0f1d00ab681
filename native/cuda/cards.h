#pragma once

#include <string>

#include "cuda/device_traits.h"

namespace halfcore::cuda {

struct Card {
  std::string name, architecture;
  DeviceTraits traits;
};

// Both throw a Device error that says why, if there is no card or this one cannot be used.
int deviceCount();
Card describeCard(int ordinal);

}  // namespace halfcore::cuda
