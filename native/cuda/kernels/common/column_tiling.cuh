#pragma once

#include "cuda/kernels/common/threads.cuh"

namespace halfcore::cuda {

// Lays a block's threads over a table whose columns are contiguous: `width` threads across, and `height` down.
// Blocks go across first. What each row of blocks does is up to the kernel.
struct ColumnTiling {
  int columns;
  Divider blocksAcross, width;
  int height;

  ColumnTiling(int64_t columnCount, int widest)
      : columns(checkedInt(columnCount, "elements in a row")),
        blocksAcross(ceilDiv(columns, widest)),
        width(ceilDiv(columns, blocksAcross.divisor())),
        height(kBlockThreads / width.divisor()) {}

  LaunchShape grid(int64_t blockRows) const { return {blockRows * blocksAcross.divisor()}; }
};

struct ColumnPlace {
  int blockRow, firstColumn;
  int x, y, column;
  bool active;

  HC_DEVICE explicit ColumnPlace(const ColumnTiling& tiling) : ColumnPlace(tiling, blockIdx.x) {}
  HC_DEVICE ColumnPlace(const ColumnTiling& tiling, int block) : blockRow(block), y(threadIdx.x) {
    firstColumn = peel(blockRow, tiling.blocksAcross) * tiling.width.divisor();
    x = peel(y, tiling.width);
    column = firstColumn + x;
    active = y < tiling.height && column < tiling.columns;
  }
};

}  // namespace halfcore::cuda
