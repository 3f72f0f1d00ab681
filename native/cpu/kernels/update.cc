#include "cpu/kernels/kernels.h"
#include "math/optimizers.h"

namespace halfcore::HC_ISA {
namespace {

// Cuts a list of tensors into pieces, so that one job covers them all.
class Pieces {
 public:
  template <class Tensor>
  Pieces(Host& host, const Tensor* tensors, int64_t tensorCount)
      : tensorCount_(tensorCount), starts_(host, (tensorCount + 1) * sizeof(int64_t)) {
    auto* starts = starts_.as<int64_t>();
    starts[0] = 0;
    for (int64_t tensor = 0; tensor < tensorCount; ++tensor) {
      starts[tensor + 1] = starts[tensor] + divideUp(tensors[tensor].count, kElements);
      elements_ += tensors[tensor].count;
    }
  }

  static constexpr int64_t kElements = 4096;
  int64_t count() const { return starts_.as<int64_t>()[tensorCount_]; }

  // Calls body(piece, tensor, first element).
  template <class Body>
  void forEach(const CpuContext& context, const Body& body) const {
    if (count() == 0) return;
    const auto* starts = starts_.as<int64_t>();
    parallelRanges(context, count(), elements_ / count(), [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin, tensor = 0; piece < end; ++piece) {
        while (starts[tensor + 1] <= piece) ++tensor;
        body(piece, tensor, (piece - starts[tensor]) * kElements);
      }
    });
  }

 private:
  int64_t tensorCount_;
  int64_t elements_ = 0;
  Scratch starts_;
};

void updatePiece(const UpdateRule rule, const UpdateTensor tensor, int64_t first) {
  const math::StepFactors factors = math::stepFactors(rule, *tensor.steps);
  forEachVector(least(Pieces::kElements, tensor.count - first), [&](int64_t offset, auto lanes) HC_LAMBDA {
    const int64_t i = first + offset;
    const Vec gradient = load(tensor.gradient + i, lanes);
    Vec value = load(tensor.value + i, lanes);
    Vec firstMoment = tensor.first != nullptr ? load(tensor.first + i, lanes) : 0.0f;
    if (rule.kind == UpdateRule::Kind::Sgd) {
      value = math::sgdStep(rule, factors, value, gradient, firstMoment);
    } else {
      Vec secondMoment = load(tensor.second + i, lanes);
      value = math::adamStep(rule, factors, value, gradient, firstMoment, secondMoment);
      store(tensor.second + i, secondMoment, lanes);
    }
    if (tensor.first != nullptr) store(tensor.first + i, firstMoment, lanes);
    store(tensor.value + i, value, lanes);
    if (tensor.rounded.data != nullptr) store(tensor.rounded, i, value, lanes);
  });
}

// Returns whether every product is finite.
bool rescalePiece(float* data, int64_t count, float factor) {
  Vec poison = 0.0f;
  forEachVector(count, [&](int64_t i, auto lanes) HC_LAMBDA {
    const Vec product = load(data + i, lanes) * factor;
    poison = poison + product * 0.0f;
    store(data + i, product, lanes);
  });
  return bitsOf(math::isNan(poison)) == 0;
}

// In float64, where no square of a float32 overflows or vanishes.
double sumOfSquares(const float* data, int64_t count) {
  // Short enough for a register.
  constexpr int kHalf = kLanes / 2;
  using HalfFloats = float __attribute__((vector_size(sizeof(Floats) / 2)));
  using Doubles = double __attribute__((vector_size(sizeof(Floats))));
  Doubles sums[4] = {};
  int64_t i = 0;
  for (; i + 4 * kHalf <= count; i += 4 * kHalf) {
    HC_UNROLL
    for (int64_t v = 0; v < 4; ++v) {
      HalfFloats narrow;
      __builtin_memcpy(&narrow, data + i + v * kHalf, sizeof narrow);
      const Doubles wide = __builtin_convertvector(narrow, Doubles);
      sums[v] += wide * wide;
    }
  }
  double total = 0;
  for (; i < count; ++i) total += double{data[i]} * data[i];
  for (int lane = 0; lane < kHalf; ++lane) total += (sums[0][lane] + sums[1][lane]) + (sums[2][lane] + sums[3][lane]);
  return total;
}

}  // namespace

void update(const CpuContext& context, const UpdateParams& params) {
  context.host.noteKernel(params.rule.kind == UpdateRule::Kind::Sgd ? "update.sgd" : "update.adam");
  if (params.firstOverflow != nullptr && *params.firstOverflow != kNoOverflow) return;
  const Pieces pieces(context.host, params.tensors, params.tensorCount);
  for (int64_t tensor = 0; tensor < params.tensorCount; ++tensor) ++*params.tensors[tensor].steps;
  pieces.forEach(context, [&](int64_t, int64_t tensor, int64_t first) {
    updatePiece(math::scheduled(params.rule, params.scheduled), params.tensors[tensor], first);
  });
}

void rescale(const CpuContext& context, const RescaleParams& params) {
  context.host.noteKernel("rescale.pieces");
  const Pieces pieces(context.host, params.tensors, params.tensorCount);
  const float factor = *params.factor;
  pieces.forEach(context, [&](int64_t, int64_t tensor, int64_t first) {
    const FloatSpan span = params.tensors[tensor];
    const bool isFinite = rescalePiece(span.data + first, least(Pieces::kElements, span.count - first), factor);
    if (isFinite || params.firstOverflow == nullptr) return;
    int32_t seen = kNoOverflow;
    while (tensor < seen && !__atomic_compare_exchange_n(params.firstOverflow, &seen, static_cast<int32_t>(tensor),
                                                         false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  });
}

void totalNorm(const CpuContext& context, const TotalNormParams& params) {
  context.host.noteKernel("totalNorm.pieces");
  const Pieces pieces(context.host, params.tensors, params.tensorCount);
  const Scratch memory(context.host, pieces.count() * sizeof(double));
  auto* sums = memory.as<double>();
  pieces.forEach(context, [&](int64_t piece, int64_t tensor, int64_t first) {
    const FloatSpan span = params.tensors[tensor];
    sums[piece] = sumOfSquares(span.data + first, least(Pieces::kElements, span.count - first));
  });
  double total = 0;
  for (int64_t piece = 0; piece < pieces.count(); ++piece) total += sums[piece];
  *params.out = static_cast<float>(__builtin_sqrt(total));
}

}  // namespace halfcore::HC_ISA
