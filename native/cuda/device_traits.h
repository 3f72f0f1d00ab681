#pragma once

namespace halfcore::cuda {

// All that the choice of a kernel may know about a card.
struct DeviceTraits {
  int capability;  // 75 for sm_75.
  int multiprocessors;
  bool hopperKernels;
};

}  // namespace halfcore::cuda
