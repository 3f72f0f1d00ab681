#pragma once

#include "cuda/kernels/common/pack.cuh"

namespace halfcore::cuda {

// A thread of a channels-last kernel owns eight channels, which is 16 bytes of halves and one byte of a norm's mask.
constexpr int kVectorWidth = 8;
using Vec8 = Pack<kVectorWidth>;
using RawVec8 = RawPack<kVectorWidth>;

// Any float dtypes and any number of channels.
class AnyVectors {
 public:
  static constexpr int kRowsInFlight = 1;
  HC_DEVICE AnyVectors(int64_t channels, int64_t firstChannel)
      : whole_(channels % kVectorWidth == 0),
        count_(static_cast<int>(min(int64_t{kVectorWidth}, channels - firstChannel))) {}

  HC_DEVICE RawVec8 fetch(Array array, int64_t index) const {
    if (whole_) return fetchPack<kVectorWidth>(array, index);
    RawVec8 raw{};
#pragma unroll
    for (int lane = 0; lane < kVectorWidth; ++lane) {
      if (lane < count_) raw.words[lane] = __float_as_uint(loadPack<1>(array, index + lane)[0]);
    }
    return raw;
  }
  HC_DEVICE Vec8 widen(Array array, const RawVec8& raw) const {
    return widenPack(raw, whole_ ? array.dtype : DType::Float32);
  }
  HC_DEVICE Vec8 load(Array array, int64_t index) const { return widen(array, fetch(array, index)); }
  HC_DEVICE void store(Array array, int64_t index, const Vec8& values) const {
    if (whole_) return storePack(array, index, values);
#pragma unroll
    for (int lane = 0; lane < kVectorWidth; ++lane) {
      if (lane < count_) storePack<1>(array, index + lane, {values[lane]});
    }
  }

 private:
  bool whole_;
  int count_;
};

HC_DEVICE void addScaled(Vec8& sum, float weight, const Vec8& term) {
#pragma unroll
  for (int lane = 0; lane < kVectorWidth; ++lane) sum[lane] = fmaf(weight, term[lane], sum[lane]);
}

HC_DEVICE float dot(const Vec8& a, const Vec8& b) {
  float sum = 0;
#pragma unroll
  for (int lane = 0; lane < kVectorWidth; ++lane) sum = fmaf(a[lane], b[lane], sum);
  return sum;
}

// Adds terms [begin, end) by addTerm(sum, term), in blocks, so that the error of a long sum stays small.
template <class AddTerm>
HC_DEVICE Vec8 sumInBlocks(int begin, int end, AddTerm addTerm) {
  constexpr int kBlockLength = 256;
  Vec8 total{};
#pragma unroll 1
  for (int first = begin; first < end; first += kBlockLength) {
    Vec8 sum{};
#pragma unroll 1
    for (int term = first; term < min(first + kBlockLength, end); ++term) addTerm(sum, term);
    addPack(total, sum);
  }
  return total;
}

}  // namespace halfcore::cuda
