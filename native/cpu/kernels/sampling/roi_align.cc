#include "cpu/kernels/sampling/channels.h"
#include "cpu/kernels/sampling/image_bands.h"
#include "cpu/scalar/kernels.h"
#include "math/sampling.h"

namespace halfcore::HC_ISA {
namespace {

using math::PixelRange;
using math::Roi;

// The pixels that have weight in each bin along one axis of a box.
class BinTaps {
 public:
  struct Tap {
    int pixel;
    float weight;
  };
  struct Taps {
    const Tap *first, *last;

    HC_INLINE const Tap* begin() const { return first; }
    HC_INLINE const Tap* end() const { return last; }
  };

  // Neighbouring bins share two pixels, or with rounding a few more. In a huge box rounding could make them share all,
  // so taps that do not fit are left out.
  HC_INLINE static int64_t capacityFor(int64_t bins, int64_t size) { return 2 * size + 8 * bins; }
  HC_INLINE static int64_t bytesFor(int64_t bins, int64_t size) {
    return capacityFor(bins, size) * sizeof(Tap) + (bins + 1) * sizeof(Tap*);
  }

  // Only the pixels in `wanted`.
  BinTaps(char* memory, const math::RoiAxis& axis, int bins, PixelRange wanted)
      : starts_(reinterpret_cast<Tap**>(memory)) {
    Tap* next = reinterpret_cast<Tap*>(starts_ + bins + 1);
    const Tap* full = next + capacityFor(bins, wanted.end - wanted.begin);
    for (int bin = 0; bin < bins; ++bin) {
      starts_[bin] = next;
      const PixelRange pixels = axis.pixelsOf(bin, bin + 1);
      for (auto pixel = static_cast<int>(most(pixels.begin, wanted.begin));
           pixel < least(pixels.end, wanted.end) && next < full; ++pixel) {
        *next = {pixel, axis.weightOf(bin, pixel)};
        if (next->weight != 0) ++next;
      }
    }
    starts_[bins] = next;
  }

  HC_INLINE Taps operator[](int bin) const { return {starts_[bin], starts_[bin + 1]}; }

 private:
  Tap** starts_;
};

struct BoxTaps {
  BinTaps rows, columns;

  HC_INLINE static int64_t bytesFor(const RoiAlignParams& params) {
    return BinTaps::bytesFor(params.binsDown, params.height) + BinTaps::bytesFor(params.binsAcross, params.width);
  }

  HC_INLINE BoxTaps(char* memory, const RoiAlignParams& params, const Roi& roi, PixelRange wantedRows)
      : rows(memory, roi.down, params.binsDown, wantedRows),
        columns(memory + BinTaps::bytesFor(params.binsDown, params.height), roi.across, params.binsAcross,
                {0, params.width}) {}
};

template <DType kDType>
void poolBox(const RoiAlignParams params, int64_t box, char* memory) {
  const Roi roi(params, box);
  const int64_t channelCount = params.channels;
  const int64_t elements = channelCount * params.binsDown * params.binsAcross;
  const Array out = advance(params.y, box * elements);
  if (!roi.readsImage()) {
    return forEachVector(elements,
                         [&](int64_t index, auto lanes) HC_LAMBDA { store(out, index, roi.filler(), lanes); });
  }
  const BoxTaps taps(memory, params, roi, {0, params.height});
  const Array image = advance({params.x.data, kDType}, channelCount * roi.image * params.height * params.width);
  int64_t start = 0;
  for (int down = 0; down < params.binsDown; ++down) {
    for (int across = 0; across < params.binsAcross; ++across, start += channelCount) {
      forChannels(channelCount, [&](auto channels) HC_LAMBDA {
        Vec total[channels.kVectors] = {};
        for (const auto [row, rowWeight] : taps.rows[down]) {
          Vec sums[channels.kVectors] = {};
          for (const auto [column, weight] : taps.columns[across])
            addWeighted(sums, weight, image, (row * params.width + column) * channelCount, channels);
          HC_UNROLL
          for (int v = 0; v < channels.kVectors; ++v) total[v] = fma(rowWeight, sums[v], total[v]);
        }
        storeSeveral(out, start + channels.first, total, channels.part);
      });
    }
  }
}

// `sums` holds the rows in `band`.
void spreadBox(const RoiAlignParams params, int64_t box, PixelRange band, char* memory, float* sums) {
  const Roi roi(params, box);
  const PixelRange covered = roi.down.pixelsOf(0, params.binsDown);
  if (!roi.readsImage() || covered.end <= band.begin || covered.begin >= band.end) return;
  const BoxTaps taps(memory, params, roi, band);
  const int64_t channelCount = params.channels;
  for (int down = 0; down < params.binsDown; ++down) {
    const BinTaps::Taps rows = taps.rows[down];
    for (int across = 0; rows.first != rows.last && across < params.binsAcross; ++across) {
      const int64_t start = ((box * params.binsDown + down) * params.binsAcross + across) * channelCount;
      forChannels(channelCount, [&](auto channels) HC_LAMBDA {
        Vec upstream[channels.kVectors];
        loadSeveral(params.y, start + channels.first, upstream, channels.part);
        for (const auto [row, rowWeight] : rows) {
          for (const auto [column, weight] : taps.columns[across]) {
            addToPixel(sums + ((row - band.begin) * params.width + column) * channelCount, rowWeight * weight, upstream,
                       channels);
          }
        }
      });
    }
  }
}

void spreadAll(const CpuContext& context, const RoiAlignParams& params) {
  // A band's sums stay in the second-level cache, unless that would take so many that finding taps is all the work.
  constexpr int64_t kCachedFloats = 1 << 17;
  constexpr int64_t kFewestRows = 4;
  const int64_t cachedRows = most(kFewestRows, kCachedFloats / params.width / params.channels);
  const int64_t bandRows = least(cachedRows, divideUp(params.height, divideUp(context.threads, params.batch)));
  const ThreadScratch scratch(context, context.threads, BoxTaps::bytesFor(params));
  scatterByBands(context, params.x, params.batch, int64_t{params.height} * params.width, params.channels,
                 bandRows * params.width, [&](int64_t image, int64_t begin, int64_t end, float* sums, int thread) {
                   const PixelRange band{static_cast<int>(begin / params.width), static_cast<int>(end / params.width)};
                   for (int64_t box = 0; box < params.boxes; ++box) {
                     if (Roi::imageOf(params, box) == image)
                       spreadBox(params, box, band, scratch.of<char>(thread), sums);
                   }
                 });
}

}  // namespace

void roiAlign(const CpuContext& context, const RoiAlignParams& params) {
  context.host.noteKernel(params.backward ? "roiAlign.backward" : "roiAlign.forward");
  for (int64_t box = 0; box < params.boxes; ++box) {
    if (Roi::imageOf(params, box) == Roi::kBadImage) scalar::throwBadRoi(box, params.batch);
  }
  if (params.backward) return spreadAll(context, params);
  const ThreadScratch scratch(context, params.boxes, BoxTaps::bytesFor(params));
  const auto pool = [&](int64_t box, int thread) {
    withFloatType(params.x.dtype, [&](auto dtype) HC_LAMBDA { poolBox<dtype>(params, box, scratch.of<char>(thread)); });
  };
  parallelTasks(context, params.boxes, pool,
                4 * roundUp(params.channels, kLanes) * params.boxes * params.binsDown * params.binsAcross);
}

}  // namespace halfcore::HC_ISA
