#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/simd/functions.h"

namespace halfcore::HC_ISA {

// Several vectors of channels share the work of finding each tap, and hide each other's latency.
constexpr int kChannelVectors = 4;

template <int kCount>
struct Channels {
  static constexpr int kVectors = kCount;
  int64_t first;
  Part part;
  HC_INLINE int64_t of(int vector) const { return first + vector * kLanes; }
};

template <class Body>
HC_INLINE void forChannels(int64_t channels, const Body& body) {
  int64_t first = 0;
  for (; first + kChannelVectors * kLanes <= channels; first += kChannelVectors * kLanes)
    body(Channels<kChannelVectors>{first, Part(kLanes)});
  for (; first < channels; first += kLanes) body(Channels<1>{first, partOf(channels - first)});
}

// Adds `weight` times the channels of the pixel that starts at `start`.
template <int kCount>
HC_INLINE void addWeighted(Vec (&sums)[kCount], float weight, Array pixels, int64_t start, Channels<kCount> channels) {
  Vec values[kCount];
  loadSeveral(pixels, start + channels.first, values, channels.part);
  HC_UNROLL
  for (int v = 0; v < kCount; ++v) sums[v] = fma(weight, values[v], sums[v]);
}

// The reverse: adds `weight` times the values to a pixel.
template <int kCount>
HC_INLINE void addToPixel(float* pixel, float weight, const Vec (&values)[kCount], Channels<kCount> channels) {
  HC_UNROLL
  for (int v = 0; v < kCount; ++v) {
    float* at = pixel + channels.of(v);
    store(at, fma(weight, values[v], load(at, channels.part)), channels.part);
  }
}

}  // namespace halfcore::HC_ISA
