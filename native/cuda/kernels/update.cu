#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/kernels.h"
#include "math/optimizers.h"

namespace halfcore::cuda {
namespace {

constexpr int kWidth = 4;
constexpr int kBlockElements = 4 * kWidth * kBlockThreads;

// As many tensors as fit a kernel's parameters, so that no list is uploaded.
template <class Tensor>
struct TensorGroup {
  static constexpr int kOtherParameterBytes = 192;
  static constexpr int kCapacity = (kMostParameterBytes - kOtherParameterBytes) / (sizeof(Tensor) + sizeof(int));
  int count, firstPosition;
  int firstBlocks[kCapacity + 1];
  Tensor tensors[kCapacity];

  int blocks() const { return firstBlocks[count]; }

  HC_DEVICE int tensorOfBlock() const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (firstBlocks[middle] <= static_cast<int>(blockIdx.x)) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // Calls visit(index, width) over this thread's share of the block's elements, with the width as a constant.
  template <class Visit>
  HC_DEVICE void forEachPack(int tensor, Visit visit) const {
    const int64_t begin = int64_t{blockIdx.x - firstBlocks[tensor]} * kBlockElements;
    const int64_t end = min(begin + kBlockElements, tensors[tensor].count);
    int64_t index = begin + threadIdx.x * kWidth;
#pragma unroll 1
    for (; index + kWidth <= end; index += kBlockThreads * kWidth) visit(index, std::integral_constant<int, kWidth>{});
#pragma unroll 1
    for (; index < end; ++index) visit(index, std::integral_constant<int, 1>{});
  }
};

template <class Tensor, class Launch>
void forEachGroup(const Tensor* tensors, int64_t count, Launch launch) {
  using Group = TensorGroup<Tensor>;
  for (int64_t first = 0; first < count; first += Group::kCapacity) {
    Group group{static_cast<int>(std::min<int64_t>(Group::kCapacity, count - first)), static_cast<int>(first)};
    for (int tensor = 0; tensor < group.count; ++tensor) {
      group.tensors[tensor] = tensors[first + tensor];
      const auto blocks = static_cast<int>(ceilDiv(group.tensors[tensor].count, kBlockElements));
      group.firstBlocks[tensor + 1] = group.firstBlocks[tensor] + blocks;
    }
    if (group.blocks() > 0) launch(group);
  }
}

HC_DEVICE bool overflowed(const int32_t* firstOverflow) {
  return firstOverflow != nullptr && *firstOverflow != kNoOverflow;
}

// A launch of its own, because every block of a tensor must see the same count.
__global__ void countSteps(const __grid_constant__ TensorGroup<UpdateTensor> group, const int32_t* firstOverflow) {
  if (!overflowed(firstOverflow)) ++*group.tensors[threadIdx.x].steps;
}

__global__ void __launch_bounds__(kBlockThreads)
    updateTensors(const __grid_constant__ TensorGroup<UpdateTensor> group, const UpdateRule given,
                  const ScheduledNumbers numbers, const int32_t* firstOverflow) {
  if (overflowed(firstOverflow)) return;
  const UpdateRule rule = math::scheduled(given, numbers);
  const int position = group.tensorOfBlock();
  const UpdateTensor tensor = group.tensors[position];
  const math::StepFactors factors = math::stepFactors(rule, *tensor.steps);
  const bool isSgd = rule.kind == UpdateRule::Kind::Sgd;

  group.forEachPack(position, [&](int64_t index, auto width) {
    using Values = Pack<width.value>;
    const auto load = [&](const float* data) {
      return data != nullptr ? loadPack<width.value>(floatArray(data), index) : Values{};
    };
    const Values gradient = load(tensor.gradient);
    Values value = load(tensor.value), first = load(tensor.first), second = load(tensor.second);
#pragma unroll
    for (int lane = 0; lane < width.value; ++lane) {
      value[lane] = isSgd ? math::sgdStep(rule, factors, value[lane], gradient[lane], first[lane])
                          : math::adamStep(rule, factors, value[lane], gradient[lane], first[lane], second[lane]);
    }
    storePack(floatArray(tensor.value), index, value);
    if (tensor.rounded.data != nullptr) storePack(tensor.rounded, index, value);
    if (tensor.first != nullptr) storePack(floatArray(tensor.first), index, first);
    if (tensor.second != nullptr) storePack(floatArray(tensor.second), index, second);
  });
}

__global__ void __launch_bounds__(kBlockThreads)
    rescaleTensors(const __grid_constant__ TensorGroup<FloatSpan> group, const float* factor, int32_t* firstOverflow) {
  const int position = group.tensorOfBlock();
  const Array array = floatArray(group.tensors[position].data);
  const float scale = *factor;
  bool finite = true;
  group.forEachPack(position, [&](int64_t index, auto width) {
    auto values = loadPack<width.value>(array, index);
#pragma unroll
    for (int lane = 0; lane < width.value; ++lane) {
      values[lane] *= scale;
      finite &= math::isFinite(values[lane]);
    }
    storePack(array, index, values);
  });
  if (!finite && firstOverflow != nullptr) atomicMin(firstOverflow, group.firstPosition + position);
}

// Sums are kept in float64, where the square of a finite float32 can neither overflow nor vanish.
__global__ void __launch_bounds__(kBlockThreads)
    sumSquares(const __grid_constant__ TensorGroup<FloatSpan> group, double* blockSums) {
  const int position = group.tensorOfBlock();
  const Array array = floatArray(group.tensors[position].data);
  double sum = 0;
  group.forEachPack(position, [&](int64_t index, auto width) {
    const auto values = loadPack<width.value>(array, index);
#pragma unroll
    for (int lane = 0; lane < width.value; ++lane) sum += static_cast<double>(values[lane]) * values[lane];
  });
  sum = mergeLanes(sum, threadIdx.x, kBlockThreads, 1, Plus{});
  if (threadIdx.x == 0) blockSums[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kBlockThreads) rootOfSum(const double* blockSums, int64_t count, float* out) {
  double sum = 0;
  for (int64_t block = threadIdx.x; block < count; block += kBlockThreads) sum += blockSums[block];
  sum = mergeLanes(sum, threadIdx.x, kBlockThreads, 1, Plus{});
  if (threadIdx.x == 0) *out = static_cast<float>(sqrt(sum));
}

}  // namespace

void update(CudaContext& context, const UpdateParams& params) {
  context.host().noteKernel("update.grouped");
  forEachGroup(params.tensors, params.tensorCount, [&](const auto& group) {
    context.launch({"update.steps", 0}, countSteps, {1, group.count}, group, params.firstOverflow);
    context.launch(updateTensors, {group.blocks()}, group, params.rule, params.scheduled, params.firstOverflow);
  });
}

void rescale(CudaContext& context, const RescaleParams& params) {
  context.host().noteKernel("rescale.grouped");
  forEachGroup(params.tensors, params.tensorCount, [&](const auto& group) {
    context.launch(rescaleTensors, {group.blocks()}, group, params.factor, params.firstOverflow);
  });
}

void totalNorm(CudaContext& context, const TotalNormParams& params) {
  context.host().noteKernel("totalNorm.grouped");
  int64_t blocks = 0;
  for (int64_t tensor = 0; tensor < params.tensorCount; ++tensor)
    blocks += ceilDiv(params.tensors[tensor].count, kBlockElements);
  const Scratch blockSums(context.host(), blocks * sizeof(double));
  double* next = blockSums.as<double>();
  forEachGroup(params.tensors, params.tensorCount, [&](const auto& group) {
    context.launch(sumSquares, {group.blocks()}, group, next);
    next += group.blocks();
  });
  context.launch({"totalNorm.root", blockSums.roundTripBytes()}, rootOfSum, {1}, blockSums.as<double>(), blocks,
                 params.out);
}

}  // namespace halfcore::cuda
