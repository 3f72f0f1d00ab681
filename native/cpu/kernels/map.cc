#include "cpu/kernels/kernels.h"
#include "cpu/map_tiles.h"
#include "cpu/simd/functions.h"
#include "math/convert.h"
#include "math/elementwise.h"

// A map gathers a tile of each input as dense float32, applies the formula to whole vectors, and scatters the result.
// So each formula is compiled once, whatever the dtypes and strides.
namespace halfcore::HC_ISA {
namespace {

using FormulaLoop = void (*)(const float* const* inputs, float* out, int64_t count, Coefficients k);

template <math::Formula kFormula>
void applyFormula(const float* const* inputs, float* out, int64_t count, Coefficients k) {
  using Formula = math::FormulaOf<kFormula>;
  const float* a = inputs[0];
  const float* b = inputs[Formula::kArity > 1 ? 1 : 0];
  const float* c = inputs[Formula::kArity > 2 ? 2 : 0];
  for (int64_t i = 0; i < count; i += kLanes) store(out + i, Formula::apply(load(a + i), load(b + i), load(c + i), k));
}

constexpr FormulaLoop kFormulaLoops[] = {
#define HC_LOOP(name, inputs, expression) applyFormula<math::Formula::name>,
    HC_FORMULAS(HC_LOOP)
#undef HC_LOOP
};

bool isByte(DType dtype) { return sizeOf(dtype) == 1; }

// Loads from a float or byte dtype.
HC_INLINE Vec loadAny(const void* data, DType dtype, int64_t index, Part part) {
  if (isByte(dtype)) return toFloats(Ints(loadBytes(static_cast<const uint8_t*>(data) + index, part)));
  return load(data, dtype, index, part);
}

void fill(float* values, int64_t count, float value) {
  forEachVector(count, [=](int64_t i, auto lanes) HC_LAMBDA { store(values + i, value, lanes); });
}

void loadTransposed(const TileView view, int64_t rows, int64_t columns, float* values) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      Floats block[kLanes] = {};
      for (int64_t i = 0; i < least(kLanes, columns - column); ++i) {
        block[i] = loadAny(view.data, view.dtype, (column + i) * view.columnStride + row, partOf(rows - row)).lanes;
      }
      transpose(block);
      for (int64_t i = 0; i < least(kLanes, rows - row); ++i) {
        store(values + (row + i) * columns + column, block[i], partOf(columns - column));
      }
    }
  }
}

void loadRow(const TileView view, int64_t start, int64_t count, float* values) {
  if (view.columnStride == 0) {
    fill(values, count, math::loadFloat(view.data, view.dtype, start));
  } else if (view.columnStride == 1 && isFloat(view.dtype)) {
    convert(advance({view.data, view.dtype}, start), {values, DType::Float32}, count);
  } else if (view.columnStride == 1 && isByte(view.dtype)) {
    for (int64_t i = 0; i < count; i += kLanes) {
      store(values + i, loadAny(view.data, DType::UInt8, start + i, partOf(count - i)), partOf(count - i));
    }
  } else {
    for (int64_t i = 0; i < count; ++i)
      values[i] = math::loadFloat(view.data, view.dtype, start + i * view.columnStride);
  }
}

void storeRow(const TileView view, int64_t start, int64_t count, const float* values) {
  if (view.columnStride == 1 && isFloat(view.dtype)) {
    convert({const_cast<float*>(values), DType::Float32}, advance({view.data, view.dtype}, start), count);
  } else if (view.columnStride == 1 && view.dtype == DType::Bool) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Words truths = select(load(values + i, partOf(count - i)) == 0.0f, allWords(0), allWords(1));
      storeBytes(static_cast<uint8_t*>(view.data) + start + i, truths, partOf(count - i));
    }
  } else {
    for (int64_t i = 0; i < count; ++i)
      math::storeFloat(view.data, view.dtype, start + i * view.columnStride, values[i]);
  }
}

bool isOneRow(const MapTile& tile, const TileView& view) {
  return tile.rows == 1 || view.rowStride == view.columnStride * tile.columns;
}

// Whether the formula can work on the operand's own memory.
bool isReady(const MapTile& tile, const TileView& view) {
  return view.dtype == DType::Float32 && view.columnStride == 1 && isOneRow(tile, view) &&
         tile.rows * tile.columns % kLanes == 0;
}

void loadTile(const MapTile& tile, const TileView& view, float* values) {
  const int64_t count = tile.rows * tile.columns;
  store(values + (count - 1) / kLanes * kLanes, 0.0f);  // The formula also sees the lanes past the end.
  if (isOneRow(tile, view)) return loadRow(view, 0, count, values);
  const bool isTransposed = view.rowStride == 1 && view.columnStride != 0 && view.columnStride != 1;
  if (isTransposed && (isFloat(view.dtype) || isByte(view.dtype))) {
    return loadTransposed(view, tile.rows, tile.columns, values);
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    loadRow(view, row * view.rowStride, tile.columns, values + row * tile.columns);
  }
}

void storeTile(const MapTile& tile, const float* values) {
  if (isOneRow(tile, tile.out)) return storeRow(tile.out, 0, tile.rows * tile.columns, values);
  for (int64_t row = 0; row < tile.rows; ++row) {
    storeRow(tile.out, row * tile.out.rowStride, tile.columns, values + row * tile.columns);
  }
}

void mapTiles(const MapParams& params, const MapTiles& tiles, int64_t begin, int64_t end) {
  alignas(kCacheLine) float gathered[kMaxMapInputs][kMapTileElements];
  alignas(kCacheLine) float results[kMapTileElements];
  for (int input = 0; input < params.arity; ++input) {
    if (params.inputs[input].view.data != nullptr) continue;
    // A lone constant is being stored, not computed with, and so rounds straight to the output's dtype.
    const double constant = params.inputs[input].constant;
    const bool isStored = static_cast<math::Formula>(params.formula) == math::Formula::copy && isHalf(params.out.dtype);
    fill(gathered[input], roundUp(tiles.elementsEach, kLanes),
         isStored ? math::narrowToOdd(constant) : static_cast<float>(constant));
  }
  for (int64_t index = begin; index < end; ++index) {
    const MapTile tile = tiles[index];
    const float* inputs[kMaxMapInputs] = {gathered[0], gathered[1], gathered[2]};
    for (int input = 0; input < params.arity; ++input) {
      const TileView& view = tile.inputs[input];
      if (view.data == nullptr) continue;
      if (isReady(tile, view)) {
        inputs[input] = static_cast<const float*>(view.data);
      } else {
        loadTile(tile, view, gathered[input]);
      }
    }
    const bool writesInPlace = isReady(tile, tile.out);
    if (static_cast<math::Formula>(params.formula) == math::Formula::copy && !writesInPlace) {
      storeTile(tile, inputs[0]);
      continue;
    }
    kFormulaLoops[params.formula](inputs, writesInPlace ? static_cast<float*>(tile.out.data) : results,
                                  tile.rows * tile.columns, params.coefficients);
    if (!writesInPlace) storeTile(tile, results);
  }
}

}  // namespace

void convert(Array from, Array to, int64_t count) {
  withFloatType(from.dtype, [=](auto fromType) HC_LAMBDA {
    withFloatType(to.dtype, [=](auto toType) HC_LAMBDA {
      forEachVector(count, [=](int64_t i, auto lanes)
                               HC_LAMBDA { store(to.data, toType, i, load(from.data, fromType, i, lanes), lanes); });
    });
  });
}

void map(const Context& context, const MapParams& params) {
  context.host.noteKernel("map.tiled");
  const MapTiles tiles(params);
  parallelRanges(context, tiles.count, tiles.elementsEach,
                 [&](int64_t begin, int64_t end) { mapTiles(params, tiles, begin, end); });
}

}  // namespace halfcore::HC_ISA
