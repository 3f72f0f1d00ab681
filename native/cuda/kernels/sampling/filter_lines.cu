#include "cuda/kernels/common/vectors.cuh"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

__global__ void __launch_bounds__(kBlockThreads)
    filterVectors(const FilterLinesParams params, int count, Divider vectorsInRow, Divider outputs) {
  if (itemIndex() >= count) return;
  const Lines lines = params.lines;
  auto outer = static_cast<int>(itemIndex());
  const int64_t channel = int64_t{peel(outer, vectorsInRow)} * kVectorWidth;
  const int64_t output = peel(outer, outputs);
  const AnyVectors vectors(lines.inner, channel);
  const int64_t start = params.starts[output];
  const Vec8 total = sumInBlocks(0, params.taps, [&](Vec8& sum, int tap) {
    const float weight = params.weights[output * params.taps + tap];
    if (weight == 0 || start + tap < 0 || start + tap >= lines.length) return;
    addScaled(sum, weight, vectors.load(params.x, (outer * lines.length + start + tap) * lines.inner + channel));
  });
  vectors.store(params.out, (int64_t{outer} * params.outputs + output) * lines.inner + channel, total);
}

}  // namespace

void filterLines(CudaContext& context, const FilterLinesParams& params) {
  const int64_t vectors = ceilDiv(params.lines.inner, kVectorWidth);
  const int count = checkedInt(params.lines.outer * params.outputs * vectors, "vectors in a resized batch");
  context.host().noteKernel("resample.filter");
  context.launch(filterVectors, threadsFor(count), params, count, Divider(vectors), Divider(params.outputs));
}

}  // namespace halfcore::cuda
