#include "cuda/index_fault.h"

#include <string>

#include "core/error.h"

namespace halfcore::cuda {

void IndexFault::throwIfRaised() const {
  const auto error = [&](const char* ops) {
    return Error(Error::Code::Argument, "index " + std::to_string(index) + " is out of range for size " +
                                            std::to_string(size) + ", in an earlier " + ops + " on the GPU");
  };
  if (source == kGather) throw error("gather or indexSelect");
  if (source == kScatter) throw error("scatter, scatterAdd or oneHot");
  if (source == kLabel) throw error("crossEntropy");
}

}  // namespace halfcore::cuda
