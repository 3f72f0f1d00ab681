// A block takes a box of output pixels and a slab of 64 channels, and holds the input pixels under the box in shared
// memory. A warp has 16 of the channels, as two of the tensor cores' 8-wide tiles. No product mixes two groups, not
// even with zeros, so an infinity stays in its own.
#include "cuda/kernels/conv/narrow_groups.h"

#include "cuda/kernels/common/threads.cuh"
#include "cuda/kernels/conv/tap_sums.h"
#include "cuda/kernels/epilogue/pack_epilogue.cuh"
#include "cuda/ptx/async_copy.cuh"
#include "cuda/ptx/mma.cuh"

namespace halfcore::cuda {
namespace {

constexpr int kTaps = NarrowGroups::kMostTaps * NarrowGroups::kMostTaps;
constexpr int kPack = 8;
constexpr int kSlabChannels = 64;
constexpr int kSlabPacks = kSlabChannels / kPack;
constexpr int kWarpChannels = 16;
constexpr int kWarpsAcross = kSlabChannels / kWarpChannels;
constexpr int kWarpsDown = kBlockThreads / kWarpSize / kWarpsAcross;
constexpr int kTilePixels = 16;
// One pack more than a slab, so that 8 neighbouring pixels lie in different banks.
constexpr int kPixelBytes = (kSlabPacks + 1) * kVectorBytes;
constexpr int kStagedPitch = kWarpChannels + 4;  // Likewise, in floats.

struct BoxGrid {
  Divider boxWidth, patchWidth, slabs, across, down;
  int boxHeight, patchPixels, boxes;
  int tapOffsets[kTaps] = {};  // In bytes of the patch.

  explicit BoxGrid(const Windows& windows) : slabs(ceilDiv(windows.channels, kSlabChannels)) {
    const WindowAxis &height = windows.height, &width = windows.width;
    // The patch and what lies beside it then fit any card's shared memory.
    const int mostPixels = std::max(height.stride, width.stride) > 1 ? 64 : 128;
    constexpr int kLongestSide = 16;
    across = Divider(ceilDiv(width.output, kLongestSide));
    boxWidth = Divider(ceilDiv(width.output, across.divisor()));
    down = Divider(ceilDiv(height.output, std::min(kLongestSide, mostPixels / boxWidth.divisor())));
    boxHeight = ceilDiv(height.output, down.divisor());
    patchWidth = Divider((boxWidth.divisor() - 1) * width.stride + width.taps);
    patchPixels = ((boxHeight - 1) * height.stride + height.taps) * patchWidth.divisor();
    boxes = windows.images * down.divisor() * across.divisor();
    for (int tap = 0; tap < windows.taps(); ++tap)
      tapOffsets[tap] = (tap / width.taps * patchWidth.divisor() + tap % width.taps) * kPixelBytes;
  }

  HC_INLINE int boxPixels() const { return boxHeight * boxWidth.divisor(); }
};

struct Box {
  int image, top, left;

  HC_DEVICE Box(const BoxGrid& grid, int number) : image(number) {
    left = peel(image, grid.across) * grid.boxWidth.divisor();
    top = peel(image, grid.down) * grid.boxHeight;
  }
};

// An output pixel, by its number in a box.
struct BoxPixel {
  int y, x;
  bool exists;
  int patchOffset;  // Of its first tap.

  HC_DEVICE BoxPixel(const BoxGrid& grid, const Windows& windows, const Box& box, int number) {
    const auto [row, column] = grid.boxWidth.divide(number);
    y = box.top + row;
    x = box.left + column;
    exists = row < grid.boxHeight && y < windows.height.output && x < windows.width.output;
    patchOffset =
        (row * windows.height.stride * grid.patchWidth.divisor() + column * windows.width.stride) * kPixelBytes;
  }
};

// Copies a slab of the pixels from `corner` on, `width` to a row. Those off the image are zeros.
HC_DEVICE void loadPixels(char* shared, int count, const Divider& width, const void* data, int imageHeight,
                          int imageWidth, int channels, int slab, Box corner) {
  const int pack = threadIdx.x % kSlabPacks;
  const int channel = slab * kSlabChannels + pack * kPack;
  const uint16_t* image =
      static_cast<const uint16_t*>(data) + int64_t{corner.image} * imageHeight * imageWidth * channels + channel;
#pragma unroll 4
  for (int pixel = threadIdx.x / kSlabPacks; pixel < count; pixel += kBlockThreads / kSlabPacks) {
    const auto [row, column] = width.divide(pixel);
    const unsigned y = corner.top + row, x = corner.left + column;
    uint4 values{};
    if (y < imageHeight && x < imageWidth && channel < channels)
      values = __ldg(reinterpret_cast<const uint4*>(image + int64_t{y * imageWidth + x} * channels));
    *reinterpret_cast<uint4*>(shared + pixel * kPixelBytes + pack * kVectorBytes) = values;
  }
}

HC_DEVICE void loadPatch(char* shared, const NarrowGroups& problem, const BoxGrid& grid, int slab, Box box) {
  const WindowAxis &height = problem.windows.height, &width = problem.windows.width;
  box.top = box.top * height.stride + height.start;
  box.left = box.left * width.stride + width.start;
  loadPixels(shared, grid.patchPixels, grid.patchWidth, problem.image.data, height.input, width.input,
             problem.windows.channels, slab, box);
}

HC_DEVICE int warpIndex() { return threadIdx.x / kWarpSize; }
HC_DEVICE int firstChannelOfWarp(int slab) { return slab * kSlabChannels + warpIndex() % kWarpsAcross * kWarpChannels; }

// A lane gives `loadMatrices` pixel lane % 16 of a tile, at this offset. Matrices 0 and 1 are then the tile's two
// halves in the warp's first 8 channels, and 2 and 3 in its others.
HC_DEVICE int laneOffset() { return (warpIndex() % kWarpsAcross * 2 + laneIndex() / kTilePixels) * kVectorBytes; }

// A warp's filters as the right operands of its products, for each of its two tiles of channels.
template <DType kDType, int kGroup>
class Filters {
 public:
  HC_DEVICE Filters(const uint16_t* weights, int pitch, int firstChannel, int channels, int taps) : taps_(taps) {
    const int column = laneIndex() / 4, quad = laneIndex() % 4;
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const int channel = firstChannel + tile * kPack + column;
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        // A word is 8 of a filter's weights across a quad. For groups of 4, see `addPairOfTaps`.
        const int place = word * kPack + 2 * (kGroup == 4 && column >= 4 ? quad ^ 2 : quad);
        const bool exists = channel < channels && place < taps * kGroup;
        words_[tile][word] =
            exists ? *reinterpret_cast<const uint32_t*>(weights + int64_t{channel} * pitch + place) : 0;
      }
    }
  }

  // `pixel` is this lane's address for the first tap.
  HC_DEVICE void apply(uint32_t pixel, const BoxGrid& grid, float (&sums)[2][4]) const {
    float others[2][4] = {};
#pragma unroll
    for (int tap = 0; tap < kTaps; tap += kGroup == 4 ? 2 : 1) {
      if (tap >= taps_) continue;
      uint32_t a[4];
      ptx::loadMatrices<false>(a, pixel + grid.tapOffsets[tap]);
      if constexpr (kGroup == 4) {
        uint32_t b[4] = {};
        if (tap + 1 < kTaps && tap + 1 < taps_) ptx::loadMatrices<false>(b, pixel + grid.tapOffsets[(tap + 1) % kTaps]);
        addPairOfTaps(a, b, tap / 2, sums, others);
      }
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        if constexpr (kGroup == 8)
          ptx::multiplyAdd16x8x8<kDType>(sums[tile], a[2 * tile], a[2 * tile + 1], words_[tile][tap]);
        if constexpr (kGroup == 16)
          ptx::multiplyAdd<kDType>(sums[tile], a, words_[tile][2 * tap], words_[tile][2 * tap + 1]);
      }
    }
#pragma unroll
    for (int at = 0; at < 8; ++at) {
      if (kGroup == 4 && laneIndex() % 4 >= 2) sums[at / 4][at % 4] = others[at / 4][at % 4];
    }
  }

 private:
  static constexpr int kWords = ceilDiv(kTaps * kGroup, kPack);

  // A tile has two groups, one in each half of a quad. Swapping the halves of the second tap gives each group an
  // operand of its own 8 terms, with the taps reversed for the second. Each product is of use in its group's 4 columns.
  HC_DEVICE void addPairOfTaps(const uint32_t (&a)[4], const uint32_t (&b)[4], int word, float (&firstGroups)[2][4],
                               float (&secondGroups)[2][4]) const {
    const bool isLow = laneIndex() % 4 < 2;
    uint32_t first[4], second[4];
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      const uint32_t swapped = __shfl_xor_sync(kWholeWarp, b[at], 2);
      first[at] = isLow ? a[at] : swapped;
      second[at] = isLow ? swapped : a[at];
    }
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      ptx::multiplyAdd16x8x8<kDType>(firstGroups[tile], first[2 * tile], first[2 * tile + 1], words_[tile][word]);
      ptx::multiplyAdd16x8x8<kDType>(secondGroups[tile], second[2 * tile], second[2 * tile + 1], words_[tile][word]);
    }
  }

  uint32_t words_[2][kWords];
  int taps_;
};

constexpr int kStagingBytes = kBlockThreads / kWarpSize * kTilePixels * kStagedPitch * sizeof(float);

template <DType kDType, int kGroup>
__global__ void __launch_bounds__(kBlockThreads, 2)
    filterBoxes(const __grid_constant__ NarrowGroups problem, const __grid_constant__ BoxGrid grid,
                const uint16_t* weights, int filterPitch, const float* bias, Activation activation,
                const __grid_constant__ Output out) {
  if constexpr (ptx::kHasMma<kDType>) {
    extern __shared__ uint4 shared[];
    char* patch = reinterpret_cast<char*>(shared) + kStagingBytes;
    float* staged = reinterpret_cast<float*>(shared) + warpIndex() * kTilePixels * kStagedPitch;
    const Windows& windows = problem.windows;
    const auto [number, slab] = grid.slabs.divide(blockIdx.x);
    const Box box(grid, number);
    const int firstChannel = firstChannelOfWarp(slab);
    const Filters<kDType, kGroup> filters(weights, filterPitch, firstChannel, windows.channels, windows.taps());
    loadPatch(patch, problem, grid, slab, box);
    __syncthreads();
    if (firstChannel >= windows.channels) return;

    // Through `staged`, a lane gets the pack of the pixel that it also addresses.
    const int inTile = laneIndex() % kTilePixels, inWarp = laneIndex() / kTilePixels * kPack;
    const bool hasPack = firstChannel + inWarp < windows.channels;
    const int channel = hasPack ? firstChannel + inWarp : firstChannel;
    const auto offsets = packOf<kPack>([&](int lane) { return bias != nullptr ? bias[channel + lane] : 0.0f; });
    const auto epilogue = PackEpilogue<kPack>::from(channel, out.epilogue, {out.array.data, kDType});
#pragma unroll 1
    for (int first = warpIndex() / kWarpsAcross * kTilePixels; first < grid.boxPixels();
         first += kWarpsDown * kTilePixels) {
      const BoxPixel pixel(grid, windows, box, first + inTile);
      float sums[2][4] = {};
      filters.apply(ptx::sharedAddress(patch) + (pixel.exists ? pixel.patchOffset : 0) + laneOffset(), grid, sums);
      __syncwarp();
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const float* pair = sums[part / 2] + part % 2 * 2;
        const int place = (laneIndex() / 4 + part % 2 * 8) * kStagedPitch + part / 2 * kPack + laneIndex() % 4 * 2;
        *reinterpret_cast<float2*>(staged + place) = {pair[0], pair[1]};
      }
      __syncwarp();
      if (!pixel.exists || !hasPack) continue;
      Pack<kPack> values = loadPack<kPack>(floatArray(staged), inTile * kStagedPitch + inWarp);
      addPack(values, offsets);
      activatePack(activation, values);
      const int64_t index = box.image * out.imageStride + pixel.y * out.lineStride + pixel.x * out.rowStride + channel;
      if (out.epilogue.isEmpty()) {
        storePack(out.array, index, values);
      } else {
        epilogue.storeSums(index, values);
      }
    }
  }
}

// The sum runs over pixels, and the columns are 8 output channels. The rows are 16 input channels of one tap, or for
// smaller groups 8 of each of two taps. The block's two rows of warps share the taps out. A row of blocks is one split.
template <DType kDType, int kGroup>
__global__ void __launch_bounds__(kBlockThreads, 2)
    correlateBoxes(const __grid_constant__ NarrowGroups problem, const __grid_constant__ BoxGrid grid,
                   const void* gradient, int splits, float* partials) {
  if constexpr (ptx::kHasMma<kDType>) {
    constexpr int kTapsInProduct = kGroup == 16 ? 1 : 2;
    constexpr int kFirstRowTaps = kTaps / kWarpsDown;
    constexpr int kProducts = ceilDiv(kTaps - kFirstRowTaps, kTapsInProduct);
    extern __shared__ uint4 shared[];
    char* zeros = reinterpret_cast<char*>(shared);
    char* gradients = zeros + kPixelBytes;
    char* patch = gradients + grid.boxPixels() * kPixelBytes;
    const Windows& windows = problem.windows;
    const auto [split, slab] = grid.slabs.divide(blockIdx.x);
    const int firstTap = warpIndex() / kWarpsAcross * kFirstRowTaps;
    const int endTap = firstTap == 0 ? min(kFirstRowTaps, windows.taps()) : windows.taps();
    if (threadIdx.x < kSlabPacks) shared[threadIdx.x] = {};

    float sums[kProducts][2][4] = {};
#pragma unroll 1
    for (int number = split; number < grid.boxes; number += splits) {
      const Box box(grid, number);
      __syncthreads();
      loadPatch(patch, problem, grid, slab, box);
      loadPixels(gradients, grid.boxPixels(), grid.boxWidth, gradient, windows.height.output, windows.width.output,
                 windows.channels, slab, box);
      __syncthreads();
#pragma unroll 1
      for (int first = 0; first < grid.boxPixels(); first += kTilePixels) {
        const int inBox = first + laneIndex() % kTilePixels;
        const BoxPixel pixel(grid, windows, box, inBox);
        // Both factors of a pixel that does not exist are zeros, or an infinite input would give NaN.
        const auto load = [&](uint32_t (&words)[4], const char* address) {
          ptx::loadMatrices<true>(words, ptx::sharedAddress(pixel.exists ? address : zeros) + laneOffset());
        };
        uint32_t outputs[4];
        load(outputs, gradients + inBox * kPixelBytes);
#pragma unroll
        for (int product = 0; product < kProducts; ++product) {
          const int tap = firstTap + product * kTapsInProduct;
          if (tap >= endTap) continue;
          uint32_t a[4], b[4] = {};
          load(a, patch + pixel.patchOffset + grid.tapOffsets[tap]);
          if (kTapsInProduct == 2 && tap + 1 < endTap) load(b, patch + pixel.patchOffset + grid.tapOffsets[tap + 1]);
#pragma unroll
          for (int tile = 0; tile < 2; ++tile) {
            const uint32_t ofOneTap[] = {a[0], a[2], a[1], a[3]};
            const uint32_t ofTwoTaps[] = {a[2 * tile], b[2 * tile], a[2 * tile + 1], b[2 * tile + 1]};
            ptx::multiplyAdd<kDType>(sums[product][tile], kGroup == 16 ? ofOneTap : ofTwoTaps, outputs[2 * tile],
                                     outputs[2 * tile + 1]);
          }
        }
      }
    }

    const int row = laneIndex() / 4, column = laneIndex() % 4 * 2;
    if (kGroup == 4 && row / 4 != column / 4) return;  // One group's inputs by the other's outputs.
#pragma unroll
    for (int at = 0; at < kProducts * 4; ++at) {
      const int product = at / 4, tile = at / 2 % 2, half = at % 2;
      const int tap = firstTap + product * kTapsInProduct + (kGroup == 16 ? 0 : half);
      const int input = kGroup == 16 ? half * 8 + row : row % kGroup;
      const int channel = firstChannelOfWarp(slab) + tile * kPack + column;
      if (tap >= endTap || channel >= windows.channels) continue;
      const int64_t line = (int64_t{split} * windows.taps() + tap) * kGroup + input;
      *reinterpret_cast<float2*>(partials + line * TapSums::pitchOf(windows.channels) + channel) = {
          sums[product][tile][2 * half], sums[product][tile][2 * half + 1]};
    }
  }
}

// Calls body(dtype, group size), with both as constants.
template <class Body>
void withNarrowKernel(CudaContext& context, const char* family, const NarrowGroups& problem, Body body) {
  context.host().noteKernel((std::string(family) + ".mma.narrow" + std::to_string(problem.groupSize)).c_str());
  withFloatType(problem.image.dtype, [&](auto dtype) {
    if constexpr (isHalf(dtype.value)) {
      if (problem.groupSize == 4) return body(dtype, std::integral_constant<int, 4>{});
      if (problem.groupSize == 8) return body(dtype, std::integral_constant<int, 8>{});
      body(dtype, std::integral_constant<int, 16>{});
    }
  });
}

}  // namespace

void filterNarrowGroups(CudaContext& context, const char* family, const NarrowGroups& problem, const void* weights,
                        int filterPitch, const float* bias, Activation activation, const Output& out) {
  const BoxGrid grid(problem.windows);
  const LaunchShape shape{int64_t{grid.boxes} * grid.slabs.divisor(), kBlockThreads,
                          kStagingBytes + grid.patchPixels * kPixelBytes};
  withNarrowKernel(context, family, problem, [&](auto dtype, auto group) {
    context.launch(filterBoxes<dtype.value, group.value>, shape, problem, grid, static_cast<const uint16_t*>(weights),
                   filterPitch, bias, activation, out);
  });
}

void narrowGroupsWeightGradient(CudaContext& context, const NarrowGroups& problem, Array gradient, Array weights) {
  constexpr int kBlocksPerMultiprocessor = 2;
  constexpr int kMostBoxes = 64;  // Keeps each running sum short.
  const BoxGrid grid(problem.windows);
  const int wanted = ceilDiv(context.traits().multiprocessors * kBlocksPerMultiprocessor, grid.slabs.divisor());
  const int splits = std::clamp(wanted, ceilDiv(grid.boxes, kMostBoxes), grid.boxes);
  const TapSums sums(context, splits, problem.windows.taps() * problem.groupSize, problem.windows.channels);
  const LaunchShape shape{int64_t{splits} * grid.slabs.divisor(), kBlockThreads,
                          (1 + grid.boxPixels() + grid.patchPixels) * kPixelBytes};
  withNarrowKernel(context, "conv.weight", problem, [&](auto dtype, auto group) {
    context.launch(correlateBoxes<dtype.value, group.value>, shape, problem, grid, gradient.data, splits,
                   sums.partials());
  });
  sums.finish(static_cast<float*>(weights.data));
}

}  // namespace halfcore::cuda
