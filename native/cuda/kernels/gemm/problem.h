#pragma once

#include <algorithm>
#include <type_traits>

#include "core/families/epilogue.h"
#include "core/view.h"
#include "cuda/kernels/common/integers.h"
#include "cuda/kernels/norm/partial_moments.h"

namespace halfcore::cuda {

// Matmul and every pass of dense convolution are one problem: out[m, n] = a[m, k] b[k, n], for each of a batch.

// Lines of contiguous elements, which run along k or across it. The data and both strides are multiples of 16 bytes,
// and zeros fill each line up to such a multiple.
struct GemmOperand {
  const void* data;
  int64_t batchStride, pitch;
  bool alongK;
};

// Output o reads inputs o * stride + start + tap * dilation. Those outside [0, input) count as zero.
struct WindowAxis {
  int input, output, taps, stride, start, dilation;
};

// Makes `a` the matrix of an NHWC image's windows, which is never stored. It has a line for each output pixel, and
// each line holds `channels` elements for each tap. The operand's pitch is that of the image's pixels.
struct Windows {
  int images;
  WindowAxis height, width;
  int channels;
  int lastTapChannels;  // Of each row of taps, the last reads only these.

  HC_INLINE int pixels() const { return images * height.output * width.output; }
  HC_INLINE int taps() const { return height.taps * width.taps; }
};

// Whether a kernel that stores aligned packs of a group's `channels` can take the epilogue.
inline bool suitsPacks(const ProductEpilogue& epilogue, int channels) {
  return channels % 8 == 0 && isAligned(epilogue.normMean, kVectorBytes) &&
         isAligned(epilogue.normScale, kVectorBytes) && isAligned(epilogue.normBias, kVectorBytes) &&
         isAligned(epilogue.gradientScale, kVectorBytes);
}

// The same for the matrix kernels. Those of the tensor cores have no epilogue for Float32. See also kCanFinish.
inline bool suitsGemm(const ProductEpilogue& epilogue, int columns, DType operands, DType out) {
  return suitsPacks(epilogue, columns) && (operands == DType::Float32 || isHalf(out));
}

// Rows are numbered as the pixels of [images, height, width], so that a problem can write every other pixel.
struct Output {
  Array array;
  int64_t batchStride, rowStride, columnStride;  // Only Float32 may have a column stride other than 1.
  int64_t lineStride, imageStride, splitStride;
  Divider width, height;
  ProductEpilogue epilogue;  // Its residual, gate and mask are laid out as `array` is.

  // Evenly spaced rows.
  static Output matrix(Array array, int rows, int64_t batchStride, int64_t rowStride, int64_t columnStride) {
    return {.array = array,
            .batchStride = batchStride,
            .rowStride = rowStride,
            .columnStride = columnStride,
            .width = Divider(rows),
            .height = Divider(1)};
  }

  Output with(const ProductEpilogue& stages) const {
    Output out = *this;
    out.epilogue = stages;
    return out;
  }

  // The same, from `elements` further on.
  Output advanced(int64_t elements) const {
    const int64_t bytes = elements * sizeOf(array.dtype);
    const auto advance = [&](const void* data) {
      return data != nullptr ? static_cast<const char*>(data) + bytes : data;
    };
    Output out = *this;
    out.array.data = static_cast<char*>(array.data) + bytes;
    out.epilogue.residual = advance(epilogue.residual);
    out.epilogue.gate = advance(epilogue.gate);
    if (epilogue.mask != nullptr) out.epilogue.mask += elements / 8;
    if (epilogue.gateMask != nullptr) out.epilogue.gateMask += elements / 8;
    if (epilogue.unscaled != nullptr) out.epilogue.unscaled = static_cast<char*>(epilogue.unscaled) + bytes;
    return out;
  }

  HC_INLINE int64_t offsetOfRow(int row) const {
    const auto [line, x] = width.divide(row);
    const auto [image, y] = height.divide(line);
    return image * imageStride + y * lineStride + x * rowStride;
  }

  // Whether rows of `columns` are made of whole, aligned runs of `run` elements.
  bool hasAlignedRuns(int columns, int run) const {
    return columnStride == 1 && isAligned(array.data, run * sizeOf(array.dtype)) &&
           (columns | batchStride | rowStride | lineStride | imageStride | splitStride) % run == 0;
  }
};

struct Bias {
  const float* data;  // Optional.
  int batchStride;

  HC_INLINE float at(int batch, int column) const { return data[batch * batchStride + column]; }
};

struct Gemm {
  DType dtype;  // Of a and b.
  int batch, m, n, k;
  GemmOperand a, b;
  bool hasWindows;  // Then b's lines run the same way as a's.
  Windows windows;
  Output out;
  Bias bias;
  Activation activation;

  // In the epilogue's vectors, which are laid out as the bias is.
  HC_INLINE int channelOf(int matrix, int column) const { return matrix * bias.batchStride + column; }
};

// Calls `body` with two std::bool_constants: whether a's lines run along k, and whether b's do.
template <class Body>
void withLineDirections(const Gemm& problem, Body body) {
  const auto withA = [&](auto b) { problem.a.alongK ? body(std::true_type{}, b) : body(std::false_type{}, b); };
  problem.b.alongK ? withA(std::true_type{}) : withA(std::false_type{});
}

// Cuts the turns of the main loop into `even` splits that differ by one step at most, and perhaps a short last one.
class StepSplits {
 public:
  StepSplits() = default;
  StepSplits(int steps, int even, int tailSteps)
      : even_(even), shortest_((steps - tailSteps) / even), longer_((steps - tailSteps) % even), tail_(tailSteps) {}

  bool operator==(const StepSplits&) const = default;
  int even() const { return even_; }
  int tailSteps() const { return tail_; }
  HC_INLINE int count() const { return even_ + (tail_ > 0 ? 1 : 0); }
  HC_INLINE int firstOf(int split) const { return split * shortest_ + (split < longer_ ? split : longer_); }
  HC_INLINE int stepsOf(int split) const { return split == even_ ? tail_ : shortest_ + (split < longer_ ? 1 : 0); }

 private:
  int even_ = 1, shortest_ = 0, longer_ = 0, tail_ = 0;
};

// Which tile each block, or each turn of a persistent one, computes. Neighbours in this order form a patch of the
// output a few tiles high, so that they find each other's operands in the L2 cache.
class TileOrder {
 public:
  struct Tile {
    int split, batch, row, column;
  };

  TileOrder() = default;
  TileOrder(int64_t rows, int64_t columns, int batch, int splits)
      : count_(checkedInt(rows * columns * batch * splits, "tiles")),
        rows_(static_cast<int>(rows)),
        columns_(static_cast<int>(columns)),
        matrix_(rows * columns),
        batch_(batch),
        band_(std::min<int64_t>(kBandRows, rows) * columns),
        lastBandRows_((rows - 1) % kBandRows + 1) {}

  HC_INLINE int count() const { return count_; }

  HC_INLINE Tile operator[](int index) const {
    const auto [matrix, inMatrix] = matrix_.divide(index);
    const auto [split, batch] = batch_.divide(matrix);
    const auto [band, inBand] = band_.divide(inMatrix);
    const bool isLast = (band + 1) * kBandRows >= rows_;
    const auto [column, row] = isLast ? lastBandRows_.divide(inBand) : Division{inBand / kBandRows, inBand % kBandRows};
    return {split, batch, band * kBandRows + row, column};
  }

  // Numbers the tiles of one split.
  HC_INLINE int placeInSplit(const Tile& tile) const {
    return (tile.batch * rows_ + tile.row) * columns_ + tile.column;
  }

 private:
  static constexpr int kBandRows = 8;
  int count_ = 0, rows_ = 0, columns_ = 0;
  Divider matrix_, batch_, band_, lastBandRows_;
};

// Where a kernel that adds its own splits keeps them. See split_fixup.cuh.
struct SplitFixup {
  float* partials;
  uint32_t* arrivals;
};

// Only these builds of a matrix kernel can apply an epilogue or add their own splits. The others are mostly for weight
// gradients, which need neither, and leaving the code out of them keeps the module small.
template <class Form>
constexpr bool kCanFinish = Form::kAAlongK;

// What every matrix kernel is launched with.
struct TiledGemm : Gemm {
  TileOrder tiles;
  StepSplits splits;
  bool alignedOutput;  // In runs of 16 bytes for halves, and of 8 for Float32.
  bool hasEpilogue;
  SplitFixup fixup;                                           // Used if it is present.
  PartialMoments moments;                                     // Taken if its data is present.
  Divider tapChannels, tapsAcross, pixelsAcross, pixelsDown;  // Of the windows.

  HC_INLINE int64_t offsetOf(const TileOrder::Tile& tile) const {
    return tile.split * out.splitStride + tile.batch * out.batchStride;
  }
};

}  // namespace halfcore::cuda
