#include "cpu/kernels/norm/moments.h"
#include "cpu/kernels/winograd/tiles.h"
#include "cpu/kernels/winograd/winograd.h"
#include "cpu/simd/functions.h"
#include "math/activation.h"

// The forward pass and the data gradient. At each place, rows are tiles and columns are target channels.
namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kMostTiles = 96;
constexpr int64_t kMostDepth = 256;
// So many columns share one reading of the spread tiles.
constexpr int64_t kColumnsAtOnce = 64;

void spreadFilters(const CpuContext& context, const Tiling& tiling, const Places filters) {
  constexpr int64_t kTerms = 16;
  const auto transform = [](const Vec(&g)[3], Vec(&out)[4]) HC_LAMBDA {
    const Vec ends = 0.5f * (g[0] + g[2]);
    out[0] = g[0];
    out[1] = fma(0.5f, g[1], ends);
    out[2] = fma(-0.5f, g[1], ends);
    out[3] = g[2];
  };
  const Sweeps& sweeps = tiling.sweeps;
  const ConvParams& params = sweeps.params;
  // A block of w, which is dense in the input channels.
  const int64_t outputsEach = sweeps.isData ? kTerms : kPanelWidth;
  const int64_t inputsEach = sweeps.isData ? kPanelWidth : kTerms;
  const int64_t across = divideUp(params.inChannels, inputsEach);
  const int64_t filter = 9 * int64_t{params.inChannels};
  const auto spreadBlock = [&](int64_t output, int64_t input) {
    alignas(kCacheLine) float taps[9][kTerms * kPanelWidth];
    const int64_t outputs = least(outputsEach, params.outChannels - output);
    const int64_t inputs = least(inputsEach, params.inChannels - input);
    for (int tap = 0; tap < 9; ++tap) {
      const int64_t start = output * filter + tiling.sweep.kernelTap(tap / 3, tap % 3, 3) * params.inChannels + input;
      (sweeps.isData ? packAcross : packAlong)({params.w.dtype, false},
                                               {advance(params.w, start).data, outputs, inputs, filter},
                                               Panels::ofRows(kPanelWidth).placedAt(taps[tap]));
    }
    const Panels target = sweeps.isData ? filters.first.from(output, input) : filters.first.from(input, output);
    for (int64_t term = 0; term < (sweeps.isData ? outputs : inputs); ++term) {
      for (int64_t column = 0; column < (sweeps.isData ? inputs : outputs); column += kLanes) {
        float* to = target.at(term, column);
        transformSquare<3, 4>(
            transform, [&](int tap) HC_LAMBDA { return load(taps[tap] + term * kPanelWidth + column); },
            [&](int place, Vec x) HC_LAMBDA { store(to + place * filters.pitch, x); });
      }
    }
  };
  parallelRanges(context, divideUp(params.outChannels, outputsEach) * across, kPlaces * kTerms * kPanelWidth,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t item = begin; item < end; ++item) {
                     spreadBlock(item / across * outputsEach, item % across * inputsEach);
                   }
                 });
}

// Turns the 16 sums of each tile into its four points. Returns whether they are finite.
bool gatherPoints(const Tiling& tiling, const TileBlock block, const Places sums) {
  const auto transform = [](const Vec(&m)[4], Vec(&out)[2]) HC_LAMBDA {
    out[0] = m[0] + (m[1] + m[2]);
    out[1] = (m[1] - m[2]) - m[3];
  };
  const Array target = advance(tiling.sweeps.target, block.firstChannel);
  const float* biases = tiling.sweeps.params.bias;
  const Activation activation = tiling.sweeps.params.activation;
  const Epilogue* epilogue = tiling.sweeps.epilogue.orNull();
  FiniteWatch watch;
  for (int64_t step = 0; step < block.tiles; ++step) {
    int64_t starts[4];
    tiling.locatePoints(block.firstTile + step, starts);
    forEachVector(block.channels, [&](int64_t channel, auto lanes) HC_LAMBDA {
      const float* from = sums.first.at(step, channel);
      const Vec bias = biases != nullptr ? load(biases + block.firstChannel + channel, lanes) : 0.0f;
      transformSquare<4, 2>(
          transform, [&](int place) HC_LAMBDA { return load(from + place * sums.pitch); },
          [&](int point, Vec sum) HC_LAMBDA {
            if (starts[point] < 0) return;
            watch.see(sum);
            store(target, starts[point] + channel, math::activate(activation, sum + bias), lanes);
          });
    });
    for (int point = 0; epilogue != nullptr && point < 4; ++point) {
      if (starts[point] >= 0) epilogue->apply({target.data, starts + point, 1, block.firstChannel, block.channels});
    }
  }
  return watch.sawOnlyFinite();
}

// Some target channels of some tiles, whose source is in `spread`.
bool convolveBlock(const Tiling& tiling, const TileBlock& block, Places spread, Places filters, Places sums) {
  const int64_t terms = tiling.sweeps.sourceChannels;
  const int64_t depth = evenPiece(terms, kMostDepth);
  int64_t rowOffsets[kMostTiles];
  for (int64_t row = 0; row < block.tiles; ++row) rowOffsets[row] = row * spread.first.pitch * kWordBytes;
  for (int64_t place = 0; place < kPlaces; ++place) {
    for (int64_t column = 0; column < block.channels; column += kPanelWidth) {
      for (int64_t term = 0; term < terms; term += depth) {
        const int64_t steps = least(depth, terms - term);
        const float* panel = filters[place].at(term, block.firstChannel + column);
        const bool endsPlace = term + steps == terms && column + kPanelWidth >= block.channels;
        const float* next = !endsPlace ? panel + steps * filters.first.pitch
                            : place + 1 < kPlaces
                                ? filters[place + 1].at(0, block.firstChannel)
                                : filters.first.at(0, block.firstChannel + column) + filters.first.panelPitch;
        addPanelProduct(LeftBlock::ofOneSegment(spread[place].data + term, rowOffsets, block.tiles, steps, 1), panel,
                        filters.first.pitch, least(kPanelWidth, block.channels - column), term == 0,
                        sums[place].at(0, column), {next, steps * filters.first.pitch * kWordBytes});
      }
    }
  }
  return gatherPoints(tiling, block, sums);
}

}  // namespace

bool convolveWinograd(const CpuContext& context, const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const Tiling tiling(context.host, sweeps);
  const int64_t terms = sweeps.sourceChannels;
  const int64_t columns = sweeps.targetChannels;
  const Places filterLayout = Places::layOut(Panels::layOut(terms, columns, kPanelWidth), columns);
  const WeightCopies::Key key{{reinterpret_cast<int64_t>(params.w.data), kWinogradKey,
                               static_cast<int64_t>(params.w.dtype), terms, columns, sweeps.isData}};
  const PackedCopy copy(context.host, params.cacheOfW, key, filterLayout.words());
  const Places filters = filterLayout.placedAt(copy.data());
  if (copy.needsFilling()) spreadFilters(context, tiling, filters);

  // Few tiles at a time stay in the cache, but large filters, which do not, are then read more often.
  const int64_t wanted = divideUp(tiling.count, terms * columns > 128 * 128 ? kMostTiles : kMostTiles / 2);
  const int64_t panels = divideUp(columns, kPanelWidth);
  const int64_t cuts = least(least(panels, context.threads), divideUp(4 * context.threads, wanted));
  const int64_t tilesEach = roundUp(divideUp(tiling.count, roundUp(wanted, context.threads / cuts)), kTileRows);
  const int64_t blocks = divideUp(tiling.count, tilesEach);

  const int64_t rowPitch = roundUp(terms, kLanes) + (terms % 256 == 0 ? 16 : 0);
  const Places spreadLayout{Panels::ofRows(rowPitch), roundUp(tilesEach * rowPitch, 32) + 16};
  const Places sumLayout = Places::layOut(Panels::layOut(tilesEach, kColumnsAtOnce, kPanelWidth), kColumnsAtOnce);
  const ThreadScratch scratch(context, blocks * cuts, (spreadLayout.words() + sumLayout.words()) * kWordBytes);
  bool isFinite = true;
  parallelTasks(context, blocks * cuts, [&](int64_t task, int thread) {
    const Places spread = spreadLayout.placedAt(scratch.of<float>(thread));
    const Places sums = sumLayout.placedAt(spread.first.data + spread.words());
    const int64_t first = task % blocks * tilesEach;
    const int64_t tiles = least(tilesEach, tiling.count - first);
    tiling.spreadSource({first, tiles, 0, terms}, spread);
    const int64_t cut = task / blocks;
    const int64_t end = least(panels * (cut + 1) / cuts * kPanelWidth, columns);
    for (int64_t column = panels * cut / cuts * kPanelWidth; column < end; column += kColumnsAtOnce) {
      if (convolveBlock(tiling, {first, tiles, column, least(kColumnsAtOnce, end - column)}, spread, filters, sums))
        continue;
      __atomic_store_n(&isFinite, false, __ATOMIC_RELAXED);
    }
  });
  if (isFinite && params.moments != nullptr) {
    const int64_t rows = params.batch * tiling.sweep.height.points * tiling.sweep.width.points;
    measureTensor(context, {rows, columns, sweeps.target, params.moments});
  }
  return isFinite;
}

}  // namespace halfcore::HC_ISA
