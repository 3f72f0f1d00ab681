#include "memory/tensor_map.h"

namespace halfcore::sim {

TensorMap::Line TensorMap::lineAt(const int64_t* coordinates) const {
  Line line{true, address};
  for (int axis = 1; axis < rank; ++axis) {
    line.inside = line.inside && coordinates[axis] >= 0 && coordinates[axis] <= lastIndex[axis];
    line.address += coordinates[axis] * strides[axis - 1];
  }
  return line;
}

std::vector<TensorMap::Line> TensorMap::linesOfBox(const int32_t* start) const {
  int64_t at[kMaxTensorRank] = {};
  for (int axis = 0; axis < rank; ++axis) at[axis] = start[axis];
  std::vector<Line> lines;
  for (int axis = 0; axis < rank;) {
    lines.push_back(lineAt(at));
    for (axis = 1; axis < rank && (at[axis] += steps[axis]) >= int64_t{start[axis]} + box[axis]; ++axis)
      at[axis] = start[axis];
  }
  return lines;
}

}  // namespace halfcore::sim
