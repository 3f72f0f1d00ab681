// Groups of fewer channels than a tile is wide, as in ResNeXt and RegNet. The lanes are channels of several groups.
// Lane l meets each lane l ^ r of its own group in turn, so a group of n channels is n depthwise filters, each on a
// copy of the source whose lanes are swapped so.
#include "cpu/kernels/conv/sweep.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/functions.h"
#include "math/activation.h"
#include "math/convert.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int kStrip = 8;
constexpr int64_t kMostColumns = 64;
constexpr int64_t kMostRows = 16;

// Some rows and columns of one image's points.
struct Band {
  int64_t image, row, rows, column, columns;
};

// How a sweep is cut into bands, and the patch of a band: [rows in reach, columns in reach, swaps] vectors.
struct Bands {
  const Sweeps& sweeps;
  Sweep sweep;
  int64_t swaps;
  int64_t rows, columns, down, across;
  int64_t rowWords;

  Bands(const Sweeps& all, int64_t number)
      : sweeps(all),
        sweep(all[number]),
        swaps(all.sourceChannels / all.params.groups),
        rows(evenPiece(sweep.height.points, kMostRows)),
        columns(evenPiece(sweep.width.points, kMostColumns)),
        down(divideUp(sweep.height.points, rows)),
        across(divideUp(sweep.width.points, columns)),
        rowWords(reachOf(sweep.width, columns) * swaps * kLanes) {}

  static int64_t reachOf(const SweepAxis& axis, int64_t points) {
    return (points - 1) * axis.stride + most(axis.taps - 1, 0) * axis.dilation + 1;
  }
  int64_t count() const { return sweeps.params.batch * down * across; }
  int64_t patchWords() const { return reachOf(sweep.height, rows) * rowWords; }
  HC_INLINE int64_t pointWords() const { return sweep.width.stride * swaps * kLanes; }
  HC_INLINE int64_t tapOffset(int64_t row, int64_t column) const {
    return row * sweep.height.dilation * rowWords + column * sweep.width.dilation * swaps * kLanes;
  }

  Band operator[](int64_t number) const {
    const int64_t row = number / across % down * rows;
    const int64_t column = number % across * columns;
    return {number / across / down, row, least(rows, sweep.height.points - row), column,
            least(columns, sweep.width.points - column)};
  }

  // Fills the patch's rows from `filled` on, as far as the band's row `row` reads, and returns how many there then are.
  // Filling a row at a time leaves it in the first-level cache.
  int64_t fill(const Band& band, int64_t channel, int64_t row, int64_t filled, float* patch) const {
    const int64_t end = reachOf(sweep.height, row + 1);
    const int64_t width = reachOf(sweep.width, band.columns);
    for (; filled < end; ++filled) {
      const int64_t y = sweep.height.sourceOf(band.row, 0) + filled;
      const int64_t line = (band.image * sweep.height.source + y) * sweep.width.source;
      float* to = patch + filled * rowWords;
      for (int64_t place = 0, x = sweep.width.sourceOf(band.column, 0); place < width; ++place, ++x) {
        const bool exists = sweep.height.contains(y) && sweep.width.contains(x);
        const Vec pixel = exists ? load(sweeps.source, (line + x) * sweeps.sourceChannels + channel) : Vec(0.0f);
        for (int64_t swap = 0; swap < swaps; ++swap, to += kLanes) store(to, swapped(pixel, swap));
      }
    }
    return end;
  }
};

// As [vectors of channels, taps, swaps, kLanes].
void packFilters(const Bands& bands, float* filters) {
  const ConvParams& params = bands.sweeps.params;
  const int64_t kernelTaps = int64_t{params.height.kernel} * params.width.kernel;
  const int64_t inGroup = bands.swaps - 1;
  for (int64_t first = 0; first < params.outChannels; first += kLanes) {
    for (int64_t tap = 0; tap < bands.sweep.taps(); ++tap) {
      const int64_t place =
          bands.sweep.kernelTap(tap / bands.sweep.width.taps, tap % bands.sweep.width.taps, params.width.kernel);
      for (int64_t swap = 0; swap < bands.swaps; ++swap) {
        for (int64_t target = first; target < first + kLanes; ++target) {
          const int64_t output = bands.sweeps.isData ? target ^ swap : target;
          const int64_t input = (output ^ swap) & inGroup;
          *filters++ =
              math::loadFloat(params.w.data, params.w.dtype, (output * kernelTaps + place) * bands.swaps + input);
        }
      }
    }
  }
}

template <int kPoints>
void convolveStrip(const Bands& bands, const float* patch, const float* filter, int64_t channel, int64_t pixel) {
  const Sweep& sweep = bands.sweep;
  const int64_t pointWords = bands.pointWords();
  Vec sums[kPoints];
  HC_UNROLL
  for (Vec& sum : sums) sum = 0.0f;
  for (int64_t row = 0; row < sweep.height.taps; ++row) {
    for (int64_t column = 0; column < sweep.width.taps; ++column) {
      const float* from = patch + bands.tapOffset(row, column);
      for (const float* end = from + bands.swaps * kLanes; from < end; from += kLanes, filter += kLanes) {
        const Vec weights = load(filter);
        HC_UNROLL
        for (int point = 0; point < kPoints; ++point)
          sums[point] = fma(load(from + point * pointWords), weights, sums[point]);
      }
    }
  }
  const ConvParams& params = bands.sweeps.params;
  const Vec bias = params.bias != nullptr ? load(params.bias + channel) : Vec(0.0f);
  alignas(kCacheLine) float results[kPoints * kLanes];
  HC_UNROLL
  for (int point = 0; point < kPoints; ++point) store(results + point * kLanes, sums[point] + bias);
  for (int point = 0; point < kPoints; ++point) {
    store(bands.sweeps.target, (pixel + point * sweep.width.pixelStep) * bands.sweeps.targetChannels + channel,
          math::activate(params.activation, load(results + point * kLanes)));
  }
}

void convolveBand(const Bands& bands, const Band& band, int64_t channel, const float* filter, float* patch) {
  constexpr decltype(&convolveStrip<1>) kByPoints[kStrip] = {convolveStrip<1>, convolveStrip<2>, convolveStrip<3>,
                                                             convolveStrip<4>, convolveStrip<5>, convolveStrip<6>,
                                                             convolveStrip<7>, convolveStrip<8>};
  const int64_t points = evenPiece(band.columns, kStrip);
  for (int64_t row = 0, filled = 0; row < band.rows; ++row) {
    filled = bands.fill(band, channel, row, filled, patch);
    for (int64_t column = 0; column < band.columns; column += points) {
      kByPoints[least(points, band.columns - column) - 1](
          bands, patch + row * bands.sweep.height.stride * bands.rowWords + column * bands.pointWords(), filter,
          channel, bands.sweep.targetPixel(band.image, band.row + row, band.column + column));
    }
  }
}

// Adds one row of points to kCount of a filter's sums, whose terms lie side by side in the patch.
template <int kCount>
HC_INLINE void correlateRow(const float* from, int64_t pointWords, const float* gradients, int64_t points,
                            float* totals) {
  Vec sums[kCount];
  HC_UNROLL
  for (Vec& sum : sums) sum = 0.0f;
  for (int64_t point = 0; point < points; ++point, from += pointWords) {
    const Vec gradient = load(gradients + point * kLanes);
    HC_UNROLL
    for (int term = 0; term < kCount; ++term) sums[term] = fma(load(from + term * kLanes), gradient, sums[term]);
  }
  HC_UNROLL
  for (int term = 0; term < kCount; ++term) store(totals + term * kLanes, load(totals + term * kLanes) + sums[term]);
}

void correlateBand(const Bands& bands, const Band& band, int64_t channel, float* totals, float* patch) {
  const Sweep& sweep = bands.sweep;
  const int64_t tapsInRun = sweep.width.dilation == 1 ? sweep.width.taps : 1;
  alignas(kCacheLine) float gradients[kMostColumns * kLanes];
  for (int64_t row = 0, filled = 0; row < band.rows; ++row) {
    filled = bands.fill(band, channel, row, filled, patch);
    const int64_t pixel = sweep.targetPixel(band.image, band.row + row, band.column);
    for (int64_t point = 0; point < band.columns; ++point)
      store(gradients + point * kLanes,
            load(bands.sweeps.target, (pixel + point) * bands.sweeps.targetChannels + channel));
    float* to = totals;
    for (int64_t tap = 0; tap < sweep.taps(); tap += tapsInRun) {
      const float* from = patch + row * sweep.height.stride * bands.rowWords +
                          bands.tapOffset(tap / sweep.width.taps, tap % sweep.width.taps);
      for (int64_t left = tapsInRun * bands.swaps; left > 0;) {
        const int64_t count = left >= 12 ? 12 : (left >= 4 ? 4 : 2);
        (count == 12 ? correlateRow<12> : (count == 4 ? correlateRow<4> : correlateRow<2>))(
            from, bands.pointWords(), gradients, band.columns, to);
        left -= count;
        from += count * kLanes;
        to += count * kLanes;
      }
    }
  }
}

}  // namespace

bool hasNarrowGroups(const ConvParams& params) {
  constexpr int kWidestReach = 16;  // Keeps a patch in the cache.
  const auto isCompact = [](const ConvAxis& axis) {
    return int64_t{axis.kernel - 1} * axis.dilation < kWidestReach && axis.stride <= 2;
  };
  const int size = params.inChannels / params.groups;
  return params.groups > 1 && params.inChannels == params.outChannels && params.inChannels % kLanes == 0 && size > 1 &&
         kLanes % size == 0 && isCompact(params.height) && isCompact(params.width);
}

void convolveNarrowGroups(const CpuContext& context, const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const int64_t vectors = params.outChannels / kLanes;
  for (int64_t number = 0; number < sweeps.count(); ++number) {
    const Bands bands(sweeps, number);
    const int64_t filterWords = bands.sweep.taps() * bands.swaps * kLanes;
    const Scratch filters(context.host, vectors * filterWords * kWordBytes);
    packFilters(bands, filters.as<float>());
    const ThreadScratch patches(context, context.threads, bands.patchWords() * kWordBytes);
    // A task's vectors are whole cache lines.
    constexpr int64_t kVectorsEach = 64 / kLanes;
    const int64_t parts = divideUp(vectors, kVectorsEach);
    parallelTasks(context, bands.count() * parts, [&](int64_t task, int thread) {
      for (int64_t vector = task % parts * kVectorsEach; vector < least((task % parts + 1) * kVectorsEach, vectors);
           ++vector)
        convolveBand(bands, bands[task / parts], vector * kLanes, filters.as<float>() + vector * filterWords,
                     patches.of<float>(thread));
    });
  }
  const int64_t pixels = params.batch * sweeps[0].height.target * sweeps[0].width.target;
  if (params.moments != nullptr) normMoments(context, {pixels, params.outChannels, params.y, params.moments});
  if (sweeps.epilogue.orNull() != nullptr) sweeps.epilogue.applyToAll(context, pixels);
}

void weightGradientNarrowGroups(const CpuContext& context, const Sweeps& sweeps) {
  constexpr int64_t kBandsInPart = 16;  // Keeps each running sum short.
  const Bands bands(sweeps, 0);
  const int64_t vectors = sweeps.targetChannels / kLanes;
  const int64_t parts = divideUp(bands.count(), kBandsInPart);
  const int64_t filterWords = bands.sweep.taps() * bands.swaps * kLanes;
  const Scratch memory(context.host, parts * vectors * filterWords * kWordBytes);
  auto* sums = memory.as<float>();
  const ThreadScratch patches(context, context.threads, bands.patchWords() * kWordBytes);
  constexpr int64_t kVectorsEach = 32 / kLanes;
  const int64_t cuts = divideUp(vectors, kVectorsEach);
  parallelTasks(context, parts * cuts, [&](int64_t task, int thread) {
    const int64_t part = task / cuts;
    const int64_t first = task % cuts * kVectorsEach;
    const int64_t end = least(first + kVectorsEach, vectors);
    zeroWords(sums + (part * vectors + first) * filterWords, (end - first) * filterWords);
    for (int64_t band = part * kBandsInPart; band < least((part + 1) * kBandsInPart, bands.count()); ++band) {
      for (int64_t vector = first; vector < end; ++vector)
        correlateBand(bands, bands[band], vector * kLanes, sums + (part * vectors + vector) * filterWords,
                      patches.of<float>(thread));
    }
  });

  auto* gradient = static_cast<float*>(sweeps.params.w.data);
  const int64_t terms = filterWords / kLanes;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    for (int64_t term = 0; term < terms; ++term) {
      Vec total = 0.0f;
      for (int64_t part = 0; part < parts; ++part)
        total = total + load(sums + (part * vectors + vector) * filterWords + term * kLanes);
      for (int64_t lane = 0; lane < kLanes; ++lane)
        gradient[(vector * kLanes + lane) * terms + (term ^ (lane & (bands.swaps - 1)))] = total.lanes[lane];
    }
  }
}

}  // namespace halfcore::HC_ISA
