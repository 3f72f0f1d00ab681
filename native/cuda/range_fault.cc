#include "cuda/range_fault.h"

#include <string>

#include "core/bad_roi.h"
#include "core/error.h"
#include "core/sum_overflow.h"

namespace halfcore::cuda {

void RangeFault::throwIfRaised() const {
  const auto earlier = [](const std::string& ops) { return ", in an earlier " + ops + " on the GPU"; };
  const auto badIndex = [&](const char* ops) {
    return Error(Error::Code::Argument,
                 "index " + std::to_string(value) + " is out of range for size " + std::to_string(size) + earlier(ops));
  };
  if (source == kGather) throw badIndex("gather, indexSelect, index, indexPut, embedding or sigmoidFocalLoss");
  if (source == kScatter) throw badIndex("scatter, scatterAdd, indexPut or oneHot");
  if (source == kLabel) throw badIndex("crossEntropy");
  if (source == kRoi) throw badRoi(value, size, earlier("roiAlign"));
  if (source == kSum) throw sumOverflow(value, earlier("sum"));
  if (source == kRunningSum) throw sumOverflow(value, earlier("cumsum"));
  if (source == kScatteredSum) throw sumOverflow(value, earlier("scatterAdd"));
}

}  // namespace halfcore::cuda
