#pragma once

#include "cuda/kernels/common/pack.cuh"

namespace halfcore::cuda {

// Writes 16-byte chunk number `chunk` of `target` from single elements of `source`. Element i is the one at
// indexOf(i), or zero if that is negative.
template <class IndexOf>
HC_DEVICE void writeChunk(Array target, int64_t chunk, Array source, IndexOf indexOf) {
  if (target.dtype == DType::Float32) {
    return storePack(floatArray(static_cast<float*>(target.data)), chunk * 4, packOf<4>([&](int element) {
                       const int64_t index = indexOf(element);
                       return index < 0 ? 0.0f : loadPack<1>(source, index)[0];
                     }));
  }
  uint32_t words[4] = {};
#pragma unroll
  for (int element = 0; element < 8; ++element) {
    const int64_t index = indexOf(element);
    const uint32_t bits = index < 0 ? 0 : static_cast<const uint16_t*>(source.data)[index];
    words[element / 2] |= bits << (element % 2 * 16);
  }
  storeWords<4>(static_cast<uint4*>(target.data) + chunk, words);
}

}  // namespace halfcore::cuda
