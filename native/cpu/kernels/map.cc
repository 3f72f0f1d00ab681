#include "cpu/kernels/elementwise/map.h"

#include "cpu/kernels/elementwise/formulas.h"
#include "cpu/kernels/elementwise/tiles.h"
#include "cpu/scalar/kernels.h"
#include "math/convert.h"
#include "math/elementwise.h"

// A map applies its formula to dense floats of any dtype. Any other operand goes through a tile of dense float32.
namespace halfcore::HC_ISA {
namespace {

void mapFloats(const MapParams& params, const MapTiles& tiles, int64_t begin, int64_t end) {
  alignas(kCacheLine) float gathered[kMaxMapInputs][kMapTileElements];
  alignas(kCacheLine) float results[kMapTileElements];
  const bool isCopy = static_cast<math::Formula>(params.formula) == math::Formula::copy;
  for (int input = 0; input < params.arity; ++input) {
    if (params.inputs[input].view.data != nullptr) continue;
    // A lone constant is being stored, not computed with, and so rounds straight to the output's dtype.
    const double constant = params.inputs[input].constant;
    const float value = isCopy && isHalf(params.out.dtype) ? math::narrowToOdd(constant) : static_cast<float>(constant);
    for (int64_t i = 0; i < kGroup; i += kLanes) store(gathered[input] + i, value);
  }
  HeldTile held[kMaxMapInputs];
  for (int64_t index = begin; index < end; ++index) {
    const MapTile tile = tiles[index];
    FormulaOperand inputs[kMaxMapInputs] = {};
    for (int input = 0; input < params.arity; ++input) {
      const TileView& view = tile.inputs[input];
      if (view.data != nullptr && view.isDenseFloats(tile.shape)) {
        inputs[input] = {view.data, view.dtype};
        continue;
      }
      inputs[input] = {gathered[input], DType::Float32, view.data == nullptr};
      if (view.data != nullptr && held[input].changeTo(view.data, tile.shape))
        loadTile(view, tile.shape, gathered[input]);
    }
    const auto applyInto = [&](void* out, DType dtype) HC_LAMBDA {
      kFormulaLoops[params.formula](inputs[0], inputs[1], inputs[2], {out, dtype}, tile.shape.count(),
                                    params.coefficients);
    };
    if (tile.out.isDenseFloats(tile.shape)) {
      applyInto(tile.out.data, tile.out.dtype);
    } else if (isCopy && inputs[0].dtype == DType::Float32 && !inputs[0].isUniform) {
      storeTile(tile.out, tile.shape, static_cast<const float*>(inputs[0].data));
    } else {
      applyInto(results, DType::Float32);
      storeTile(tile.out, tile.shape, results);
    }
  }
}

void mapIntegers(const MapParams& params, const MapTiles& tiles, int64_t begin, int64_t end) {
  alignas(kCacheLine) int64_t inputs[kMaxMapInputs][kMapTileElements];
  alignas(kCacheLine) int64_t results[kMapTileElements];
  for (int input = 0; input < params.arity; ++input) {
    if (params.inputs[input].view.data != nullptr) continue;
    int64_t value = math::truncate(params.inputs[input].constant, INT64_MAX);
    loadTile({&value, DType::Int64, 0, 0}, {1, tiles.elementsEach}, inputs[input]);
  }
  HeldTile held[kMaxMapInputs];
  for (int64_t index = begin; index < end; ++index) {
    const MapTile tile = tiles[index];
    for (int input = 0; input < params.arity; ++input) {
      const TileView& view = tile.inputs[input];
      if (view.data != nullptr && held[input].changeTo(view.data, tile.shape))
        loadTile(view, tile.shape, inputs[input]);
    }
    applyIntegerFormula(params.formula, inputs[0], inputs[1], inputs[2], results, tile.shape.count());
    storeTile(tile.out, tile.shape, results);
  }
}

}  // namespace

void mapTiles(const MapParams& params, const MapTiles& tiles, int64_t begin, int64_t end) {
  (params.integer ? mapIntegers : mapFloats)(params, tiles, begin, end);
}

void map(const CpuContext& context, const MapParams& params) {
  const Strided& source = params.inputs[0].view;
  const int last = params.extents.rank - 1;
  const bool movesRows = static_cast<math::Formula>(params.formula) == math::Formula::copy && last > 0 &&
                         source.data != nullptr && source.dtype == params.out.dtype && source.strides[last] == 1 &&
                         params.out.strides[last] == 1;
  if (movesRows) return scalar::copyRows(context, params);
  context.host.noteKernel(params.integer ? "map.integer" : "map.tiled");
  const MapTiles tiles(params);
  parallelRanges(context, tiles.count, tiles.elementsEach * (params.integer ? 4 : 1),
                 [&](int64_t begin, int64_t end) { mapTiles(params, tiles, begin, end); });
}

}  // namespace halfcore::HC_ISA
