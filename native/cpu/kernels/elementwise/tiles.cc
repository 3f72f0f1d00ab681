#include "cpu/kernels/elementwise/tiles.h"

#include "math/convert.h"

namespace halfcore::HC_ISA {
namespace {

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
      if (view.dtype == DType::Float32 && column + kLanes <= columns && row + kLanes <= rows) {
        Floats block[kLanes];  // Its own, so that it can stay in registers.
        HC_UNROLL
        for (int i = 0; i < kLanes; ++i)
          block[i] = load(static_cast<const float*>(view.data) + (column + i) * view.columnStride + row).lanes;
        transpose(block);
        HC_UNROLL
        for (int i = 0; i < kLanes; ++i) store(values + (row + i) * columns + column, block[i]);
        continue;
      }
      Floats block[kLanes] = {};
      for (int64_t i = 0; i < least(kLanes, columns - column); ++i) {
        block[i] = loadAny(view.data, view.dtype, (column + i) * view.columnStride + row, partOf(rows - row)).lanes;
      }
      transpose(block);
      for (int64_t i = 0; i < least(kLanes, rows - row); ++i) {
        // What a short row's whole vector spills, the next row overwrites.
        const Part part = partOf(columns < kLanes ? (rows - row - i) * columns : columns - column);
        store(values + (row + i) * columns + column, block[i], part);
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
  } else if (view.columnStride == 1 && view.dtype == DType::Int32) {
    const int32_t* integers = static_cast<const int32_t*>(view.data) + start;
    forEachVector(count, [=](int64_t i, auto lanes)
                             HC_LAMBDA { store(values + i, toFloats(Ints(loadWords(integers + i, lanes))), lanes); });
  } else if (view.dtype == DType::Float32) {
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<const float*>(view.data)[start + i * view.columnStride];
  } else if (isHalf(view.dtype)) {
    uint16_t halves[kMapTileElements];
    for (int64_t i = 0; i < count; ++i)
      halves[i] = static_cast<const uint16_t*>(view.data)[start + i * view.columnStride];
    convert({halves, view.dtype}, {values, DType::Float32}, count);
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
  } else if (view.dtype == DType::Float32) {
    for (int64_t i = 0; i < count; ++i) static_cast<float*>(view.data)[start + i * view.columnStride] = values[i];
  } else {
    for (int64_t i = 0; i < count; ++i)
      math::storeFloat(view.data, view.dtype, start + i * view.columnStride, values[i]);
  }
}

// Calls `body` with a constant dtype where it can, so that the branches on it leave the loop.
template <class Body>
HC_INLINE void withCommonType(DType dtype, const Body& body) {
  if (dtype == DType::Int32) return body(Known<DType::Int32>{});
  if (dtype == DType::Bool) return body(Known<DType::Bool>{});
  if (dtype == DType::UInt8) return body(Known<DType::UInt8>{});
  if (dtype == DType::Float32) return body(Known<DType::Float32>{});
  body(dtype);
}

// The loops for strides of 0 and 1 are apart so that the compiler can vectorise them.

void loadRow(const TileView view, int64_t start, int64_t count, int64_t* __restrict values) {
  withCommonType(view.dtype, [=](auto dtype) HC_LAMBDA {
    const auto loadEvery = [=](int64_t stride) HC_LAMBDA {
      for (int64_t i = 0; i < count; ++i) values[i] = math::loadInteger(view.data, dtype, start + i * stride);
    };
    if (view.columnStride == 0) return loadEvery(0);
    view.columnStride == 1 ? loadEvery(1) : loadEvery(view.columnStride);
  });
}

void storeRow(const TileView view, int64_t start, int64_t count, const int64_t* __restrict values) {
  withCommonType(view.dtype, [=](auto dtype) HC_LAMBDA {
    const auto storeEvery = [=](int64_t stride) HC_LAMBDA {
      for (int64_t i = 0; i < count; ++i) math::storeInteger(view.data, dtype, start + i * stride, values[i]);
    };
    view.columnStride == 1 ? storeEvery(1) : storeEvery(view.columnStride);
  });
}

// Rows so short, as boxes are, that a call for each would be most of the work. Their columns go one by one instead.
bool goesByColumns(TileShape shape) { return shape.columns <= 4 && shape.rows > 8; }

TileView columnOf(const TileView& view) { return {view.data, view.dtype, 0, view.rowStride}; }

template <class Value>
void loadColumns(const TileView& view, TileShape shape, Value* values) {
  Value column[kMapTileElements];
  for (int64_t place = 0; place < shape.columns; ++place) {
    if (place == 0 || view.columnStride != 0) loadRow(columnOf(view), place * view.columnStride, shape.rows, column);
    for (int64_t row = 0; row < shape.rows; ++row) values[row * shape.columns + place] = column[row];
  }
}

template <class Value>
void storeColumns(const TileView& view, TileShape shape, const Value* values) {
  Value column[kMapTileElements];
  for (int64_t place = 0; place < shape.columns; ++place) {
    for (int64_t row = 0; row < shape.rows; ++row) column[row] = values[row * shape.columns + place];
    storeRow(columnOf(view), place * view.columnStride, shape.rows, column);
  }
}

template <class Value>
HC_INLINE void loadRows(const TileView& view, TileShape shape, Value* values) {
  if (view.isOneRow(shape)) return loadRow(view, 0, shape.count(), values);
  if (goesByColumns(shape)) return loadColumns(view, shape, values);
  for (int64_t row = 0; row < shape.rows; ++row) {
    loadRow(view, row * view.rowStride, shape.columns, values + row * shape.columns);
  }
}

template <class Value>
HC_INLINE void storeRows(const TileView& view, TileShape shape, const Value* values) {
  if (view.isOneRow(shape)) return storeRow(view, 0, shape.count(), values);
  if (goesByColumns(shape)) return storeColumns(view, shape, values);
  for (int64_t row = 0; row < shape.rows; ++row) {
    storeRow(view, row * view.rowStride, shape.columns, values + row * shape.columns);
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

void loadTile(const TileView& view, TileShape shape, float* values) {
  const bool isTransposed = shape.rows > 1 && view.rowStride == 1 && view.columnStride != 0 && view.columnStride != 1;
  if (isTransposed && (isFloat(view.dtype) || isByte(view.dtype))) {
    return loadTransposed(view, shape.rows, shape.columns, values);
  }
  loadRows(view, shape, values);
}

void loadTile(const TileView& view, TileShape shape, int64_t* values) { loadRows(view, shape, values); }
void storeTile(const TileView& view, TileShape shape, const float* values) { storeRows(view, shape, values); }
void storeTile(const TileView& view, TileShape shape, const int64_t* values) { storeRows(view, shape, values); }

}  // namespace halfcore::HC_ISA
