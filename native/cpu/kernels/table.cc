#include "cpu/kernels/gemm/encoding.h"
#include "cpu/kernels/kernels.h"
#include "cpu/scalar/kernels.h"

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

double runPeakLoop(const CpuContext& context, DType dtype, int64_t iterations) {
  const bool pairs = encodingOf(context, dtype).pairs;
  parallelTasks(context, context.threads,
                [&](int64_t, int) { (pairs ? spinMultipliers<kHasPairs> : spinMultipliers<false>)(iterations); });
  return static_cast<double>(iterations) * context.threads * kPeakChains * kLanes * (pairs ? 4 : 2);
}

}  // namespace

// These gain nothing from wide float vectors, and are compiled once.
void scan(const CpuContext& context, const ScanParams& params) { scalar::scan(context, params); }
void compact(const CpuContext& context, const CompactParams& params) { scalar::compact(context, params); }
void sort(const CpuContext& context, const SortParams& params) { scalar::sort(context, params); }
void gather(const CpuContext& context, const GatherParams& params) { scalar::gather(context, params); }
void scatter(const CpuContext& context, const ScatterParams& params) { scalar::scatter(context, params); }
void userKernel(const CpuContext& context, const UserKernelParams& params) { scalar::userKernel(context, params); }

#define HC_ENTRY(name, Name) name,
const KernelTable kKernels = {HC_FAMILIES(HC_ENTRY) runPeakLoop};
#undef HC_ENTRY

}  // namespace halfcore::HC_ISA
