#pragma once

#include <cstdint>
#include <string>

#include "core/error.h"

namespace halfcore {

// `origin` says where the box was met, if the error will not carry that op's name.
inline Error badRoi(int64_t box, int64_t batch, const std::string& origin = "") {
  return {Error::Code::Argument, "expected the first column of the rois to hold image indices from -1 to " +
                                     std::to_string(batch - 1) + ", but row " + std::to_string(box) + " does not" +
                                     origin};
}

}  // namespace halfcore
