#include "cpu/kernels/elementwise/map.h"
#include "math/elementwise.h"

namespace halfcore::HC_ISA {
namespace {

// What starting on a tensor costs, in elements.
constexpr int64_t kTensorCost = 256;

// Elements [begin, end) of one tensor.
void mapPart(const MapEachParams& params, const MapEachTensor& tensor, int64_t begin, int64_t end) {
  const auto viewOf = [&](Array array) {
    return array.data == nullptr ? Strided{} : Strided{advance(array, begin).data, array.dtype, {1}};
  };
  const bool adds = params.kind == MapEachParams::Kind::Add;
  const MapParams map{.formula = static_cast<int>(adds ? math::Formula::add : math::Formula::copy),
                      .integer = params.integer,
                      .arity = adds ? 2 : 1,
                      .extents = {1, {end - begin}},
                      .out = viewOf(tensor.out),
                      .inputs = {{viewOf(tensor.a), 0}, {viewOf(tensor.b), tensor.constant}, {}},
                      .coefficients = {}};
  const MapTiles tiles(map);
  mapTiles(map, tiles, 0, tiles.count);
}

}  // namespace

// Tasks take equal shares of all the tensors laid end to end, in units that keep them out of each other's cache lines.
void mapEach(const CpuContext& context, const MapEachParams& params) {
  context.host.noteKernel("mapEach.tiled");
  const auto unitsOf = [&](int64_t tensor) { return divideUp(params.tensors[tensor].count, kTensorCost); };
  int64_t units = 0;
  for (int64_t tensor = 0; tensor < params.tensorCount; ++tensor) units += unitsOf(tensor);
  if (units == 0) return;
  parallelRanges(context, units, kTensorCost, [&](int64_t begin, int64_t end) {
    for (int64_t tensor = 0, first = 0; first < end; first += unitsOf(tensor++)) {
      const int64_t from = most(begin - first, 0) * kTensorCost;
      const int64_t to = least((end - first) * kTensorCost, params.tensors[tensor].count);
      if (from < to) mapPart(params, params.tensors[tensor], from, to);
    }
  });
}

}  // namespace halfcore::HC_ISA
