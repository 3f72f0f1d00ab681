#include "cpu/kernels/conv/sweep.h"

// The weight gradient as a matmul for each group: rows are output channels, columns are taps and input channels, and
// the sum runs over output pixels. Only the block of the im2col matrix that is in use is ever built.
namespace halfcore::HC_ISA {
namespace {

alignas(kCacheLine) constexpr char kZeros[kPanelWidth * sizeof(float)] = {};

// Columns that are dense both in x and in one panel.
struct Piece {
  int64_t sourceBytes, targetWords;  // From the window's corner, and from the step's start.
  int64_t rowReach, columnReach;     // From the window's corner to the piece's first tap, in pixels.
  int64_t length;
};

// A block's columns in pieces. Pieces that span several taps serve only windows that lie wholly inside the image.
struct Pieces {
  Piece list[kMostBlockColumns];
  int count = 0;

  Pieces(const ConvParams& params, const RightBlock& block, const Panels& target, bool spansTaps) {
    const int64_t channels = params.inChannels / params.groups;
    const int64_t elementBytes = sizeOf(params.x.dtype);
    for (int64_t column = 0; column < block.columns;) {
      const int64_t tap = (block.firstColumn + column) / channels;
      const int64_t channel = (block.firstColumn + column) % channels;
      const int64_t rowReach = tap / params.width.kernel * params.height.dilation;
      const int64_t columnReach = tap % params.width.kernel * params.width.dilation;
      const int64_t source =
          ((rowReach * params.width.input + columnReach) * params.inChannels + block.batch * channels + channel) *
          elementBytes;
      const int64_t length =
          least(least(channels - channel, block.columns - column), kPanelWidth - column % kPanelWidth);
      Piece* last = spansTaps && column % kPanelWidth != 0 ? &list[count - 1] : nullptr;
      if (last != nullptr && last->sourceBytes + last->length * elementBytes == source) {
        last->length += length;
      } else {
        list[count++] = {source, target.offsetOf(column), rowReach, columnReach, length};
      }
      column += length;
    }
  }
};

// The window of x that one output pixel reads.
struct Window {
  const char* corner;
  int64_t top, left;
  bool isInside;
};

// Goes through the output pixels in order.
class Windows {
 public:
  Windows(const ConvParams& params, int64_t pixel)
      : x_(params.x),
        height_(params.height),
        width_(params.width),
        channels_(params.inChannels),
        image_(pixel / width_.output / height_.output),
        row_(pixel / width_.output % height_.output),
        column_(pixel % width_.output) {}

  HC_INLINE Window next() {
    const int64_t top = row_ * height_.stride - height_.padBefore;
    const int64_t left = column_ * width_.stride - width_.padBefore;
    const int64_t corner = ((image_ * height_.input + top) * width_.input + left) * channels_;
    if (++column_ == width_.output) {
      column_ = 0;
      row_ = row_ + 1 == height_.output ? 0 : row_ + 1;
      image_ += row_ == 0;
    }
    return {static_cast<const char*>(advance(x_, corner).data), top, left, fits(height_, top) && fits(width_, left)};
  }

  // Zeros for a tap in the padding.
  HC_INLINE const char* read(const Window& window, const Piece& piece) const {
    const bool isInside = static_cast<uint64_t>(window.top + piece.rowReach) < static_cast<uint64_t>(height_.input) &&
                          static_cast<uint64_t>(window.left + piece.columnReach) < static_cast<uint64_t>(width_.input);
    return isInside ? window.corner + piece.sourceBytes : kZeros;
  }

  HC_INLINE Window outside() const { return {nullptr, height_.input, 0, false}; }

 private:
  HC_INLINE static bool fits(const ConvAxis& axis, int64_t first) {
    return first >= 0 && first + int64_t{axis.kernel - 1} * axis.dilation < axis.input;
  }

  Array x_;
  ConvAxis height_, width_;
  int64_t channels_;
  int64_t image_, row_, column_;
};

// Stores whole vectors. The zeros past a piece's end fall where a later piece or step goes, or in the panel's spare
// line.
template <class E>
HC_INLINE void copyPiece(const char* first, const char* second, float* to, int64_t length) {
  const auto copy = [&](int64_t i, auto lanes) HC_LAMBDA {
    store(to + i, E::across(first + i * E::kElementBytes, second + i * E::kElementBytes, lanes));
  };
  if (length != kPanelWidth) return forEachVector(length, copy);
  HC_UNROLL
  for (int64_t i = 0; i < kPanelWidth; i += kLanes) copy(i, Whole{});
}

template <class E>
void packWindowsAs(const ConvParams& params, const RightBlock block, const Panels target) {
  constexpr bool kPairs = E::kElementsInWord == 2;
  const Pieces inside(params, block, target, true);
  const Pieces atBorder(params, block, target, false);
  const int64_t lastVector = target.offsetOf((block.columns - 1) / kLanes * kLanes);
  Windows windows(params, block.firstTerm);
  float* step = target.data;
  for (int64_t term = 0; term < block.terms; term += E::kElementsInWord, step += target.pitch) {
    const Window first = windows.next();
    const Window second = !kPairs ? first : (term + 1 < block.terms ? windows.next() : windows.outside());
    if (block.columns % kLanes != 0) store(step + lastVector, 0.0f);
    if (first.isInside && second.isInside) {
      for (const Piece* piece = inside.list; piece < inside.list + inside.count; ++piece) {
        copyPiece<E>(first.corner + piece->sourceBytes, second.corner + piece->sourceBytes, step + piece->targetWords,
                     piece->length);
      }
    } else {
      for (const Piece* piece = atBorder.list; piece < atBorder.list + atBorder.count; ++piece) {
        copyPiece<E>(windows.read(first, *piece), windows.read(second, *piece), step + piece->targetWords,
                     piece->length);
      }
    }
  }
}

void packWindows(const void* source, Encoding encoding, const RightBlock& block, Panels target) {
  withEncoder(encoding, [&](auto encoder) {
    packWindowsAs<decltype(encoder)>(*static_cast<const ConvParams*>(source), block, target);
  });
}

}  // namespace

void weightGradientPacked(const CpuContext& context, const ConvParams& params) {
  const int64_t outputs = params.outChannels / params.groups;
  const int64_t filter = int64_t{params.inChannels} / params.groups * params.height.kernel * params.width.kernel;
  const int64_t pixels = int64_t{params.batch} * params.height.output * params.width.output;
  const Matrix gradient{params.y.data, outputs, 1, params.outChannels};
  const MatmulParams matmul{.dtype = params.x.dtype,
                            .batch = params.groups,
                            .m = outputs,
                            .n = filter,
                            .k = pixels,
                            .a = gradient,
                            .b = {},
                            .bias = nullptr,
                            .out = params.w,
                            .epilogue = {},
                            .cacheOfB = nullptr};
  gemm(context, {matmul, {packWindows, &params}, {}, nullptr});
}

}  // namespace halfcore::HC_ISA
