#include "cuda/index_fault.h"

#include <string>

#include "core/error.h"

namespace halfcore::cuda {

void IndexFault::throwIfRaised() const {
  if (source == kNone) return;
  const char* ops = source == kGather ? "gather or indexSelect" : (source == kScatter ? "scatter" : "crossEntropy");
  throw Error(Error::Code::Argument, "index " + std::to_string(index) + " is out of range for size " +
                                         std::to_string(size) + ", in an earlier " + ops + " on the GPU");
}

}  // namespace halfcore::cuda
