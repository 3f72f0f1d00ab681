#pragma once

#include "core/families/map.h"
#include "cpu/context.h"

namespace halfcore {

constexpr int64_t kMapTileElements = 2048;

struct TileShape {
  int64_t rows, columns;

  HC_INLINE int64_t count() const { return rows * columns; }
};

// One operand's part of a tile. Strides are in elements.
struct TileView {
  void* data;
  DType dtype;
  int64_t rowStride, columnStride;

  HC_INLINE bool isOneRow(TileShape shape) const {
    return shape.rows == 1 || rowStride == columnStride * shape.columns;
  }
  // Whether a formula can work on the operand's own memory.
  HC_INLINE bool isDenseFloats(TileShape shape) const { return isFloat(dtype) && columnStride == 1 && isOneRow(shape); }
};

// Columns run along the last dim. Rows run along the dim in which a transposed input is dense, if there is one, and
// otherwise make a short last dim into a full tile.
struct TileChoice {
  int rowDim;  // -1 at rank 1.
  TileShape shape;
};

TileChoice chooseTile(const Extents& extents, const MapInput* inputs, int inputCount, int64_t mostElements);

// The same, of tiles whose elements follow each other in row-major order.
TileChoice chooseRowMajorTile(const Extents& extents, int64_t mostElements);

struct MapTile {
  TileShape shape;
  TileView out, inputs[kMaxMapInputs];
};

// Cuts a map into tiles that fit the first-level cache.
class MapTiles {
 public:
  explicit MapTiles(const MapParams& params);
  int64_t count;
  int64_t elementsEach;
  MapTile operator[](int64_t tile) const;

 private:
  const MapParams& params_;
  int rowDim_;
  int64_t rows_, columns_;
  int64_t tilesAlong_[kMaxRank];
};

}  // namespace halfcore
