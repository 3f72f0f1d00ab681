#include "core/view.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace halfcore {

void checkFits(size_t bytes, DType dtype, int64_t offset, const Extents& extents, const int64_t* strides) {
  int64_t lowest = offset;
  int64_t highest = offset;
  int64_t count = 1;
  bool overflow = false;
  for (int dim = 0; dim < extents.rank; ++dim) {
    int64_t reach = 0;
    overflow |= __builtin_mul_overflow(count, extents.sizes[dim], &count);
    overflow |= __builtin_mul_overflow(extents.sizes[dim] - 1, strides[dim], &reach);
    int64_t& end = reach < 0 ? lowest : highest;
    overflow |= __builtin_add_overflow(end, reach, &end);
  }
  const auto capacity = static_cast<int64_t>(bytes / sizeOf(dtype));
  if (overflow || count <= 0 || lowest < 0 || highest >= capacity) {
    throw Error(Error::Code::Argument, "a view of elements " + std::to_string(lowest) + " to " +
                                           std::to_string(highest) + " does not fit its buffer of " +
                                           std::to_string(capacity));
  }
}

void coalesce(Extents& extents, std::span<Strided* const> operands) {
  const int64_t* leading = operands[0]->strides;
  for (int next = 1; next < extents.rank; ++next) {
    for (int dim = next; dim > 0 && std::abs(leading[dim - 1]) < std::abs(leading[dim]); --dim) {
      std::swap(extents.sizes[dim - 1], extents.sizes[dim]);
      for (Strided* operand : operands) std::swap(operand->strides[dim - 1], operand->strides[dim]);
    }
  }

  int rank = 0;
  for (int dim = 0; dim < extents.rank; ++dim) {
    const int64_t size = extents.sizes[dim];
    if (size == 1) continue;
    const bool merges = rank > 0 && std::all_of(operands.begin(), operands.end(), [&](const Strided* operand) {
                          return operand->strides[rank - 1] == operand->strides[dim] * size;
                        });
    if (merges) {
      extents.sizes[rank - 1] *= size;
    } else {
      extents.sizes[rank++] = size;
    }
    for (Strided* operand : operands) operand->strides[rank - 1] = operand->strides[dim];
  }

  if (rank == 0) {
    extents.sizes[rank++] = 1;
    for (Strided* operand : operands) operand->strides[0] = 1;
  }
  extents.rank = rank;
}

}  // namespace halfcore
