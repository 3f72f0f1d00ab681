#include <cstring>

#include "cpu/map_tiles.h"
#include "cpu/scalar/kernels.h"

namespace halfcore::scalar {
namespace {

// A size of 0 is one that is not known when compiling.
template <int64_t kRowBytes>
void copyTile(const MapTile& tile, int64_t rowBytes) {
  const int64_t size = sizeOf(tile.out.dtype);
  const int64_t fromStep = tile.inputs[0].rowStride * size;
  const int64_t toStep = tile.out.rowStride * size;
  const auto* from = static_cast<const char*>(tile.inputs[0].data);
  auto* to = static_cast<char*>(tile.out.data);
  for (int64_t left = tile.shape.rows; left > 0; --left, from += fromStep, to += toStep)
    std::memmove(to, from, kRowBytes > 0 ? kRowBytes : rowBytes);
}

}  // namespace

void copyRows(const CpuContext& context, const MapParams& params) {
  context.host.noteKernel("map.rows");
  const MapTiles tiles(params);
  parallelRanges(context, tiles.count, tiles.elementsEach, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const MapTile tile = tiles[index];
      const int64_t bytes = tile.shape.columns * sizeOf(tile.out.dtype);
      const auto copy = bytes == 4 ? copyTile<4> : bytes == 8 ? copyTile<8> : bytes == 16 ? copyTile<16> : copyTile<0>;
      copy(tile, bytes);
    }
  });
}

}  // namespace halfcore::scalar
