#include "memory/tensor_map.h"

#include "checks/fault.h"

namespace halfcore::sim {

TensorMap::Line TensorMap::lineAt(const int64_t* coordinates) const {
  Line line{true, address};
  for (int axis = 1; axis < rank; ++axis) {
    line.inside = line.inside && coordinates[axis] >= 0 && coordinates[axis] <= lastIndex[axis];
    line.address += coordinates[axis] * strides[axis - 1];
  }
  return line;
}

std::vector<TensorMap::Line> TensorMap::tiledLines(const int32_t* start) const {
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

// The filter's base walks the bounding box, innermost spatial dimension first, and on into the next image. The offsets
// pick the filter's tap.
std::vector<TensorMap::Line> TensorMap::im2colLines(const int32_t* start, const int32_t* offsets) const {
  const int batch = rank - 1;
  const auto upperLimit = [&](int axis) { return int64_t{lastIndex[axis]} + upperCorner[axis - 1]; };
  int64_t base[kMaxTensorRank] = {};
  for (int axis = 1; axis <= batch; ++axis) {
    base[axis] = start[axis];
    if (axis == batch || (base[axis] >= lowerCorner[axis - 1] && base[axis] <= upperLimit(axis))) continue;
    fail(FaultKind::IllegalInstruction, "im2col coordinate %d is %d, outside the bounding box", axis, start[axis]);
  }
  std::vector<Line> lines;
  for (int pixel = 0; pixel < box[1]; ++pixel) {
    int64_t at[kMaxTensorRank] = {};
    for (int axis = 1; axis <= batch; ++axis) at[axis] = base[axis] + (axis < batch ? offsets[axis - 1] : 0);
    lines.push_back(lineAt(at));
    int axis = 1;
    for (; axis < batch && (base[axis] += steps[axis]) > upperLimit(axis); ++axis) base[axis] = lowerCorner[axis - 1];
    if (axis == batch) base[batch] += steps[batch];
  }
  return lines;
}

}  // namespace halfcore::sim
