#pragma once

#include "core/families/map.h"
#include "cpu/context.h"

namespace halfcore {

constexpr int64_t kMapTileElements = 2048;

// One operand's part of a tile. Strides are in elements.
struct TileView {
  void* data;
  DType dtype;
  int64_t rowStride, columnStride;
};

struct MapTile {
  int64_t rows, columns;
  TileView out, inputs[kMaxMapInputs];
};

// Cuts a map into tiles that fit the first-level cache. Columns run along the last dim. Rows run along the dim in which
// a transposed input is dense, if there is one, and otherwise make a short last dim into a full tile.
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
