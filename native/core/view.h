#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"

namespace halfcore {

constexpr int kMaxRank = 8;

// Where a family says "aligned", the address is a multiple of this. Elsewhere only of the element's size.
constexpr int kVectorBytes = 16;

// Dense elements whose count follows from a family's geometry. Null `data` marks an absent optional operand.
struct Array {
  void* data = nullptr;
  DType dtype = DType::Float32;
};

// The index space that several Strided operands share. The last dim varies fastest.
struct Extents {
  int rank = 0;
  int64_t sizes[kMaxRank] = {};

  HC_INLINE int64_t count() const {
    int64_t product = 1;
    for (int dim = 0; dim < rank; ++dim) product *= sizes[dim];
    return product;
  }
};

// Strides are in elements. An input's may be zero or negative.
struct Strided {
  void* data = nullptr;
  DType dtype = DType::Float32;
  int64_t strides[kMaxRank] = {};
};

// A dense [outer, length, inner] array, seen as outer * inner lines that run along the middle dim.
struct Lines {
  int64_t outer, length, inner;
};

// Throws unless every element of the view lies inside a buffer of `bytes`. The one bounds check of native code.
void checkFits(size_t bytes, DType dtype, int64_t offset, const Extents& extents, const int64_t* strides);

// Orders dims by the first operand's strides, and merges those that every operand walks evenly. Leaves rank >= 1.
void coalesce(Extents& extents, std::span<Strided* const> operands);

}  // namespace halfcore
