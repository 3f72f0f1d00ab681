#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/map_tiles.h"

namespace halfcore::HC_ISA {

// Tiles [begin, end) of a map, on the calling thread.
void mapTiles(const MapParams& params, const MapTiles& tiles, int64_t begin, int64_t end);

}  // namespace halfcore::HC_ISA
