#include "cuda/kernels/conv/depthwise.h"

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/conv/tap_sums.h"
#include "cuda/kernels/epilogue/pack_epilogue.cuh"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

// A thread takes one pack of channels for a strip of outputs that lie side by side, and so share most of their inputs.
constexpr int kStrip = 4;

// kTaps neighbouring taps are served from one set of loads, at stride kStride. With one tap at a time, the stride and
// the dilation may be anything. A width of 1 reads the dtype at run time.
template <DType kDType, int kPackWidth, int kTapCount, int kStride>
struct Variant {
  static constexpr int kWidth = kPackWidth;
  static constexpr int kTaps = kTapCount;
  static constexpr int kInputs = (kStrip - 1) * kStride + kTaps;
  static constexpr int kResidentBlocks = kInputs > 9 ? 1 : 2;  // The most that leaves registers enough.

  HC_DEVICE static Array typed(Array array) { return {array.data, kWidth == 1 ? array.dtype : kDType}; }

  // Calls use(output, tap, values) for each of a strip's outputs and the kTaps taps from `firstTap` on.
  template <class Strip, class Use>
  HC_DEVICE static void forEachInput(const Depthwise& problem, const Strip& strip, int y, int firstTap, Use use) {
    const Windows& windows = problem.windows;
    const Array image = typed(problem.image);
    const int firstX = strip.x * windows.width.stride + windows.width.start + firstTap * windows.width.dilation;
    const int64_t line =
        (int64_t{strip.image} * windows.height.input + y) * windows.width.input * windows.channels + strip.channel;
    RawPack<kWidth> raw[kInputs] = {};
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const int x = firstX + input * (kTaps == 1 ? windows.width.stride : 1);
      if (y >= 0 && x >= 0 && x < windows.width.input)
        raw[input] = fetchPack<kWidth>(image, line + int64_t{x} * windows.channels);
    }
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      const Pack<kWidth> values = widenPack(raw[input], image.dtype);
#pragma unroll
      for (int output = 0; output < kStrip; ++output) {
        const int tap = input - output * kStride;
        if (tap >= 0 && tap < kTaps) use(output, tap, values);
      }
    }
  }
};

// Strips go down first, so that a block's threads share rows through the L1 cache.
struct StripGrid {
  ColumnTiling packs;
  Divider down, across;
  int count;

  StripGrid(const Windows& windows, int width)
      : packs(windows.channels / width, kWarpSize),
        down(windows.height.output),
        across(ceilDiv(windows.width.output, kStrip)),
        count(windows.images * down.divisor() * across.divisor()) {}
};

struct Strip {
  int image, y, x, channel;

  HC_DEVICE Strip(const StripGrid& grid, int index, int firstChannel) : image(index), channel(firstChannel) {
    y = peel(image, grid.down);
    x = peel(image, grid.across) * kStrip;
  }

  // Negative if the row is padding.
  HC_DEVICE int inputRow(const WindowAxis& height, int tap) const {
    const int row = y * height.stride + height.start + tap * height.dilation;
    return row < height.input ? row : -1;
  }
};

template <int kWidth>
HC_DEVICE void addProduct(Pack<kWidth>& sum, const Pack<kWidth>& a, const Pack<kWidth>& b) {
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) sum[lane] = fmaf(a[lane], b[lane], sum[lane]);
}

template <class V>
__global__ void __launch_bounds__(kBlockThreads, V::kTaps == 1 ? 3 : V::kResidentBlocks)
    filterStrips(const Depthwise problem, const StripGrid grid, Array weights, const float* bias, Activation activation,
                 const __grid_constant__ Output out) {
  using Values = Pack<V::kWidth>;
  const Windows& windows = problem.windows;
  const ColumnPlace place(grid.packs);
  const int index = place.blockRow * grid.packs.height + place.y;
  if (!place.active || index >= grid.count) return;
  const Strip strip(grid, index, place.column * V::kWidth);

  Values sums[kStrip] = {};
#pragma unroll 1
  for (int tapY = 0; tapY < windows.height.taps; ++tapY) {
    const int y = strip.inputRow(windows.height, tapY);
#pragma unroll 1
    for (int firstTap = 0; firstTap < windows.width.taps; firstTap += V::kTaps) {
      Values filter[V::kTaps];
#pragma unroll
      for (int tap = 0; tap < V::kTaps; ++tap) {
        filter[tap] = loadPack<V::kWidth>(
            V::typed(weights), int64_t{tapY * windows.width.taps + firstTap + tap} * windows.channels + strip.channel);
      }
      V::forEachInput(problem, strip, y, firstTap, [&](int output, int tap, const Values& values) {
        addProduct(sums[output], values, filter[tap]);
      });
    }
  }

  const Values offsets =
      packOf<V::kWidth>([&](int lane) { return bias != nullptr ? bias[strip.channel + lane] : 0.0f; });
#pragma unroll
  for (Values& sum : sums) addPack(sum, offsets);
  const auto storeEach = [&](auto store) {
    int64_t offset = strip.image * out.imageStride + strip.y * out.lineStride + strip.x * out.rowStride + strip.channel;
#pragma unroll 1
    for (int x = strip.x; x < min(strip.x + kStrip, windows.width.output); ++x, offset += out.rowStride) {
      activatePack(activation, sums[0]);
      store(offset, sums[0]);
#pragma unroll
      for (int output = 1; output < kStrip; ++output) sums[output - 1] = sums[output];
    }
  };
  if (V::kWidth == 1 || out.epilogue.isEmpty())
    return storeEach([&](int64_t offset, const Values& values) { storePack(out.array, offset, values); });
  const auto epilogue = PackEpilogue<V::kWidth>::from(strip.channel, out.epilogue, V::typed(out.array));
  storeEach([&](int64_t offset, const Values& values) { epilogue.storeSums(offset, values); });
}

// A row of blocks takes kTaps taps and one split of the strips. Its neighbours take the other taps of the same strips.
template <class V>
__global__ void __launch_bounds__(kBlockThreads, V::kResidentBlocks)
    correlateStrips(const Depthwise problem, const StripGrid grid, Array gradient, Divider tapGroups, int splits,
                    float* partials) {
  using Values = Pack<V::kWidth>;
  __shared__ Values table[kBlockThreads];
  const Windows& windows = problem.windows;
  const ColumnPlace place(grid.packs);
  const auto [split, tapGroup] = tapGroups.divide(place.blockRow);
  const int tapY = tapGroup * V::kTaps / windows.width.taps;
  const int firstTap = tapGroup * V::kTaps % windows.width.taps;

  Values sums[V::kTaps] = {};
#pragma unroll 1
  for (uint32_t index = split * grid.packs.height + place.y; place.active && index < grid.count;
       index += splits * grid.packs.height) {
    const Strip strip(grid, index, place.column * V::kWidth);
    const int y = strip.inputRow(windows.height, tapY);
    if (y < 0) continue;
    const int64_t pixel = (int64_t{strip.image} * windows.height.output + strip.y) * windows.width.output + strip.x;
    const auto exists = [&](int output) { return strip.x + output < windows.width.output; };
    Values gradients[kStrip] = {};
#pragma unroll
    for (int output = 0; output < kStrip; ++output) {
      if (exists(output))
        gradients[output] =
            loadPack<V::kWidth>(V::typed(gradient), (pixel + output) * windows.channels + strip.channel);
    }
    V::forEachInput(problem, strip, y, firstTap, [&](int output, int tap, const Values& values) {
      if (exists(output)) addProduct(sums[tap], values, gradients[output]);
    });
  }

  const int blockChannels = grid.packs.width.divisor() * V::kWidth;
  const int channel = place.firstColumn * V::kWidth + threadIdx.x;
#pragma unroll
  for (int tap = 0; tap < V::kTaps; ++tap) {
    __syncthreads();
    table[threadIdx.x] = sums[tap];
    __syncthreads();
    if (threadIdx.x >= blockChannels || channel >= windows.channels) continue;
    float total = 0;
#pragma unroll 1
    for (int y = 0; y < grid.packs.height; ++y)
      total += reinterpret_cast<const float*>(table)[y * blockChannels + threadIdx.x];
    partials[(int64_t{place.blockRow} * V::kTaps + tap) * TapSums::pitchOf(windows.channels) + channel] = total;
  }
}

template <class Body>
void withVariant(CudaContext& context, const char* family, const Depthwise& problem, Body body) {
  const auto run = [&]<class V>(V variant, const char* detail) {
    context.host().noteKernel((std::string(family) + ".depthwise." + detail).c_str());
    body(variant, StripGrid(problem.windows, V::kWidth));
  };
  withFloatType(problem.image.dtype, [&](auto dtype) {
    constexpr DType kDType = dtype.value;
    constexpr int kWidth = kVectorBytes / sizeOf(kDType);
    if (problem.windows.channels % kWidth != 0) return run(Variant<DType::Float32, 1, 1, 1>{}, "scalar");
    const WindowAxis& axis = problem.windows.width;
    const auto is = [&](int taps, int stride) {
      return axis.taps == taps && axis.stride == stride && axis.dilation == 1;
    };
    if (is(3, 1)) return run(Variant<kDType, kWidth, 3, 1>{}, "3");
    if (is(3, 2)) return run(Variant<kDType, kWidth, 3, 2>{}, "3s2");
    if (is(5, 1)) return run(Variant<kDType, kWidth, 5, 1>{}, "5");
    if (is(5, 2)) return run(Variant<kDType, kWidth, 5, 2>{}, "5s2");
    run(Variant<kDType, kWidth, 1, 1>{}, "vector");
  });
}

}  // namespace

void filterDepthwise(CudaContext& context, const char* family, const Depthwise& problem, const void* weights,
                     const float* bias, Activation activation, const Output& out, float* moments) {
  if (out.epilogue.isEmpty() && canSlide(problem, out.array.dtype))
    return filterBySliding(context, family, problem, weights, bias, activation, out, moments);
  withVariant(context, family, problem, [&]<class V>(V, const StripGrid& grid) {
    context.launch(filterStrips<V>, grid.packs.grid(ceilDiv(grid.count, grid.packs.height)), problem, grid,
                   {const_cast<void*>(weights), problem.image.dtype}, bias, activation, out);
  });
  if (moments != nullptr)
    normMoments(context, {problem.windows.pixels(), problem.windows.channels, out.array, moments});
}

void depthwiseWeightGradient(CudaContext& context, const Depthwise& problem, Array gradient, Array weights) {
  if (canSlide(problem, gradient.dtype)) return correlateBySliding(context, problem, gradient, weights);
  constexpr int kBlocksPerMultiprocessor = 4;
  constexpr int kFewestStrips = 4;
  constexpr int kMostStrips = 256;  // Keeps each running sum short.
  const int taps = problem.windows.taps();
  withVariant(context, "conv.weight", problem, [&]<class V>(V, const StripGrid& grid) {
    const int tapGroups = taps / V::kTaps;
    const int64_t wanted =
        context.traits().multiprocessors * kBlocksPerMultiprocessor / grid.packs.grid(tapGroups).blocks;
    const int turns = ceilDiv(grid.count, grid.packs.height);
    const auto splits =
        static_cast<int>(std::clamp<int64_t>(wanted, ceilDiv(turns, kMostStrips), ceilDiv(turns, kFewestStrips)));
    const TapSums sums(context, splits, taps, problem.windows.channels);
    context.launch(correlateStrips<V>, grid.packs.grid(int64_t{tapGroups} * splits), problem, grid, gradient,
                   Divider(tapGroups), splits, sums.partials());
    sums.finish(static_cast<float*>(weights.data));
  });
}

}  // namespace halfcore::cuda
