#include "cpu/kernels/conv/strips.h"

#include "cpu/simd/functions.h"
#include "math/activation.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int kMostWindowRows = 8;

HC_INLINE int64_t targetOf(const DepthwiseJob& job, const Strip& strip, int64_t row) {
  return job.sweep.targetPixel(strip.image, strip.row + row, strip.column) * job.channels;
}

HC_INLINE int64_t sourceRowOf(const DepthwiseJob& job, const Strip& strip, int64_t row) {
  return (strip.image * job.sweep.height.source + row) * job.sweep.width.source * job.channels;
}

// Where a strip's pixels are, for a kernel width and a stride that are constants. Padding is then no special case, and
// each pixel is loaded once for all the taps and points that meet it.
template <DType kDType, int kTaps, int kStride>
class Window {
 public:
  static constexpr int kSpan = (kStripPoints - 1) * kStride + kTaps;

  // A source row, which rows [kBegin, kEnd) of the strip read.
  template <int kBegin, int kEnd>
  struct Reader {
    const void* const* pixels;
    const int64_t* firstWeights;

    // Calls body(row, tap, the weight's offset).
    template <class Body>
    HC_INLINE void forWeights(int64_t tapPitch, const Body& body) const {
      HC_UNROLL
      for (int row = kBegin; row < kEnd; ++row) {
        HC_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) body(row, tap, firstWeights[row] + tap * tapPitch);
      }
    }

    // Calls body(row, point, tap, pixel).
    template <class Body>
    HC_INLINE void forEachTap(int64_t channel, const Body& body) const {
      HC_UNROLL
      for (int place = 0; place < kSpan; ++place) {
        const Vec pixel = load(pixels[place], kDType, channel);
        HC_UNROLL
        for (int tap = place % kStride; tap < kTaps; tap += kStride) {
          if (tap > place || place - tap >= kStripPoints * kStride) continue;
          HC_UNROLL
          for (int row = kBegin; row < kEnd; ++row) body(row, (place - tap) / kStride, tap, pixel);
        }
      }
    }
  };

  HC_INLINE Window(const DepthwiseJob& job, const Strip& strip) {
    const SweepAxis& height = job.sweep.height;
    const int64_t top = height.sourceOf(strip.row, 0);
    const int64_t bottom = least(height.sourceOf(strip.row + strip.rows - 1, height.taps), height.source);
    const int64_t first = most(top, 0);
    count_ = bottom - first;
    sharedEnd_ = least(top + height.taps, bottom) - first;
    sharedBegin_ = strip.rows == 1 ? count_ : least(top + height.stride, bottom) - first;
    for (int64_t row = first; row < bottom; ++row) {
      locate(job, advance(job.source, sourceRowOf(job, strip, row)), job.sweep.width.sourceOf(strip.column, 0),
             pixels_[row - first]);
      for (int reader = 0; reader < kStripRows; ++reader) {
        firstWeights_[row - first][reader] =
            job.sweep.kernelTap(row - top - reader * height.stride, 0, job.kernelWidth) * job.pitch;
      }
    }
  }

  // Calls body(reader) for each source row.
  template <class Body>
  HC_INLINE void forRows(const Body& body) const {
    int64_t row = 0;
    for (; row < sharedBegin_; ++row) body(Reader<0, 1>{pixels_[row], firstWeights_[row]});
    if constexpr (kStripRows == 2) {
      for (; row < sharedEnd_; ++row) body(Reader<0, 2>{pixels_[row], firstWeights_[row]});
      for (; row < count_; ++row) body(Reader<1, 2>{pixels_[row], firstWeights_[row]});
    }
  }

 private:
  HC_INLINE static void locate(const DepthwiseJob& job, Array row, int64_t left, const void** pixels) {
    const int64_t pixelBytes = job.channels * sizeOf(kDType);
    const char* first = static_cast<const char*>(row.data) + left * pixelBytes;
    HC_UNROLL
    for (int place = 0; place < kSpan; ++place) pixels[place] = first + place * pixelBytes;
    for (int64_t place = least(-left, kSpan) - 1; place >= 0; --place) pixels[place] = job.zeros;
    for (int64_t place = most(job.sweep.width.source - left, 0); place < kSpan; ++place) pixels[place] = job.zeros;
  }

  const void* pixels_[kMostWindowRows][kSpan];
  int64_t firstWeights_[kMostWindowRows][kStripRows];
  int64_t sharedBegin_, sharedEnd_, count_;
};

// Calls body(row, point) for each point of a whole strip.
template <class Body>
HC_INLINE void forPoints(const Body& body) {
  HC_UNROLL
  for (int row = 0; row < kStripRows; ++row) {
    HC_UNROLL
    for (int point = 0; point < kStripPoints; ++point) body(row, point);
  }
}

// Streams a run of memory into the cache, a share with each vector of channels.
template <int kLines>
struct Stream {
  const char* next;

  HC_INLINE void advance() {
    HC_UNROLL
    for (int line = 0; line < kLines; ++line) __builtin_prefetch(next + line * kCacheLine, 0, 2);
    next += kLines * kCacheLine;
  }
};

template <DType kDType, int kPixels>
using PixelStream = Stream<most(1, kPixels * kLanes * sizeOf(kDType) / kCacheLine)>;

// The source and the target of the strips below.
template <DType kDType, int kStride>
class StreamsBelow {
 public:
  HC_INLINE StreamsBelow(const DepthwiseJob& job, const Strip& strip) {
    // A share of the rows that those strips will be the first to read.
    const int64_t row = job.sweep.height.sourceOf(strip.row + strip.rows - 1, job.sweep.height.taps);
    source_.next = bytesAt(job.source, sourceRowOf(job, strip, row) + strip.column * kPixelsInColumn * job.channels);
    // The phases of a stride take turns along a row, and each streams one run of it.
    const int64_t run = job.sweep.width.firstPixel * (kStripPoints - 1) * job.channels;
    for (int below = 0; below < kStripRows; ++below) {
      targets_[below].next = bytesAt(job.target, targetOf(job, strip, kStripRows + below) + run);
    }
  }

  HC_INLINE void fetchShare() {
    source_.advance();
    for (auto& target : targets_) target.advance();
  }

 private:
  static constexpr int kPixelsInColumn = kStripRows * kStride * kStride;

  HC_INLINE static const char* bytesAt(Array array, int64_t index) {
    return static_cast<const char*>(advance(array, index).data);
  }

  PixelStream<kDType, kStripPoints * kPixelsInColumn> source_;
  PixelStream<kDType, kStripPoints> targets_[kStripRows];
};

__attribute__((noinline)) void storeRow(const DepthwiseJob& job, const Strip& strip, int64_t row, int64_t channel,
                                        const Vec* sums) {
  const int64_t step = job.sweep.width.pixelStep * job.channels;
  for (int64_t point = 0; point < strip.points; ++point) {
    store(job.target, targetOf(job, strip, row) + point * step + channel, math::activate(job.activation, sums[point]),
          partOf(job.channels - channel));
  }
}

template <DType kDType, int kTaps, int kStride>
void convolveWindow(const DepthwiseJob& job, const Strip& strip, float* weights) {
  const Window<kDType, kTaps, kStride> window(job, strip);
  const int64_t tapPitch = job.sweep.width.tapStep * job.pitch;
  void* targets[kStripRows][kStripPoints];
  const int64_t step = job.sweep.width.pixelStep * job.channels;
  forPoints([&](int row, int point) HC_LAMBDA {
    char* target = static_cast<char*>(job.target.data) + (targetOf(job, strip, row) + point * step) * sizeOf(kDType);
    targets[row][point] = row < strip.rows && point < strip.points ? target : nullptr;
  });
  const bool isUsual = job.target.dtype == kDType && job.activation.kind <= Activation::Kind::Relu;
  StreamsBelow<kDType, kStride> below(job, strip);

  for (int64_t next = 0; next < job.channels; next += kLanes) {
    const int64_t channel = job.vectorStart(next);
    if (job.isLarge) below.fetchShare();
    Vec sums[kStripRows][kStripPoints];
    const Vec bias = job.bias != nullptr ? load(job.bias + channel) : 0.0f;
    forPoints([&](int row, int point) HC_LAMBDA { sums[row][point] = bias; });
    window.forRows([&](auto reader) HC_LAMBDA {
      Vec taps[kStripRows][kTaps];
      reader.forWeights(tapPitch,
                        [&](int row, int tap, int64_t at) HC_LAMBDA { taps[row][tap] = load(weights + channel + at); });
      reader.forEachTap(channel, [&](int row, int point, int tap, Vec pixel)
                                     HC_LAMBDA { sums[row][point] = fma(pixel, taps[row][tap], sums[row][point]); });
    });
    if (!isUsual) {
      Vec spilled[kStripRows][kStripPoints];
      forPoints([&](int row, int point) HC_LAMBDA { spilled[row][point] = sums[row][point]; });
      for (int64_t row = 0; row < strip.rows; ++row) storeRow(job, strip, row, channel, spilled[row]);
      continue;
    }
    if (job.activation.kind == Activation::Kind::Relu) {
      forPoints([&](int row, int point) HC_LAMBDA { sums[row][point] = max(0.0f, sums[row][point]); });
    }
    forPoints([&](int row, int point) HC_LAMBDA {
      if (targets[row][point] != nullptr) store(targets[row][point], kDType, channel, sums[row][point]);
    });
  }
}

template <DType kDType, int kTaps, int kStride>
void correlateWindow(const DepthwiseJob& job, const Strip& strip, float* totals) {
  const Window<kDType, kTaps, kStride> window(job, strip);
  const int64_t pitch = job.pitch;
  const void* upstream[kStripRows][kStripPoints];
  forPoints([&](int row, int point) HC_LAMBDA {
    const int64_t index = targetOf(job, strip, row) + point * job.channels;
    upstream[row][point] =
        row < strip.rows && point < strip.points ? advance({job.target.data, kDType}, index).data : job.zeros;
  });
  StreamsBelow<kDType, kStride> below(job, strip);

  for (int64_t next = 0; next < job.channels; next += kLanes) {
    const int64_t channel = job.vectorStart(next);
    if (job.isLarge) below.fetchShare();
    Vec gradients[kStripRows][kStripPoints];
    forPoints([&](int row, int point)
                  HC_LAMBDA { gradients[row][point] = load(upstream[row][point], kDType, channel); });
    window.forRows([&](auto reader) HC_LAMBDA {
      Vec sums[kStripRows][kTaps] = {};
      reader.forEachTap(channel, [&](int row, int point, int tap, Vec pixel)
                                     HC_LAMBDA { sums[row][tap] = fma(pixel, gradients[row][point], sums[row][tap]); });
      reader.forWeights(pitch, [&](int row, int tap, int64_t at)
                                   HC_LAMBDA { store(totals + next + at, load(totals + next + at) + sums[row][tap]); });
    });
  }
}

// For any geometry and any channels. Calls body(the weight's offset, pixelOf(point)) for each tap of a row of the
// strip.
template <class Body>
HC_INLINE void forTaps(const DepthwiseJob& job, const Strip& strip, int64_t row, int64_t channel, const Body& body) {
  const auto& [height, width] = job.sweep;
  const Part part = partOf(job.channels - channel);
  for (int64_t tapRow = 0; tapRow < height.taps; ++tapRow) {
    const int64_t sourceRow = height.sourceOf(strip.row + row, tapRow);
    const int64_t start = sourceRowOf(job, strip, sourceRow) + channel;
    for (int64_t tap = 0; height.contains(sourceRow) && tap < width.taps; ++tap) {
      body(job.sweep.kernelTap(tapRow, tap, job.kernelWidth) * job.pitch + channel, [&](int point) HC_LAMBDA {
        const int64_t column = job.sweep.width.sourceOf(strip.column + point, tap);
        return job.sweep.width.contains(column) ? load(job.source, start + column * job.channels, part) : 0.0f;
      });
    }
  }
}

void convolveAny(const DepthwiseJob& job, const Strip& strip, float* weights) {
  for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
    const Vec bias = job.bias != nullptr ? load(job.bias + channel, partOf(job.channels - channel)) : 0.0f;
    for (int64_t row = 0; row < strip.rows; ++row) {
      Vec sums[kStripPoints];
      for (Vec& sum : sums) sum = bias;
      forTaps(job, strip, row, channel, [&](int64_t offset, const auto& pixelOf) HC_LAMBDA {
        const Vec weight = load(weights + offset);
        HC_UNROLL
        for (int point = 0; point < kStripPoints; ++point) sums[point] = fma(pixelOf(point), weight, sums[point]);
      });
      storeRow(job, strip, row, channel, sums);
    }
  }
}

void correlateAny(const DepthwiseJob& job, const Strip& strip, float* totals) {
  for (int64_t next = 0; next < job.channels; next += kLanes) {
    const int64_t channel = job.vectorStart(next);
    for (int64_t row = 0; row < strip.rows; ++row) {
      Vec gradients[kStripPoints];
      for (int point = 0; point < strip.points; ++point) {
        gradients[point] = load(job.target, targetOf(job, strip, row) + point * job.channels + channel,
                                partOf(job.channels - channel));
      }
      forTaps(job, strip, row, channel, [&](int64_t offset, const auto& pixelOf) HC_LAMBDA {
        Vec sum = 0.0f;
        for (int point = 0; point < strip.points; ++point) sum = fma(pixelOf(point), gradients[point], sum);
        float* total = totals + offset + (next - channel);
        store(total, load(total) + sum);
      });
    }
  }
}

// A Window needs whole vectors, and the rows that a strip reads to be few, and to follow each other without a gap.
bool hasWindow(const DepthwiseJob& job, int taps, int stride) {
  const auto& [height, width] = job.sweep;
  return job.channels >= kLanes && width.taps == taps && width.stride == stride && width.dilation == 1 &&
         height.dilation == 1 && height.stride <= height.taps && height.stride + height.taps <= kMostWindowRows;
}

}  // namespace

// One and two taps are what the phases of a strided data gradient leave.
StripKernel convolvingKernel(const DepthwiseJob& job) {
  StripKernel kernel = convolveAny;
  withFloatType(job.source.dtype, [&](auto dtype) {
    if (hasWindow(job, 1, 1)) kernel = convolveWindow<dtype, 1, 1>;
    if (hasWindow(job, 2, 1)) kernel = convolveWindow<dtype, 2, 1>;
    if (hasWindow(job, 3, 1)) kernel = convolveWindow<dtype, 3, 1>;
    if (hasWindow(job, 3, 2)) kernel = convolveWindow<dtype, 3, 2>;
    if (hasWindow(job, 5, 1)) kernel = convolveWindow<dtype, 5, 1>;
    if (hasWindow(job, 5, 2)) kernel = convolveWindow<dtype, 5, 2>;
    if (hasWindow(job, 7, 1)) kernel = convolveWindow<dtype, 7, 1>;
  });
  return kernel;
}

StripKernel correlatingKernel(const DepthwiseJob& job) {
  StripKernel kernel = correlateAny;
  withFloatType(job.source.dtype, [&](auto dtype) {
    if (hasWindow(job, 3, 1)) kernel = correlateWindow<dtype, 3, 1>;
    if (hasWindow(job, 3, 2)) kernel = correlateWindow<dtype, 3, 2>;
    if (hasWindow(job, 5, 1)) kernel = correlateWindow<dtype, 5, 1>;
    if (hasWindow(job, 5, 2)) kernel = correlateWindow<dtype, 5, 2>;
    if (hasWindow(job, 7, 1)) kernel = correlateWindow<dtype, 7, 1>;
  });
  return kernel;
}

}  // namespace halfcore::HC_ISA
