// Each image is tiled as a batch norm's rows are. Each way sums every channel over parts of the pixels, joins the sums
// of each group in a small kernel, and goes over the pixels again.
#include "cuda/kernels/norm/parameter_sums.h"
#include "cuda/kernels/norm/rows.cuh"

namespace halfcore::cuda {
namespace {

using Moments = math::Moments<float>;

constexpr int kRowsInFlight = 2;

struct ImageTiling {
  RowTiling pixels;
  Divider blocksOfImage, groups, members;
  int batch;

  ImageTiling(const DeviceTraits& device, const GroupedImages& images)
      : pixels(device, images.pixels, images.channels, images.batch),
        blocksOfImage(pixels.grid().blocks),
        groups(images.groups),
        members(images.groupChannels()),
        batch(images.batch) {
    checkedInt(parts() * images.channels, "partial sums");
  }

  int64_t parts() const { return int64_t{batch} * pixels.parts; }
  LaunchShape overPixels() const { return {batch * pixels.grid().blocks}; }
  LaunchShape overGroups() const { return {int64_t{batch} * groups.divisor()}; }
};

struct ImageShare : RowShare<AnyVectors> {
  int image;

  HC_DEVICE explicit ImageShare(const ImageTiling& images)
      : RowShare(images.pixels, images.blocksOfImage.divide(blockIdx.x).remainder),
        image(images.blocksOfImage.divide(blockIdx.x).quotient) {}

  HC_DEVICE int64_t part() const { return int64_t{image} * tiling.parts + blockRow; }
  HC_DEVICE Array within(Array batch) const {
    return {static_cast<char*>(batch.data) + image * tiling.rows * tiling.channels * sizeOf(batch.dtype), batch.dtype};
  }
  // From [batch, channels].
  HC_DEVICE float owned(const float* table) const { return ownedValue(*this, table + image * tiling.channels, 0); }
};

// A block for one group of one image.
struct GroupShare {
  const ImageTiling& tiling;
  int image, firstChannel;

  HC_DEVICE explicit GroupShare(const ImageTiling& images) : tiling(images), image(blockIdx.x) {
    firstChannel = peel(image, tiling.groups) * tiling.members.divisor();
  }

  // Merges valueAt(index in [parts, channels], channel) over the group.
  template <class Value, class ValueAt, class Merge>
  HC_DEVICE Value merge(ValueAt valueAt, Merge mergeTwo) const {
    Value total{};
    for (int term = threadIdx.x; term < tiling.pixels.parts * tiling.members.divisor(); term += kBlockThreads) {
      const auto [part, member] = tiling.members.divide(term);
      total =
          mergeTwo(total, valueAt((image * tiling.pixels.parts + part) * tiling.pixels.channels + firstChannel + member,
                                  firstChannel + member));
    }
    return mergeLanes(total, threadIdx.x, kBlockThreads, 1, mergeTwo);
  }

  // Into [batch, channels].
  HC_DEVICE void giveEachChannel(float* table, float value) const {
    for (int member = threadIdx.x; member < tiling.members.divisor(); member += kBlockThreads)
      table[image * tiling.pixels.channels + firstChannel + member] = value;
  }
};

__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    measureImages(const Array x, const ImageTiling tiling, Moments* parts) {
  const ImageShare share(tiling);
  const Moments moments = measureBlock(share, share.within(x));
  if (share.ownsChannel) parts[share.part() * share.tiling.channels + share.ownedChannel] = moments;
}

__global__ void __launch_bounds__(kBlockThreads)
    findGroupStatistics(const GroupNormParams params, const ImageTiling tiling, const Moments* parts) {
  const GroupShare group(tiling);
  const Moments moments = group.merge<Moments>([&](int64_t index, int) { return parts[index]; },
                                               [](const Moments& a, const Moments& b) { return math::merge(a, b); });
  group.giveEachChannel(params.mean, moments.mean);
  group.giveEachChannel(params.invStd, math::inverseStd(math::biasedVariance(moments), params.eps));
}

__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    normaliseImages(const GroupNormParams params, const ImageTiling tiling) {
  const ImageShare share(tiling);
  const Array x = share.within(params.x), y = share.within(params.y);
  const Vec8 mean = share.spread(share.owned(params.mean));
  const Vec8 scale = share.spread(share.owned(params.invStd) * ownedValue(share, params.weight, 1));
  const Vec8 bias = share.spread(ownedValue(share, params.bias, 0));
  share.forEachRow<Sweep::Down, 2 * kRowsInFlight>(
      [&](int64_t row) { return share.vectors.fetch(x, share.indexOf(row)); },
      [&](int64_t row, const RawVec8& raw) {
        const Vec8 values = share.vectors.widen(x, raw);
        share.vectors.store(y, share.indexOf(row), packOf<kVectorWidth>([&](int lane) {
                              return math::normalise(values[lane], mean[lane], scale[lane], bias[lane]);
                            }));
      });
}

// Calls use(row, gradient, x - mean).
template <Sweep kSweep, class Use>
HC_DEVICE void forEachGradient(const GroupNormBackwardParams& params, const ImageShare& share, Use use) {
  struct Fetched {
    RawVec8 x, gradient;
  };
  const Array x = share.within(params.x), gradient = share.within(params.gradient);
  const Vec8 mean = share.spread(share.owned(params.mean));
  share.forEachRow<kSweep, kRowsInFlight>(
      [&](int64_t row) {
        return Fetched{share.vectors.fetch(x, share.indexOf(row)), share.vectors.fetch(gradient, share.indexOf(row))};
      },
      [&](int64_t row, const Fetched& fetched) {
        const Vec8 values = share.vectors.widen(x, fetched.x);
        use(row, share.vectors.widen(gradient, fetched.gradient),
            packOf<kVectorWidth>([&](int lane) { return values[lane] - mean[lane]; }));
      });
}

__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    sumImageGradients(const GroupNormBackwardParams params, const ImageTiling tiling, const ParameterSums sums) {
  const ImageShare share(tiling);
  Vec8 plain{}, weighted{};
  forEachGradient<Sweep::Up>(params, share, [&](int64_t, const Vec8& gradient, const Vec8& distance) {
    addPack(plain, gradient);
#pragma unroll
    for (int lane = 0; lane < kVectorWidth; ++lane)
      weighted[lane] = fmaf(gradient[lane], distance[lane], weighted[lane]);
  });
  const float2 total = sumDownBlock(share, plain, weighted);
  if (!share.ownsChannel) return;
  sums.ofBias(share.part())[share.ownedChannel] = total.x;
  sums.ofWeight(share.part())[share.ownedChannel] = total.y * share.owned(params.invStd);
}

// The two means of the gradient's formula, each [batch, channels].
struct GroupMeans {
  float *offsets, *tilts;
};

__global__ void __launch_bounds__(kBlockThreads)
    findGroupMeans(const GroupNormBackwardParams params, const ImageTiling tiling, const ParameterSums sums,
                   const GroupMeans means) {
  const GroupShare group(tiling);
  const float count = static_cast<float>(params.images.pixels) * static_cast<float>(tiling.members.divisor());
  const auto meanOf = [&](const float* terms) {
    const auto weighted = [&](int64_t index, int channel) {
      return terms[index] * (params.weight != nullptr ? params.weight[channel] : 1.0f);
    };
    return group.merge<float>(weighted, Plus{}) / count;
  };
  group.giveEachChannel(means.offsets, meanOf(sums.ofBias(0)));
  group.giveEachChannel(means.tilts, meanOf(sums.ofWeight(0)));
}

__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerMultiprocessor)
    writeImageGradients(const GroupNormBackwardParams params, const ImageTiling tiling, const GroupMeans means) {
  const ImageShare share(tiling);
  const float invStd = share.owned(params.invStd);
  const Vec8 scale = share.spread(invStd * ownedValue(share, params.weight, 1));
  const Vec8 offset = share.spread(invStd * share.owned(means.offsets));
  const Vec8 tilt = share.spread(invStd * (invStd * share.owned(means.tilts)));
  const Array gradX = share.within(params.gradX);
  forEachGradient<Sweep::Down>(params, share, [&](int64_t row, const Vec8& gradient, const Vec8& distance) {
    share.vectors.store(gradX, share.indexOf(row), packOf<kVectorWidth>([&](int lane) {
                          return gradient[lane] * scale[lane] - fmaf(distance[lane], tilt[lane], offset[lane]);
                        }));
  });
}

int64_t bytesOf(const GroupedImages& images, Array array) {
  return images.batch * images.pixels * images.channels * sizeOf(array.dtype);
}

}  // namespace

void groupNorm(CudaContext& context, const GroupNormParams& params) {
  const ImageTiling tiling(context.traits(), params.images);
  const Scratch parts(context.host(), tiling.parts() * params.images.channels * sizeof(Moments));
  context.host().noteKernel("groupNorm.forward");
  context.launch({"groupNorm.moments", bytesOf(params.images, params.x)}, measureImages, tiling.overPixels(), params.x,
                 tiling, parts.as<Moments>());
  context.launch({"groupNorm.statistics", parts.roundTripBytes()}, findGroupStatistics, tiling.overGroups(), params,
                 tiling, parts.as<Moments>());
  context.launch(normaliseImages, tiling.overPixels(), params, tiling);
}

void groupNormBackward(CudaContext& context, const GroupNormBackwardParams& params) {
  const ImageTiling tiling(context.traits(), params.images);
  const int64_t channels = params.images.channels;
  const Scratch parts(context.host(), ParameterSums::bytesFor(tiling.parts(), channels));
  const ParameterSums sums{parts.as<float>(), tiling.parts(), channels};
  const Scratch tables(context.host(), 2 * tiling.batch * channels * sizeof(float));
  const GroupMeans means{tables.as<float>(), tables.as<float>() + tiling.batch * channels};
  context.host().noteKernel("groupNorm.backward");
  context.launch({"groupNorm.sums", bytesOf(params.images, params.x) + bytesOf(params.images, params.gradient)},
                 sumImageGradients, tiling.overPixels(), params, tiling, sums);
  context.launch({"groupNorm.means", parts.roundTripBytes()}, findGroupMeans, tiling.overGroups(), params, tiling, sums,
                 means);
  context.launch(writeImageGradients, tiling.overPixels(), params, tiling, means);
  sums.finish(context, params);
}

}  // namespace halfcore::cuda
