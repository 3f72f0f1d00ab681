#include "cpu/map_tiles.h"

#include <numeric>

namespace halfcore {
namespace {

constexpr int64_t kTransposedSide = 32;
constexpr int64_t kWholeTile = 64;

// Returns -1 if every input is dense or constant along the last dim, or along none.
int transposedDim(int last, const MapInput* inputs, int inputCount) {
  for (int input = 0; input < inputCount; ++input) {
    const Strided& view = inputs[input].view;
    if (view.data == nullptr || view.strides[last] == 0 || view.strides[last] == 1) continue;
    for (int dim = 0; dim < last; ++dim) {
      if (view.strides[dim] == 1) return dim;
    }
  }
  return -1;
}

// The next dim in memory, unless that leaves tiles too small to pay for finding them. Returns -1 at rank 1.
int fillingDim(const Extents& extents) {
  const int last = extents.rank - 1;
  int best = last - 1;
  for (int dim = best - 1; dim >= 0 && extents.sizes[best] * extents.sizes[last] < 64; --dim) {
    if (extents.sizes[dim] > extents.sizes[best]) best = dim;
  }
  return best;
}

TileChoice fitTile(const Extents& extents, int rowDim, int64_t widest, int64_t mostElements) {
  const int64_t width = extents.sizes[extents.rank - 1];
  const int64_t columns = least(width, widest);
  if (rowDim < 0) return {rowDim, {1, columns}};
  int64_t rows = least(extents.sizes[rowDim], mostElements / columns);
  // Formulas are fastest on whole groups of vectors, and next on whole cache lines.
  for (int64_t unit = kWholeTile; unit > 1 && rows < extents.sizes[rowDim]; unit /= 2) {
    const int64_t wholeRows = unit / std::gcd(columns, unit);
    if (rows >= wholeRows) return {rowDim, {rows - rows % wholeRows, columns}};
  }
  return {rowDim, {rows, columns}};
}

// Cuts a long row into nearly equal pieces.
int64_t widestPiece(const Extents& extents, int64_t mostElements) {
  return roundUp(evenPiece(extents.sizes[extents.rank - 1], mostElements), kWholeTile);
}

}  // namespace

TileChoice chooseRowMajorTile(const Extents& extents, int64_t mostElements) {
  const int64_t widest = widestPiece(extents, mostElements);
  const bool cutsRows = widest < extents.sizes[extents.rank - 1];
  return fitTile(extents, extents.rank - 2, widest, cutsRows ? widest : mostElements);
}

TileChoice chooseTile(const Extents& extents, const MapInput* inputs, int inputCount, int64_t mostElements) {
  const int dim = transposedDim(extents.rank - 1, inputs, inputCount);
  if (dim >= 0) {
    const int64_t widest = mostElements / least(extents.sizes[dim], kTransposedSide);
    return fitTile(extents, dim, most(widest / kTransposedSide, 1) * kTransposedSide, mostElements);
  }
  if (extents.sizes[extents.rank - 1] >= kWholeTile) return chooseRowMajorTile(extents, mostElements);
  return fitTile(extents, fillingDim(extents), mostElements, mostElements);
}

MapTiles::MapTiles(const MapParams& params) : params_(params) {
  const Extents& extents = params.extents;
  const int last = extents.rank - 1;
  const TileChoice choice = chooseTile(extents, params.inputs, params.arity, kMapTileElements);
  rowDim_ = choice.rowDim;
  rows_ = choice.shape.rows;
  columns_ = choice.shape.columns;
  elementsEach = rows_ * columns_;
  count = 1;
  for (int dim = 0; dim <= last; ++dim) {
    tilesAlong_[dim] = divideUp(extents.sizes[dim], dim == last ? columns_ : (dim == rowDim_ ? rows_ : 1));
    count *= tilesAlong_[dim];
  }
}

MapTile MapTiles::operator[](int64_t tile) const {
  const Extents& extents = params_.extents;
  const int last = extents.rank - 1;
  int64_t corner[kMaxRank];
  for (int dim = last; dim > 0; --dim) {
    corner[dim] = tile % tilesAlong_[dim];
    tile /= tilesAlong_[dim];
  }
  corner[0] = tile;
  corner[last] *= columns_;
  if (rowDim_ >= 0) corner[rowDim_] *= rows_;

  const auto viewOf = [&](const Strided& view) {
    if (view.data == nullptr) return TileView{};
    int64_t offset = 0;
    for (int dim = 0; dim <= last; ++dim) offset += corner[dim] * view.strides[dim];
    return TileView{static_cast<char*>(view.data) + offset * sizeOf(view.dtype), view.dtype,
                    rowDim_ < 0 ? 0 : view.strides[rowDim_], view.strides[last]};
  };
  MapTile result;
  result.shape.rows = rowDim_ < 0 ? 1 : least(rows_, extents.sizes[rowDim_] - corner[rowDim_]);
  result.shape.columns = least(columns_, extents.sizes[last] - corner[last]);
  result.out = viewOf(params_.out);
  for (int input = 0; input < params_.arity; ++input) result.inputs[input] = viewOf(params_.inputs[input].view);
  return result;
}

}  // namespace halfcore
