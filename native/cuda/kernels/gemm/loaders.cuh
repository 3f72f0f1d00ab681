#pragma once

#include "cuda/kernels/common/threads.cuh"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// How the mma and float32 kernels find each step's tile of an operand, in chunks of 16 bytes.

constexpr int kGemmThreads = 128;

// One step of an operand in shared memory: kExtent rows or columns by 64 bytes of k.
template <DType kDType, int kExtent, bool kLinesAlongK>
struct TileLayout {
  static constexpr bool kAlongK = kLinesAlongK;
  static constexpr int kElementBytes = sizeOf(kDType);
  static constexpr int kChunkLength = kVectorBytes / kElementBytes;
  static constexpr int kDepth = 4 * kChunkLength;
  static constexpr int kBytes = kExtent * kDepth * kElementBytes;
  static constexpr int kChunksPerLine = (kAlongK ? kDepth : kExtent) / kChunkLength;
  static constexpr int kLineBytes = kChunksPerLine * kVectorBytes;
  // The block copies a tile in passes, in which each thread takes one chunk, always of the same column.
  static constexpr int kLinesPerPass = kGemmThreads / kChunksPerLine;
  static constexpr int kPasses = kBytes / (kGemmThreads * kVectorBytes);

  HC_DEVICE static int ownLine() { return threadIdx.x / kChunksPerLine; }
  HC_DEVICE static int ownChunk() { return threadIdx.x % kChunksPerLine; }

  // The swizzle puts one chunk of eight neighbouring lines in eight different groups of banks. Float32 lines that
  // run across k are only ever read along their length, and need none.
  HC_DEVICE static int offsetOf(int line, int chunk) {
    const int swizzle = kAlongK ? line / 2 % 4 : (kDType == DType::Float32 ? 0 : line % 8);
    return line * kLineBytes + (chunk ^ swizzle) * kVectorBytes;
  }
  HC_DEVICE static int ownOffset(int pass) {
    return offsetOf(ownLine(), ownChunk()) + pass * kLinesPerPass * kLineBytes;
  }
  static_assert(kLinesPerPass % 8 == 0 || (kDType == DType::Float32 && !kAlongK), "passes must share one swizzle");
};

// The bytes of a chunk that exist. The rest are zeros.
struct Chunk {
  const char* source;
  int bytes;
};

// Where a block's tile lies in an operand.
struct TileSpan {
  int batch;
  int first, extent;  // Its first row or column, and the operand's count of them.
  int firstK;
};

// A loader calls copy(pass, chunk) for the thread's chunks of one step, and moves on to the next.

template <class TileShape>
class MatrixLoader {
 public:
  using Layout = TileShape;
  static constexpr bool kHasPartialChunks = false;

  HC_DEVICE MatrixLoader(const TiledGemm& problem, const GemmOperand& operand, const TileSpan& span)
      : operand_(operand) {
    const int line = (Layout::kAlongK ? span.first : span.firstK) + Layout::ownLine();
    const int element = (Layout::kAlongK ? span.firstK : span.first) + Layout::ownChunk() * Layout::kChunkLength;
    linesLeft_ = (Layout::kAlongK ? span.extent : problem.k) - line;
    elementsLeft_ = (Layout::kAlongK ? problem.k : span.extent) - element;
    source_ = static_cast<const char*>(operand.data) +
              (span.batch * operand.batchStride + line * operand.pitch + element) * Layout::kElementBytes;
  }

  template <class Copy>
  HC_DEVICE void next(Copy copy) {
    const int64_t lineBytes = operand_.pitch * Layout::kElementBytes;
#pragma unroll
    for (int pass = 0; pass < Layout::kPasses; ++pass) {
      const int line = pass * Layout::kLinesPerPass;
      copy(pass, Chunk{source_ + line * lineBytes, line < linesLeft_ && elementsLeft_ > 0 ? kVectorBytes : 0});
    }
    source_ += Layout::kDepth * (Layout::kAlongK ? Layout::kElementBytes : lineBytes);
    (Layout::kAlongK ? elementsLeft_ : linesLeft_) -= Layout::kDepth;
  }

 private:
  const GemmOperand& operand_;
  const char* source_;
  int linesLeft_, elementsLeft_;
};

// Gathers from the matrix of windows. Along k, a thread's pixels stay and its tap moves; across k, the reverse.
template <class TileShape>
class WindowLoader {
 public:
  using Layout = TileShape;
  static constexpr bool kHasPartialChunks = true;

  HC_DEVICE WindowLoader(const TiledGemm& problem, const GemmOperand& operand, const TileSpan& span)
      : problem_(problem),
        image_(static_cast<const char*>(operand.data) + span.batch * operand.batchStride * Layout::kElementBytes),
        line_((Layout::kAlongK ? span.first : span.firstK) + Layout::ownLine()),
        element_((Layout::kAlongK ? span.firstK : span.first) + Layout::ownChunk() * Layout::kChunkLength) {
    if constexpr (Layout::kAlongK) {
      locateCorners();
    } else {
      locateTap();
    }
  }

  template <class Copy>
  HC_DEVICE void next(Copy copy) {
    if constexpr (Layout::kAlongK) {
      locateTap();
      element_ += Layout::kDepth;
    } else {
      locateCorners();
      line_ += Layout::kDepth;
    }
    const Windows& windows = problem_.windows;
    const auto pixelBytes = static_cast<uint32_t>(problem_.a.pitch * Layout::kElementBytes);
#pragma unroll
    for (int pass = 0; pass < Layout::kPasses; ++pass) {
      const uint32_t y = corners_[pass].y + tap_.y;
      const uint32_t x = corners_[pass].x + tap_.x;
      const bool inside = y < windows.height.input && x < windows.width.input;
      const uint32_t pixel = (corners_[pass].firstLine + y) * windows.width.input + x;
      copy(pass, Chunk{tap_.channel + uint64_t{pixel} * pixelBytes, inside ? tap_.bytes : 0});
    }
  }

 private:
  // Coordinates are unsigned, so that one comparison finds both edges.
  struct Corner {
    uint32_t firstLine, y, x;
  };
  struct Tap {
    const char* channel;
    uint32_t y, x;
    int bytes;
  };

  HC_DEVICE void locateCorners() {
    constexpr uint32_t kFarOutside = 1u << 31;
    const Windows& windows = problem_.windows;
#pragma unroll
    for (int pass = 0; pass < Layout::kPasses; ++pass) {
      int image = line_ + pass * Layout::kLinesPerPass;
      const uint32_t x = peel(image, problem_.pixelsAcross);
      const uint32_t y = peel(image, problem_.pixelsDown);
      corners_[pass] = {static_cast<uint32_t>(image) * windows.height.input,
                        y * windows.height.stride + windows.height.start,
                        image < windows.images ? x * windows.width.stride + windows.width.start : kFarOutside};
    }
  }

  HC_DEVICE void locateTap() {
    const Windows& windows = problem_.windows;
    int y = element_;
    const int channel = peel(y, problem_.tapChannels);
    const int x = peel(y, problem_.tapsAcross);
    const int channelsLeft = (x == windows.width.taps - 1 ? windows.lastTapChannels : windows.channels) - channel;
    tap_ = {image_ + channel * Layout::kElementBytes, static_cast<uint32_t>(y) * windows.height.dilation,
            static_cast<uint32_t>(x) * windows.width.dilation,
            y < windows.height.taps ? min(channelsLeft, Layout::kChunkLength) * Layout::kElementBytes : 0};
  }

  const TiledGemm& problem_;
  const char* image_;
  int line_, element_;
  Corner corners_[Layout::kPasses];
  Tap tap_;
};

// The six ways in which operands can lie, and their loaders.
template <bool kWindows, bool kAlongKOfA, bool kBAlongK>
struct OperandForm {
  static constexpr bool kAAlongK = kAlongKOfA;
  template <DType kDType, int kRows>
  using LoaderA = std::conditional_t<kWindows, WindowLoader<TileLayout<kDType, kRows, kAAlongK>>,
                                     MatrixLoader<TileLayout<kDType, kRows, kAAlongK>>>;
  template <DType kDType, int kColumns>
  using LoaderB = MatrixLoader<TileLayout<kDType, kColumns, kBAlongK>>;
};

template <class Body>
void withOperandForm(const Gemm& problem, Body body) {
  const bool a = problem.a.alongK;
  if (problem.hasWindows) return a ? body(OperandForm<true, true, true>{}) : body(OperandForm<true, false, false>{});
  withLineDirections(
      problem, [&](auto ofA, auto ofB) { body(OperandForm<false, decltype(ofA)::value, decltype(ofB)::value>{}); });
}

}  // namespace halfcore::cuda
