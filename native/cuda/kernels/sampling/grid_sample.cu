// The gradient of x needs no atomics: the points' taps are sorted by pixel, and each pixel then adds up its own run.
#include "cuda/kernels/common/row_sorter.h"
#include "cuda/kernels/common/vectors.cuh"
#include "cuda/kernels/kernels.h"
#include "math/sampling.h"

namespace halfcore::cuda {
namespace {

// One of the points of all images.
class Point {
 public:
  struct Tap {
    int pixel;  // Among those of all images, or -1.
    float weight, slopes[3];
  };

  HC_DEVICE Point(const GridSampleParams& params, int number, const Divider& pointsOfImage)
      : params_(params),
        image_(pointsOfImage.divide(number).quotient),
        x_(placeOf(params, number, 0)),
        y_(placeOf(params, number, 1)),
        z_(placeOf(params, number, 2)) {}

  HC_DEVICE float poison() const { return 0.0f + x_.poison() + y_.poison() + z_.poison(); }

  HC_DEVICE Tap tap(int number) const {
    const int side = params_.tapsAlong(0);  // 1, 2 or 4, so that half of it is its logarithm.
    const math::GridTap<float> x = x_.tap(number & (side - 1));
    const math::GridTap<float> y = y_.tap((number >> (side / 2)) & (side - 1));
    const math::GridTap<float> z = params_.axes > 2 ? z_.tap(number >> (side / 2 * 2)) : math::GridTap<float>{0, 1, 0};
    const int line = (image_ * params_.depth + static_cast<int>(z.pixel)) * params_.height + static_cast<int>(y.pixel);
    return {x.pixel < 0 || y.pixel < 0 || z.pixel < 0 ? -1 : line * params_.width + static_cast<int>(x.pixel),
            x.weight * y.weight * z.weight,
            {x.slope * y.weight * z.weight, x.weight * y.slope * z.weight, x.weight * y.weight * z.slope}};
  }

 private:
  HC_DEVICE static math::GridPlace<float> placeOf(const GridSampleParams& params, int64_t number, int axis) {
    return {params, axis, axis < params.axes ? params.grid[number * params.axes + axis] : 0.0f};
  }

  const GridSampleParams& params_;
  int image_;
  math::GridPlace<float> x_, y_, z_;
};

// `count` threads, of which `each` neighbours share an item.
struct Items {
  int count;
  Divider each;

  Items(int64_t items, int threadsEach) : count(checkedInt(items * threadsEach, "samples")), each(threadsEach) {}
};

__global__ void __launch_bounds__(kBlockThreads)
    samplePoints(const __grid_constant__ GridSampleParams params, const Items items, const Divider pointsOfImage) {
  if (itemIndex() >= items.count) return;
  const auto [number, vector] = items.each.divide(itemIndex());
  const int64_t channel = vector * kVectorWidth;
  const AnyVectors vectors(params.channels, channel);
  const Point point(params, number, pointsOfImage);
  Vec8 sum = packOf<kVectorWidth>([&](int) { return point.poison(); });
#pragma unroll 2
  for (int each = 0; each < params.taps(); ++each) {
    const Point::Tap tap = point.tap(each);
    if (tap.pixel >= 0)
      addScaled(sum, tap.weight, vectors.load(params.x, int64_t{tap.pixel} * params.channels + channel));
  }
  vectors.store(params.y, int64_t{number} * params.channels + channel, sum);
}

// A point's threads are a power of two, within one warp.
__global__ void __launch_bounds__(kBlockThreads) differentiatePoints(const __grid_constant__ GridSampleParams params,
                                                                     const Items items, const Divider pointsOfImage) {
  const bool exists = itemIndex() < items.count;
  const auto [number, lane] = items.each.divide(exists ? itemIndex() : 0);
  const Point point(params, number, pointsOfImage);
  float totals[3] = {};
#pragma unroll 1
  for (int64_t channel = lane * kVectorWidth; exists && channel < params.channels;
       channel += items.each.divisor() * kVectorWidth) {
    const AnyVectors vectors(params.channels, channel);
    const Vec8 upstream = vectors.load(params.gradient, int64_t{number} * params.channels + channel);
#pragma unroll 1
    for (int each = 0; each < params.taps(); ++each) {
      const Point::Tap tap = point.tap(each);
      if (tap.pixel < 0) continue;
      const float product = dot(upstream, vectors.load(params.x, int64_t{tap.pixel} * params.channels + channel));
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) totals[axis] = fmaf(tap.slopes[axis], product, totals[axis]);
    }
  }
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const float total = sumOfLanes(totals[axis], items.each.divisor());
    if (exists && lane == 0 && axis < params.axes)
      params.gradGrid[int64_t{number} * params.axes + axis] = total + point.poison();
  }
}

// A tap outside the image gets the key after the last pixel's.
__global__ void __launch_bounds__(kBlockThreads)
    listTaps(const __grid_constant__ GridSampleParams params, const Items items, const Divider pointsOfImage,
             const RowSorter::Entries entries, float* weights) {
  if (itemIndex() >= items.count) return;
  const auto entry = static_cast<int>(itemIndex());
  const auto [number, each] = items.each.divide(entry);
  const Point::Tap tap = Point(params, number, pointsOfImage).tap(each);
  entries.set(entry, 0, entry, tap.pixel >= 0 ? tap.pixel : params.batch * params.pixels());
  weights[entry] = tap.weight;
}

// `runs` starts as zeros, which are empty runs.
__global__ void __launch_bounds__(kBlockThreads) findRuns(const RowSorter::Entries sorted, int count, int2* runs) {
  if (itemIndex() >= count) return;
  const auto entry = static_cast<int>(itemIndex());
  const uint64_t pixel = sorted.keys[entry];
  if (entry == 0 || sorted.keys[entry - 1] != pixel) runs[pixel].x = entry;
  if (entry == count - 1 || sorted.keys[entry + 1] != pixel) runs[pixel].y = entry + 1;
}

__global__ void __launch_bounds__(kBlockThreads)
    addRuns(const GridSampleParams params, const Items items, const Divider taps, const int2* runs,
            const int32_t* entries, const float* weights) {
  if (itemIndex() >= items.count) return;
  const auto [pixel, vector] = items.each.divide(itemIndex());
  const int64_t channel = vector * kVectorWidth;
  const AnyVectors vectors(params.channels, channel);
  const int2 run = runs[pixel];
  const Vec8 total = sumInBlocks(run.x, run.y, [&](Vec8& sum, int place) {
    const int entry = entries[place];
    addScaled(sum, weights[entry],
              vectors.load(params.gradient, int64_t{taps.divide(entry).quotient} * params.channels + channel));
  });
  vectors.store(params.gradX, int64_t{pixel} * params.channels + channel, total);
}

void differentiateImages(CudaContext& context, const GridSampleParams& params) {
  const int64_t pixels = int64_t{params.batch} * params.pixels();
  const Items taps(int64_t{params.batch} * params.points, params.taps());
  const RowSorter sorter(context, 1, taps.count, ceilLog2(pixels + 1));
  const Scratch weights(context.host(), taps.count * sizeof(float));
  const Scratch runs(context.host(), (pixels + 1) * sizeof(int2));
  context.host().noteKernel("gridSample.images");
  context.launch({"gridSample.taps", weights.roundTripBytes()}, listTaps, threadsFor(taps.count), params, taps,
                 Divider(params.points), sorter.entries(), weights.as<float>());
  const RowSorter::Entries sorted = sorter.sort();
  context.fillBytes(runs.as<void>(), 0, (pixels + 1) * sizeof(int2));
  context.launch({"gridSample.runs", runs.roundTripBytes()}, findRuns, threadsFor(taps.count), sorted, taps.count,
                 runs.as<int2>());
  const Items vectors(pixels, ceilDiv(params.channels, kVectorWidth));
  context.launch(addRuns, threadsFor(vectors.count), params, vectors, taps.each, runs.as<int2>(), sorted.positions,
                 weights.as<float>());
}

}  // namespace

void gridSample(CudaContext& context, const GridSampleParams& params) {
  const int64_t points = int64_t{params.batch} * params.points;
  const int vectors = ceilDiv(params.channels, kVectorWidth);
  if (params.y.data != nullptr) {
    const Items items(points, vectors);
    context.host().noteKernel("gridSample.forward");
    context.launch(samplePoints, threadsFor(items.count), params, items, Divider(params.points));
  }
  if (params.gradGrid != nullptr) {
    const Items items(points, 1 << ceilLog2(std::min(vectors, kWarpSize)));
    context.host().noteKernel("gridSample.grid");
    context.launch(differentiatePoints, threadsFor(items.count), params, items, Divider(params.points));
  }
  if (params.gradX.data != nullptr) differentiateImages(context, params);
}

}  // namespace halfcore::cuda
