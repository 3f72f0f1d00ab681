#include "cpu/kernels/sampling/channels.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int64_t kTapsInBlock = 256;

template <int kCount>
HC_INLINE void filter(const FilterLinesParams& params, int64_t outer, int64_t output, Channels<kCount> channels) {
  const Lines lines = params.lines;
  const int64_t start = params.starts[output];
  const float* weights = params.weights + output * params.taps;
  const int64_t end = least(params.taps, lines.length - start);
  Vec total[kCount] = {};
  for (int64_t first = most(0, -start); first < end; first += kTapsInBlock) {
    Vec sums[kCount] = {};
    for (int64_t tap = first; tap < least(first + kTapsInBlock, end); ++tap) {
      if (weights[tap] != 0)
        addWeighted(sums, weights[tap], params.x, (outer * lines.length + start + tap) * lines.inner, channels);
    }
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) total[v] = total[v] + sums[v];
  }
  storeSeveral(params.out, (outer * params.outputs + output) * lines.inner + channels.first, total, channels.part);
}

}  // namespace

void filterLines(const CpuContext& context, const FilterLinesParams& params) {
  context.host.noteKernel("resample.filter");
  const int64_t cost = roundUp(params.lines.inner, kLanes) * params.taps;
  parallelRanges(context, params.lines.outer * params.outputs, cost, [params](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t outer = item / params.outputs;
      forChannels(params.lines.inner,
                  [&](auto channels) HC_LAMBDA { filter(params, outer, item - outer * params.outputs, channels); });
    }
  });
}

}  // namespace halfcore::HC_ISA
