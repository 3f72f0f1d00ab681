#include "cpu/kernels/conv/sweep.h"
#include "cpu/kernels/norm/moments.h"
#include "cpu/simd/functions.h"
#include "math/activation.h"

// The lanes are channels. The unit of work is a strip of neighbouring points in a row, which share the pixels that they
// load. Usual kernel widths and strides are compiled as constants, which keeps those pixels in registers.
namespace halfcore::HC_ISA {
namespace {

constexpr int kStripPoints = 8;
constexpr int64_t kStripsInPartialSum = 1024;

struct Job {
  Sweep sweep;
  Array source, target;
  int64_t channels, kernelWidth;
  int64_t pitch;  // Of the weights and their gradients, which are float32 [kernel taps, pitch].
  const float* bias;
  Activation activation;
};

struct Strip {
  int64_t image, row, column, points;
  int64_t firstChannel, endChannel;
};

// A strip's view of the source. kTaps is the taps in a row, or 0 for any geometry and any number of channels.
template <DType kDType, int kTaps, int kStride>
class Slider {
 public:
  HC_INLINE Slider(const Job& job, const Strip& strip)
      : job_(job), strip_(strip), left_(job.sweep.width.sourceOf(strip.column, 0)) {
    const auto firstBits = [](int64_t count) { return (1U << clampTo(count, 0, 31)) - 1; };
    inside_ = firstBits(job.sweep.width.source - left_) & ~firstBits(-left_);
  }

  HC_INLINE auto lanesAt(int64_t channel) const {
    if constexpr (kTaps > 0) {
      return Whole{};
    } else {
      return partOf(strip_.endChannel - channel);
    }
  }

  // Calls body(first pixel's index, first tap's place in the kernel) for each row of taps that lies in the image.
  template <class Body>
  HC_INLINE void forTapRows(int64_t channel, const Body& body) const {
    const Sweep& sweep = job_.sweep;
    for (int64_t tapRow = 0; tapRow < sweep.height.taps; ++tapRow) {
      const int64_t row = sweep.height.sourceOf(strip_.row, tapRow);
      if (!sweep.height.contains(row)) continue;
      const int64_t pixel = (strip_.image * sweep.height.source + row) * sweep.width.source + left_;
      body(pixel * job_.channels + channel, sweep.kernelTap(tapRow, 0, job_.kernelWidth));
    }
  }

  // Calls body(point, tap, pixel) for the first `points` points, loading each pixel once.
  template <class Body>
  HC_INLINE void slide(int64_t start, int64_t points, const Body& body) const {
    Vec pixels[(kStripPoints - 1) * kStride + kTaps];
    const char* next = static_cast<const char*>(job_.source.data) + start * sizeOf(kDType);
    HC_UNROLL
    for (int point = 0; point < kStripPoints; ++point) {
      if (point >= points) break;
      HC_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        const int place = point * kStride + tap;
        if (point == 0 || tap >= kTaps - kStride) {
          pixels[place] = load((inside_ >> place & 1) != 0 ? next : kZeros, kDType, 0);
          next += job_.channels * sizeOf(kDType);
        }
        body(point, tap, pixels[place]);
      }
    }
  }

  HC_INLINE Vec pixelAt(int64_t start, int point, int64_t tap, Part part) const {
    const int64_t place = point * job_.sweep.width.stride + tap * job_.sweep.width.dilation;
    return job_.sweep.width.contains(left_ + place)
               ? load(job_.source.data, kDType, start + place * job_.channels, part)
               : 0.0f;
  }

 private:
  alignas(kCacheLine) static constexpr char kZeros[sizeof(Vec)] = {};

  const Job& job_;
  const Strip& strip_;
  int64_t left_;
  uint32_t inside_;  // A bit for each pixel from left_ on.
};

template <DType kDType, int kTaps, int kStride>
struct Convolve {
  static void run(const Job& shared, const Strip strip, float* weights) {
    const Job job = shared;
    const Slider<kDType, kTaps, kStride> slider(job, strip);
    const int64_t tapPitch = job.sweep.width.tapStep * job.pitch;
    const int64_t firstTarget = job.sweep.targetPixel(strip.image, strip.row, strip.column) * job.channels;
    for (int64_t channel = strip.firstChannel; channel < strip.endChannel; channel += kLanes) {
      const auto lanes = slider.lanesAt(channel);
      Vec sums[kStripPoints];
      HC_UNROLL
      for (Vec& sum : sums) sum = job.bias != nullptr ? load(job.bias + channel, lanes) : 0.0f;
      slider.forTapRows(channel, [&](int64_t start, int64_t firstTap) HC_LAMBDA {
        const float* row = weights + firstTap * job.pitch + channel;
        if constexpr (kTaps > 0) {
          slider.slide(start, kStripPoints, [&](int point, int tap, Vec pixel) HC_LAMBDA {
            sums[point] = fma(pixel, load(row + tap * tapPitch), sums[point]);
          });
        } else {
          for (int64_t tap = 0; tap < job.sweep.width.taps; ++tap) {
            HC_UNROLL
            for (int point = 0; point < kStripPoints; ++point) {
              sums[point] = fma(slider.pixelAt(start, point, tap, lanes), load(row + tap * tapPitch), sums[point]);
            }
          }
        }
      });
      Vec results[kStripPoints];
      HC_UNROLL
      for (int point = 0; point < kStripPoints; ++point) results[point] = sums[point];
#pragma GCC unroll 1
      for (int64_t point = 0; point < strip.points; ++point) {
        const int64_t index = firstTarget + point * job.sweep.width.pixelStep * job.channels + channel;
        store(job.target, index, math::activate(job.activation, results[point]), lanes);
      }
    }
  }
};

// Adds the strip's share to the weights' gradients. The job's target is the gradient of y.
template <DType kDType, int kTaps, int kStride>
struct Correlate {
  static void run(const Job& shared, const Strip strip, float* totals) {
    const Job job = shared;
    const Slider<kDType, kTaps, kStride> slider(job, strip);
    const int64_t firstTarget = job.sweep.targetPixel(strip.image, strip.row, strip.column) * job.channels;
    for (int64_t channel = strip.firstChannel; channel < strip.endChannel; channel += kLanes) {
      const auto lanes = slider.lanesAt(channel);
      const auto gradientAt = [&](int64_t point) HC_LAMBDA {
        return load(job.target.data, kDType, firstTarget + least(point, strip.points - 1) * job.channels + channel,
                    lanes);
      };
      Vec gradients[kStripPoints];
      HC_UNROLL
      for (int point = 0; point < kStripPoints; ++point) gradients[point] = gradientAt(point);
      slider.forTapRows(channel, [&](int64_t start, int64_t firstTap) HC_LAMBDA {
        float* row = totals + firstTap * job.pitch + channel;
        const auto add = [&](int64_t tap, Vec sum)
                             HC_LAMBDA { store(row + tap * job.pitch, load(row + tap * job.pitch) + sum); };
        if constexpr (kTaps > 0) {
          Vec sums[kTaps] = {};
          slider.slide(start, strip.points, [&](int point, int tap, Vec pixel) HC_LAMBDA {
            sums[tap] = fma(pixel, gradients[point], sums[tap]);
          });
          HC_UNROLL
          for (int tap = 0; tap < kTaps; ++tap) add(tap, sums[tap]);
        } else {
          for (int64_t tap = 0; tap < job.sweep.width.taps; ++tap) {
            Vec sum = 0.0f;
            for (int point = 0; point < strip.points; ++point)
              sum = fma(slider.pixelAt(start, point, tap, lanes), gradients[point], sum);
            add(tap, sum);
          }
        }
      });
    }
  }
};

using StripKernel = void (*)(const Job&, Strip, float*);

struct StripKernels {
  StripKernel wholeVectors, general;
};

template <template <DType, int, int> class Kernel>
StripKernels kernelsFor(const Job& job) {
  constexpr bool kServesPhases = __is_same(Kernel<DType::Float32, 0, 0>, Convolve<DType::Float32, 0, 0>);
  const SweepAxis& axis = job.sweep.width;
  const auto is = [&](int taps, int stride) {
    return axis.taps == taps && axis.stride == stride && axis.dilation == 1;
  };
  StripKernels kernels{};
  withFloatType(job.source.dtype, [&](auto dtype) {
    StripKernel& chosen = kernels.wholeVectors;
    chosen = kernels.general = Kernel<dtype, 0, 0>::run;
    if constexpr (kServesPhases) {
      if (is(1, 1)) chosen = Kernel<dtype, 1, 1>::run;
      if (is(2, 1)) chosen = Kernel<dtype, 2, 1>::run;
    }
    if (is(3, 1)) chosen = Kernel<dtype, 3, 1>::run;
    if (is(3, 2)) chosen = Kernel<dtype, 3, 2>::run;
    if (is(5, 1)) chosen = Kernel<dtype, 5, 1>::run;
    if (is(5, 2)) chosen = Kernel<dtype, 5, 2>::run;
  });
  return kernels;
}

// Runs rows [begin, end) of all the images' points.
void runRows(const Job& job, StripKernels kernels, int64_t begin, int64_t end, float* weights) {
  const int64_t height = job.sweep.height.points;
  const int64_t width = job.sweep.width.points;
  const int64_t whole = job.channels / kLanes * kLanes;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t column = 0; column < width; column += kStripPoints) {
      const int64_t points = least(kStripPoints, width - column);
      if (whole > 0) kernels.wholeVectors(job, {row / height, row % height, column, points, 0, whole}, weights);
      if (whole < job.channels)
        kernels.general(job, {row / height, row % height, column, points, whole, job.channels}, weights);
    }
  }
}

Job jobOf(const Sweeps& sweeps, int64_t number) {
  const ConvParams& params = sweeps.params;
  return {sweeps[number], sweeps.source,       sweeps.target,
          params.groups,  params.width.kernel, roundUp(params.groups, 16),
          params.bias,    params.activation};
}

}  // namespace

void convolveDepthwise(const Context& context, const Sweeps& sweeps) {
  const ConvParams& params = sweeps.params;
  const int64_t channels = params.groups;
  const int64_t taps = int64_t{params.height.kernel} * params.width.kernel;
  const int64_t pitch = jobOf(sweeps, 0).pitch;
  const Scratch weights(context.host, taps * pitch * sizeof(float));
  packAlong({params.w.dtype, false}, {params.w.data, channels, taps, taps}, {weights.as<float>(), 32, pitch, 0});

  for (int64_t number = 0; number < sweeps.count(); ++number) {
    const Job job = jobOf(sweeps, number);
    const StripKernels kernels = kernelsFor<Convolve>(job);
    const int64_t rows = params.batch * job.sweep.height.points;
    const int64_t width = job.sweep.width.points;
    const int64_t rowsEach = divideUp(2 * kTaskElements, width * channels);
    const int64_t tasks = divideUp(rows, rowsEach);
    const Scratch momentParts(context.host, params.moments != nullptr ? tasks * 3 * channels * sizeof(float) : 0);
    parallelTasks(context, tasks, [&](int64_t task, int) {
      const int64_t begin = task * rowsEach;
      const int64_t end = least(begin + rowsEach, rows);
      runRows(job, kernels, begin, end, weights.as<float>());
      if (params.moments == nullptr) return;
      measureRows(advance(job.target, begin * width * channels), (end - begin) * width, channels, channels,
                  {momentParts.as<float>() + task * 3 * channels, channels});
    });
    if (params.moments != nullptr) mergeParts(momentParts.as<float>(), tasks, channels, params.moments);
  }
}

void weightGradientDepthwise(const Context& context, const Sweeps& sweeps) {
  const Job job = jobOf(sweeps, 0);
  const StripKernels kernels = kernelsFor<Correlate>(job);
  const int64_t rows = sweeps.params.batch * job.sweep.height.points;
  const int64_t strips = rows * divideUp(job.sweep.width.points, kStripPoints);
  const int64_t busy = clampTo(strips * kStripPoints * job.channels / kTaskElements, 1, 2 * context.threads);
  const int64_t tasks = least(rows, roundUp(divideUp(strips, kStripsInPartialSum), busy));
  const int64_t taps = job.sweep.taps();
  const int64_t words = taps * job.pitch;
  const Scratch memory(context.host, tasks * words * sizeof(float));
  auto* parts = memory.as<float>();
  parallelTasks(context, tasks, [&](int64_t task, int) {
    zeroWords(parts + task * words, words);
    runRows(job, kernels, rows * task / tasks, rows * (task + 1) / tasks, parts + task * words);
  });

  auto* gradient = static_cast<float*>(sweeps.params.w.data);
  parallelRanges(context, divideUp(job.channels, kLanes), kLanes * taps * (tasks + 4), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin * kLanes; channel < end * kLanes; channel += kLanes) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        Vec sum = 0.0f;
        for (int64_t task = 0; task < tasks; ++task) sum = sum + load(parts + task * words + tap * job.pitch + channel);
        for (int lane = 0; lane < least(kLanes, job.channels - channel); ++lane)
          gradient[(channel + lane) * taps + tap] = sum.lanes[lane];
      }
    }
  });
}

}  // namespace halfcore::HC_ISA
