#include "cpu/kernels/conv/patch.h"
#include "cpu/kernels/norm/moments.h"

// A sweep as a matmul: rows are points, columns are target channels, and the sum runs over taps and source channels.
namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kMostDepth = 640;

// One sweep's weights: for each group, panels of [taps * stepsInTap, columns].
struct SweepWeights {
  Encoding encoding;
  int64_t terms, columns;  // Source and target channels of a group.
  int64_t stepsInTap;
  Panels panels;

  SweepWeights(const Sweeps& sweeps, const Sweep& sweep, Encoding wordEncoding, float* memory)
      : encoding(wordEncoding),
        terms(sweeps.sourceChannels / sweeps.params.groups),
        columns(sweeps.targetChannels / sweeps.params.groups),
        stepsInTap(encoding.stepsFor(terms)),
        panels(Panels::layOut(sweep.taps() * stepsInTap, columns, kPanelWidth).placedAt(memory)) {}

  int64_t wordsOf(int64_t groups) const { return groups * panels.wordsFor(columns); }
  Panels ofGroup(int64_t group) const { return panels.placedAt(panels.data + wordsOf(group)); }
};

// Tasks take output channels in bunches, since w is dense in all else.
void packWeights(const CpuContext& context, const Sweeps& sweeps, const Sweep& sweep, const SweepWeights& weights) {
  const ConvParams& params = sweeps.params;
  const int64_t outputs = params.outChannels / params.groups;
  const int64_t inputs = params.inChannels / params.groups;
  const int64_t filter = inputs * params.height.kernel * params.width.kernel;
  const int64_t bunches = divideUp(outputs, kLanes);
  parallelRanges(context, params.groups * bunches, kLanes * inputs * sweep.taps(), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t group = item / bunches;
      const int64_t first = item % bunches * kLanes;
      for (int64_t tap = 0; tap < sweep.taps(); ++tap) {
        const int64_t place = sweep.kernelTap(tap / sweep.width.taps, tap % sweep.width.taps, params.width.kernel);
        const Runs runs{advance(params.w, (group * outputs + first) * filter + place * inputs).data,
                        least(kLanes, outputs - first), inputs, filter};
        const Panels target = weights.ofGroup(group).from(tap * weights.stepsInTap, 0);
        if (sweeps.isData) {
          packAcross(weights.encoding, runs, target.from(weights.encoding.stepsFor(first), 0));
        } else {
          packAlong(weights.encoding, runs, target.placedAt(target.at(0, first)));
        }
      }
    }
  });
}

// The sum as the micro-kernel takes it: segments of equal length that are dense in the patch, a few to a block, or a
// long one cut into several blocks.
class Segments {
 public:
  Segments(Host& host, const Sweep& sweep, const Patch& patch, int64_t stepsInTap)
      : tapsEach_(patch.tapsOfRowAdjoin() ? most(1, sweep.width.taps) : 1),
        count_(sweep.taps() / tapsEach_),
        length_(tapsEach_ * stepsInTap),
        offsets_(host, count_ * sizeof(int64_t)) {
    for (int64_t segment = 0; segment < count_; ++segment) {
      const int64_t tap = segment * tapsEach_;
      offsets_.as<int64_t>()[segment] = patch.tapOffset(tap / sweep.width.taps, tap % sweep.width.taps) * kWordBytes;
    }
    stepsEach_ = evenPiece(length_, kMostDepth);
    pieces_ = divideUp(length_, stepsEach_);
    segmentsEach_ = count_ == 0 || pieces_ > 1 ? 1 : evenPiece(count_, kMostDepth / length_);
  }

  // A sweep without taps has one empty block, which writes the bias.
  int64_t blocks() const { return count_ == 0 ? 1 : divideUp(count_, segmentsEach_) * pieces_; }

  LeftBlock blockOf(int64_t block, const float* patch, const int64_t* rowOffsets, int64_t rows) const {
    const int64_t first = block / pieces_ * segmentsEach_;
    const int64_t step = block % pieces_ * stepsEach_;
    return {reinterpret_cast<const char*>(patch + step),
            rowOffsets,
            rows,
            offsets_.as<int64_t>() + first,
            least(segmentsEach_, count_ - first),
            least(stepsEach_, length_ - step),
            kWordBytes};
  }

 private:
  int64_t tapsEach_, count_, length_;
  Scratch offsets_;
  int64_t stepsEach_, pieces_, segmentsEach_;
};

struct SweepPlan {
  const Sweeps& sweeps;
  const Sweep& sweep;
  const SweepWeights& weights;
  const Patch& patch;
  const Segments& segments;
};

// Whether two groups have bits in one byte of an epilogue's mask. The epilogue must then wait for both.
bool tasksShareMask(const Sweeps& sweeps) {
  const ProductEpilogue& epilogue = sweeps.params.epilogue;
  return (epilogue.mask != nullptr || epilogue.gateMask != nullptr) &&
         sweeps.targetChannels / sweeps.params.groups % 8 != 0;
}

// Columns [firstColumn, endColumn) of one group, at the points of one run.
void convolveRun(const SweepPlan& plan, const PointRun& run, int64_t group, int64_t firstColumn, int64_t endColumn,
                 float* memory) {
  const auto& [sweeps, sweep, weights, patch, segments] = plan;
  patch.fill(run, advance(sweeps.source, group * weights.terms), sweeps.sourceChannels, memory);
  int64_t pointOffsets[kMostBlockRows];
  int64_t targetOffsets[kMostBlockRows];
  int64_t points = 0;
  for (int64_t image = 0; image < run.images; ++image) {
    for (int64_t row = 0; row < run.rows; ++row) {
      for (int64_t column = 0; column < run.columns; ++column, ++points) {
        pointOffsets[points] = patch.pointOffset(image, row, column) * kWordBytes;
        targetOffsets[points] =
            sweep.targetPixel(run.image + image, run.row + row, run.column + column) * sweeps.targetChannels;
      }
    }
  }

  const Output output{sweeps.target, targetOffsets, sweeps.params.bias, sweeps.params.activation,
                      tasksShareMask(sweeps) ? nullptr : sweeps.epilogue.orNull()};
  const Panels panels = weights.ofGroup(group);
  for (int64_t column = firstColumn; column < endColumn; column += kPanelWidth) {
    const float* panel = panels.at(0, column);
    for (int64_t block = 0; block < segments.blocks(); ++block) {
      const LeftBlock left = segments.blockOf(block, memory, pointOffsets, points);
      const int64_t words = left.segments * left.steps * panels.pitch;
      const bool isLast = block + 1 == segments.blocks();
      const float* next = isLast && column + kPanelWidth >= weights.columns ? panels.data : panel + words;
      multiplyPanel({weights.encoding.pairs,
                     left,
                     panel,
                     panels.pitch,
                     least(kPanelWidth, endColumn - column),
                     block == 0,
                     isLast,
                     memory + patch.words(),
                     output.fromColumn(group * weights.columns + column),
                     {{next, words * kWordBytes}}});
      panel += words;
    }
  }
}

void runSweep(const CpuContext& context, const Sweeps& sweeps, const Sweep& sweep, const SweepWeights& weights) {
  const ConvParams& params = sweeps.params;
  const Patch patch(sweep, params.batch, weights.encoding, weights.terms, context.threads);
  const Segments segments(context.host, sweep, patch, weights.stepsInTap);
  const SweepPlan plan{sweeps, sweep, weights, patch, segments};

  // Cutting the columns repeats the filling of patches, so it is done only to give each thread a few tasks.
  const int64_t runs = patch.runs();
  const int64_t panels = divideUp(weights.columns, kPanelWidth);
  const int64_t cuts = context.threads == 1 ? 1 : least(panels, divideUp(4 * context.threads, runs * params.groups));
  const int64_t tasks = runs * params.groups * cuts;
  const int64_t channels = sweeps.targetChannels;
  const Scratch momentParts(context.host, params.moments != nullptr ? runs * 3 * channels * kWordBytes : 0);
  const ThreadScratch scratch(context, tasks, (patch.words() + patch.pointsInRun() * kPanelWidth) * kWordBytes);

  const auto runTask = [&](int64_t task, int thread) {
    const int64_t cut = task % cuts;
    const int64_t group = task / cuts % params.groups;
    const int64_t number = task / cuts / params.groups;
    const PointRun run = patch.runAt(number);
    const int64_t first = panels * cut / cuts * kPanelWidth;
    const int64_t end = least(panels * (cut + 1) / cuts * kPanelWidth, weights.columns);
    convolveRun(plan, run, group, first, end, scratch.of<float>(thread));
    if (params.moments == nullptr) return;
    const int64_t channel = group * weights.columns + first;
    measureRows(advance(sweeps.target, sweep.targetPixel(run.image, run.row, run.column) * channels + channel),
                run.points(), end - first, channels,
                {momentParts.as<float>() + number * 3 * channels + channel, channels});
  };
  parallelTasks(context, tasks, runTask,
                runs * patch.pointsInRun() * channels * (sweep.taps() * weights.terms / 16 + 1));
  if (params.moments != nullptr) mergeParts(momentParts.as<float>(), runs, channels, params.moments);
}

WeightCopies::Key keyOf(const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const auto pair = [](int64_t high, int64_t low) { return high * (int64_t{1} << 32) + low; };
  WeightCopies::Key key{{reinterpret_cast<int64_t>(params.w.data), kSweepsKey, static_cast<int64_t>(params.w.dtype),
                         pair(params.inChannels, params.outChannels), pair(params.height.kernel, params.width.kernel),
                         params.groups, sweeps.isData}};
  if (sweeps.isData) {
    key.words[7] = pair(params.height.stride, params.width.stride);
    key.words[8] = pair(params.height.dilation, params.width.dilation);
    key.words[9] = pair(params.height.padBefore, params.width.padBefore);
    key.words[10] =
        pair(least(params.height.stride, params.height.input), least(params.width.stride, params.width.input));
  }
  return key;
}

}  // namespace

void convolvePacked(const CpuContext& context, const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const Encoding encoding = encodingOf(context, params.w.dtype);
  // Calls body(sweep, weights), with the sweeps' weights one after another in `memory`. Returns their size.
  const auto forEachSweep = [&](float* memory, const auto& body) {
    int64_t words = 0;
    for (int64_t number = 0; number < sweeps.count(); ++number) {
      const Sweep sweep = sweeps[number];
      const SweepWeights weights(sweeps, sweep, encoding, memory != nullptr ? memory + words : nullptr);
      body(sweep, weights);
      words += weights.wordsOf(params.groups);
    }
    return words;
  };
  const PackedCopy copy(context.host, params.cacheOfW, keyOf(sweeps),
                        forEachSweep(nullptr, [](const Sweep&, const SweepWeights&) {}));
  if (copy.needsFilling()) {
    forEachSweep(copy.data(), [&](const Sweep& sweep, const SweepWeights& weights) {
      packWeights(context, sweeps, sweep, weights);
    });
  }
  forEachSweep(copy.data(),
               [&](const Sweep& sweep, const SweepWeights& weights) { runSweep(context, sweeps, sweep, weights); });
  if (!tasksShareMask(sweeps)) return;
  const Sweep sweep = sweeps[0];
  sweeps.epilogue.applyToAll(context, params.batch * sweep.height.target * sweep.width.target);
}

}  // namespace halfcore::HC_ISA
