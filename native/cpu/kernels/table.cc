#include "cpu/kernels/gemm/encoding.h"
#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {
namespace {

constexpr int kPeakChains = kRegisters * 3 / 4;

// Independent chains of multiply-adds that never touch memory.
template <bool kPairs>
void spinMultipliers(int64_t iterations) {
  static volatile const float kOpaqueZero = 0;
  const Vec factor = static_cast<float>(kOpaqueZero);
  Vec sums[kPeakChains];
  HC_UNROLL
  for (Vec& sum : sums) sum = static_cast<float>(kOpaqueZero);
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    HC_UNROLL
    for (Vec& sum : sums) sum = accumulate<kPairs>(sum, factor, sum);
  }
  Vec total = 0.0f;
  HC_UNROLL
  for (const Vec& sum : sums) total = total + sum;
  [[maybe_unused]] volatile const float result = total.lanes[0];
}

double runPeakLoop(const Context& context, DType dtype, int64_t iterations) {
  const bool pairs = encodingOf(context, dtype).pairs;
  parallelTasks(context, context.threads,
                [&](int64_t, int) { (pairs ? spinMultipliers<kHasPairs> : spinMultipliers<false>)(iterations); });
  return static_cast<double>(iterations) * context.threads * kPeakChains * kLanes * (pairs ? 4 : 2);
}

}  // namespace

const KernelTable kKernels = {map,         generate,     reduce, softmax, resample, matmul,  conv,      normMoments,
                              normForward, normBackward, nms,    boxIou,  update,   rescale, totalNorm, runPeakLoop};

}  // namespace halfcore::HC_ISA
