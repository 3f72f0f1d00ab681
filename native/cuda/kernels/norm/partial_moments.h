#pragma once

#include "cuda/context.h"
#include "math/moments.h"

namespace halfcore::cuda {

// Moments of parts of the rows, as [parts, 3, channels]. A part's channels share one count, so only channel 0 holds it.
struct PartialMoments {
  float* data;
  int64_t parts, channels;

  static size_t bytesFor(int64_t parts, int64_t channels) { return parts * 3 * channels * sizeof(float); }
  // What writing every part and reading it again moves.
  static int64_t roundTripBytes(int64_t parts, int64_t channels) {
    return 2 * parts * (1 + 2 * channels) * int64_t{sizeof(float)};
  }
  // One of several that lie end to end.
  HC_INLINE static PartialMoments tableAt(float* tables, int64_t index, int64_t parts, int64_t channels) {
    return {tables + index * parts * 3 * channels, parts, channels};
  }

  HC_INLINE math::Moments<float> get(int64_t part, int64_t channel) const {
    const float* counts = data + part * 3 * channels;
    return {counts[0], counts[channels + channel], counts[2 * channels + channel]};
  }
  HC_INLINE void set(int64_t part, int64_t channel, const math::Moments<float>& moments) const {
    float* counts = data + part * 3 * channels;
    if (channel == 0) counts[0] = moments.count;
    counts[channels + channel] = moments.mean;
    counts[2 * channels + channel] = moments.m2;
  }

  // Means are merged as distances from one of them, which keeps the digits of a large mean.
  HC_INLINE float originAt(int64_t part, int64_t channel) const {
    const math::Moments<float> moments = get(part, channel);
    return moments.count > 0 && math::isFinite(moments.mean) ? moments.mean : 0.0f;
  }

#ifdef __CUDACC__
  // Merges parts first + begin, first + begin + step and so on, below first + end. The mean is less `origin`.
  template <int kInFlight>
  HC_INLINE math::Moments<float> mergeFrom(float origin, int64_t first, int64_t channel, int begin, int end,
                                           int step) const {
    using Moments = math::Moments<float>;
    Moments total{};
#pragma unroll 1
    for (int part = begin; part < end; part += kInFlight * step) {
      Moments next[kInFlight] = {};
#pragma unroll
      for (int ahead = 0; ahead < kInFlight; ++ahead) {
        if (part + ahead * step < end) next[ahead] = get(first + part + ahead * step, channel);
      }
#pragma unroll
      for (const Moments& each : next)
        total = math::merge(total, each.count > 0 ? Moments{each.count, each.mean - origin, each.m2} : Moments{});
    }
    return total;
  }
#endif
};

// Into the [3, channels] of a launch, where every channel has its count.
HC_INLINE void writeMoments(float* moments, int64_t channels, int64_t channel, const math::Moments<float>& total) {
  moments[channel] = total.count;
  moments[channels + channel] = total.mean;
  moments[2 * channels + channel] = total.m2;
}

// Merges the parts, in a fixed order, into [3, channels].
void mergeMoments(CudaContext& context, const PartialMoments& partials, float* moments);

}  // namespace halfcore::cuda
