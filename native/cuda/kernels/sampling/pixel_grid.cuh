#pragma once

#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/kernels.h"
#include "math/resample.h"

// What the kernels of pooling and resizing share.
namespace halfcore::cuda {

// Each thread writes one pack of channels of one pixel. A launch covers whole images, and under 2^31 packs.
struct PixelGrid {
  int count;
  Divider packs, width, height;
};

template <int kWidth>
struct Pixel {
  int image, row, column, channel;

  HC_DEVICE explicit Pixel(const PixelGrid& grid) : image(static_cast<int>(itemIndex())) {
    channel = peel(image, grid.packs) * kWidth;
    column = peel(image, grid.width);
    row = peel(image, grid.height);
  }
  HC_DEVICE int64_t inX(const ResampleParams& params, int atRow, int atColumn) const {
    return ((int64_t{image} * params.height.input + atRow) * params.width.input + atColumn) * params.channels + channel;
  }
  HC_DEVICE int64_t inY(const ResampleParams& params, int atRow, int atColumn) const {
    return ((int64_t{image} * params.height.output + atRow) * params.width.output + atColumn) * params.channels +
           channel;
  }
};

template <int kWidth>
HC_DEVICE void storeWinners(Array array, int64_t index, const uint32_t (&winners)[kWidth]) {
  if (array.dtype == DType::Int32) return storeWords<kWidth>(static_cast<int32_t*>(array.data) + index, winners);
  uint8_t* target = static_cast<uint8_t*>(array.data) + index;
  if constexpr (kWidth == 1) {
    *target = winners[0];
  } else {
    uint32_t words[kWidth / 4] = {};
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) words[lane / 4] |= winners[lane] << (lane % 4 * 8);
    storeWords<kWidth / 4>(target, words);
  }
}

template <int kWidth>
HC_DEVICE void loadWinners(Array array, int64_t index, uint32_t (&winners)[kWidth]) {
  if (array.dtype == DType::Int32) return loadWords<kWidth>(static_cast<const int32_t*>(array.data) + index, winners);
  const uint8_t* source = static_cast<const uint8_t*>(array.data) + index;
  if constexpr (kWidth == 1) {
    winners[0] = *source;
  } else {
    uint32_t words[kWidth / 4];
    loadWords<kWidth / 4>(source, words);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) winners[lane] = words[lane / 4] >> (lane % 4 * 8) & 0xff;
  }
}

using PixelKernel = void (*)(ResampleParams, PixelGrid);

inline void skip(Array& array, int64_t elements) {
  if (array.data != nullptr) array.data = static_cast<char*>(array.data) + elements * sizeOf(array.dtype);
}

// A thread takes `kWidth` channels of one of `height` × `width` pixels or cells.
template <int kWidth>
void launchByImages(CudaContext& context, ResampleParams params, PixelKernel kernel, int height, int width) {
  const int64_t packsPerImage = checkedInt(params.channels / kWidth * height * width, "vectors in an image");
  while (params.batch > 0) {
    const int64_t images = std::min(params.batch, INT32_MAX / packsPerImage);
    const PixelGrid grid{static_cast<int>(images * packsPerImage), Divider(params.channels / kWidth), Divider(width),
                         Divider(height)};
    context.launch(kernel, threadsFor(grid.count), params, grid);
    params.batch -= images;
    skip(params.x, images * params.height.input * params.width.input * params.channels);
    for (Array* array : {&params.y, &params.winners}) {
      skip(*array, images * params.height.output * params.width.output * params.channels);
    }
  }
}

// Returns false, and queues nothing, for any other work than pool_cells.cu's.
bool tryPoolByCells(CudaContext& context, const ResampleParams& params);

}  // namespace halfcore::cuda
