#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/map_tiles.h"

// Between a tile of any dtype and strides, and the dense float32 or int64 that formulas work on.
namespace halfcore::HC_ISA {

// What a buffer was last loaded with. A broadcast input shows many tiles in a row the same elements.
class HeldTile {
 public:
  // Returns whether the buffer must be loaded.
  HC_INLINE bool changeTo(const void* data, TileShape shape) {
    if (data == data_ && shape.columns == shape_.columns && shape.rows <= shape_.rows) return false;
    data_ = data;
    shape_ = shape;
    return true;
  }

 private:
  const void* data_ = nullptr;
  TileShape shape_{};
};

void loadTile(const TileView& view, TileShape shape, float* values);
void storeTile(const TileView& view, TileShape shape, const float* values);

// From an integer or bool dtype.
void loadTile(const TileView& view, TileShape shape, int64_t* values);
void storeTile(const TileView& view, TileShape shape, const int64_t* values);

}  // namespace halfcore::HC_ISA
