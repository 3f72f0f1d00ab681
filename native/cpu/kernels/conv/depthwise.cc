#include "cpu/kernels/conv/strips.h"
#include "cpu/kernels/norm/moments.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kCachedBytes = 2 << 20;
constexpr int64_t kStripsInPartialSum = 1024;
constexpr int64_t kColumnsInPartialSum = kStripsInPartialSum * kStripPoints;

// On whole rows of the target, so that its operands are read in the order of memory.
void applyEpilogue(const DepthwiseJob& job, const Strip& strip) {
  constexpr int64_t kPixelsAtOnce = 32;
  const SweepAxis& width = job.sweep.width;
  int64_t starts[kPixelsAtOnce];
  for (int64_t row = strip.row; row < strip.row + strip.rows; ++row) {
    const int64_t first = job.sweep.targetPixel(strip.image, row, 0) - width.firstPixel;
    for (int64_t done = 0; done < width.target; done += kPixelsAtOnce) {
      const int64_t count = least(kPixelsAtOnce, width.target - done);
      for (int64_t pixel = 0; pixel < count; ++pixel) starts[pixel] = (first + done + pixel) * job.channels;
      job.epilogue->apply({job.target.data, starts, count, 0, job.channels});
    }
  }
}

// Runs rows [begin, end) of all the images' points, from `firstColumn` up to `endColumn`.
void runRows(const DepthwiseJob& job, StripKernel kernel, int64_t begin, int64_t end, int64_t firstColumn,
             int64_t endColumn, float* weights) {
  const int64_t height = job.sweep.height.points;
  const SweepAxis& width = job.sweep.width;
  const bool completesRows = width.firstPixel + 1 == least(width.pixelStep, width.target);
  for (int64_t next = begin; next < end;) {
    Strip strip{next / height, next % height, firstColumn, 0, 0};
    strip.rows = least(kStripRows, least(end - next, height - strip.row));
    for (; strip.column < endColumn; strip.column += kStripPoints) {
      strip.points = least(kStripPoints, endColumn - strip.column);
      kernel(job, strip, weights);
    }
    if (job.epilogue != nullptr && completesRows) applyEpilogue(job, strip);
    next += strip.rows;
  }
}

// The job of each sweep.
class Jobs {
 public:
  Jobs(Host& host, const Sweeps& sweeps)
      : pitch(roundUp(sweeps.params.groups, 16)), sweeps_(sweeps), zeros_(host, pitch * sizeof(float)) {
    zeroWords(zeros_.as<float>(), pitch);
  }

  DepthwiseJob operator[](int64_t number) const {
    const ConvParams& params = sweeps_.params;
    const int64_t pixels = int64_t{params.batch} * params.height.input * params.width.input;
    const int64_t bytes = pixels * params.groups * sizeOf(sweeps_.source.dtype);
    return {sweeps_[number],   sweeps_.source,      sweeps_.target,
            params.groups,     params.width.kernel, pitch,
            params.bias,       params.activation,   sweeps_.epilogue.orNull(),
            zeros_.as<void>(), bytes > kCachedBytes};
  }

  const int64_t pitch;

 private:
  const Sweeps& sweeps_;
  Scratch zeros_;
};

}  // namespace

void convolveDepthwise(const CpuContext& context, const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const int64_t channels = params.groups;
  const int64_t taps = int64_t{params.height.kernel} * params.width.kernel;
  const Jobs jobs(context.host, sweeps);
  const int64_t pitch = jobs.pitch;
  const Scratch weights(context.host, taps * pitch * sizeof(float));
  packAlong({params.w.dtype, false}, {params.w.data, channels, taps, taps},
            Panels::ofRows(pitch).placedAt(weights.as<float>()));

  // Some rows go through every sweep, which then find each other's source and target in the cache. The first sweep has
  // the most rows.
  const Sweep first = sweeps[0];
  const int64_t rowsEach =
      roundUp(divideUp(2 * kTaskElements, first.width.points * channels * sweeps.count()), kStripRows);
  const int64_t tasks = divideUp(params.batch * first.height.points, rowsEach);
  const Scratch momentParts(context.host, params.moments != nullptr ? tasks * 3 * channels * sizeof(float) : 0);
  parallelTasks(context, tasks, [&](int64_t task, int) {
    for (int64_t number = 0; number < sweeps.count(); ++number) {
      const DepthwiseJob job = jobs[number];
      const int64_t width = job.sweep.width.points;
      const int64_t begin = task * rowsEach;
      const int64_t end = least(begin + rowsEach, params.batch * job.sweep.height.points);
      runRows(job, convolvingKernel(job), begin, end, 0, width, weights.as<float>());
      if (params.moments == nullptr) continue;
      measureRows(advance(job.target, begin * width * channels), (end - begin) * width, channels, channels,
                  {momentParts.as<float>() + task * 3 * channels, channels});
    }
  });
  if (params.moments != nullptr) mergeParts(momentParts.as<float>(), tasks, channels, params.moments);
}

void weightGradientDepthwise(const CpuContext& context, const Sweeps& sweeps) {
  const Jobs jobs(context.host, sweeps);
  const DepthwiseJob job = jobs[0];
  const StripKernel kernel = correlatingKernel(job);
  const int64_t rows = sweeps.params.batch * job.sweep.height.points;
  const int64_t width = job.sweep.width.points;
  const int64_t strips = rows * divideUp(width, kStripPoints);
  const int64_t busy = clampTo(strips * kStripPoints * job.channels / kTaskElements, 1, 2 * context.threads);
  const int64_t bands = least(rows, roundUp(divideUp(strips, kStripsInPartialSum), busy));
  const int64_t tasksInBand = divideUp(width, kColumnsInPartialSum);
  const int64_t tasks = bands * tasksInBand;
  const int64_t taps = job.sweep.taps();
  const int64_t words = taps * job.pitch;
  const Scratch memory(context.host, tasks * words * sizeof(float));
  auto* parts = memory.as<float>();
  parallelTasks(context, tasks, [&](int64_t task, int) {
    zeroWords(parts + task * words, words);
    const int64_t band = task / tasksInBand;
    const int64_t column = task % tasksInBand * kColumnsInPartialSum;
    runRows(job, kernel, rows * band / bands, rows * (band + 1) / bands, column,
            least(column + kColumnsInPartialSum, width), parts + task * words);
  });

  auto* gradient = static_cast<float*>(sweeps.params.w.data);
  parallelRanges(context, divideUp(job.channels, kLanes), kLanes * taps * (tasks + 4), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin * kLanes; channel < end * kLanes; channel += kLanes) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        Vec sum = 0.0f;
        for (int64_t task = 0; task < tasks; ++task) sum = sum + load(parts + task * words + tap * job.pitch + channel);
        const int64_t start = job.vectorStart(channel);
        for (int64_t each = channel; each < least(channel + kLanes, job.channels); ++each)
          gradient[each * taps + tap] = sum.lanes[each - start];
      }
    }
  });
}

}  // namespace halfcore::HC_ISA
