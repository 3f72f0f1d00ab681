// Lines of any length and stride.
#include "cuda/kernels/common/blocked_sum.cuh"
#include "cuda/kernels/common/line_tiling.cuh"
#include "cuda/kernels/softmax/softmax.cuh"

namespace halfcore::cuda {
namespace {

using Kind = SoftmaxParams::Kind;

HC_DEVICE float load(Array array, int64_t index) { return loadPack<1>(array, index)[0]; }

// A line and its normaliser. Each pass over it reads the line again, from the cache.
class SoftmaxLine {
 public:
  HC_DEVICE SoftmaxLine(const SoftmaxParams& params, const LineShare& share) : params_(params), share_(share) {
    share.forEach([&](int64_t, int64_t index) { max_ = math::greater(max_, load(params.x, index)); });
    max_ = share.merge(max_, [](float a, float b) { return math::greater(a, b); });
    total_ = sum([&](int64_t, int64_t index) { return math::exp(shifted(index)); });
    logTotal_ = math::log(total_);
  }

  HC_DEVICE float probability(int64_t index) const { return math::exp(shifted(index)) / total_; }
  HC_DEVICE float logProbability(int64_t index) const { return shifted(index) - logTotal_; }

  template <class Term>
  HC_DEVICE float sum(Term term) const {
    BlockedSum sum;
    share_.forEach([&](int64_t position, int64_t index) { sum.add(term(position, index)); });
    return share_.merge(sum.total(), Plus{});
  }

  template <class Result>
  HC_DEVICE void write(Result result) const {
    share_.forEach(
        [&](int64_t position, int64_t index) { storePack<1>(params_.out, index, {result(position, index)}); });
  }

 private:
  HC_DEVICE float shifted(int64_t index) const { return load(params_.x, index) - max_; }

  const SoftmaxParams& params_;
  const LineShare& share_;
  float max_ = -INFINITY;
  float total_, logTotal_;
};

__global__ void __launch_bounds__(kBlockThreads) softmaxLines(const SoftmaxParams params, const LineTiling tiling) {
  const LineShare share(tiling);
  const SoftmaxLine line(params, share);
  const bool isLog = params.kind == Kind::LogSoftmax;
  if (params.gradient.data == nullptr) {
    return line.write(
        [&](int64_t, int64_t index) { return isLog ? line.logProbability(index) : line.probability(index); });
  }
  const float total = line.sum(
      [&](int64_t, int64_t index) { return load(params.gradient, index) * (isLog ? 1.0f : line.probability(index)); });
  line.write([&](int64_t, int64_t index) {
    const float gradient = load(params.gradient, index);
    const float probability = line.probability(index);
    return isLog ? gradient - probability * total : probability * (gradient - total);
  });
}

__global__ void __launch_bounds__(kBlockThreads, 4)
    crossEntropyLines(const SoftmaxParams params, const LineTiling tiling, RangeFault* fault) {
  const LineShare share(tiling);
  const SoftmaxLine line(params, share);
  const SmoothedLabel target(params, share.line, share.exists(), share.leads(), fault);
  const bool counts = target.counts;
  const float onLabel = target.onLabel, everywhere = target.everywhere;
  const int64_t labelIndex = counts ? share.indexOf(target.label) : 0;
  const auto weightOf = [&](int64_t position) { return SmoothedLabel::weightOf(params, position); };

  if (params.gradient.data != nullptr) {
    const float targetTotal =
        target.total(params, [&] { return line.sum([&](int64_t position, int64_t) { return weightOf(position); }); });
    const float gradient = counts ? load(params.gradient, share.line) : 0.0f;
    return line.write([&](int64_t position, int64_t index) {
      const float excess = line.probability(index) * targetTotal - (index == labelIndex ? onLabel : 0.0f);
      return counts ? gradient * (excess - everywhere * weightOf(position)) : 0.0f;
    });
  }
  const auto weighted = [&](int64_t position, int64_t index) {
    return weightOf(position) * line.logProbability(index);
  };
  const float spread = params.smoothing == 0 ? 0.0f : line.sum(weighted);
  if (!share.leads()) return;
  storePack<1>(params.out, share.line,
               {counts ? 0.0f - onLabel * line.logProbability(labelIndex) - everywhere * spread : 0.0f});
}

}  // namespace

void softmax(CudaContext& context, const SoftmaxParams& params) {
  if (trySoftmaxOfRows(context, params)) return;
  constexpr int kStepsPerThread = 8;
  const LineTiling tiling(params.lines, kStepsPerThread);
  if (params.kind == Kind::CrossEntropy) {
    context.host().noteKernel("softmax.crossEntropy");
    return context.launch(crossEntropyLines, {tiling.blocks()}, params, tiling, context.watchRanges());
  }
  context.host().noteKernel("softmax.lines");
  context.launch(softmaxLines, {tiling.blocks()}, params, tiling);
}

}  // namespace halfcore::cuda
