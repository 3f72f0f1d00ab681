#include <algorithm>

#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/fused/fused.h"
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/map/dense.h"
#include "cuda/kernels/map/formula.cuh"

namespace halfcore::cuda {
namespace {

using math::Formula;

constexpr int kOperands = 1 + kMaxMapInputs;  // The output comes first.
constexpr int64_t kMostElements = int64_t{1} << 30;

// Dims run from the fastest to the slowest, and the fastest counts packs.
struct MapArgs {
  Formula formula;
  Coefficients coefficients;
  int rank, packs;
  Divider sizes[kMaxRank];
  int64_t strides[kMaxRank][kOperands];
  Array operands[kOperands];
  float floatConstants[kOperands];
  int64_t integerConstants[kOperands];
};

struct Offsets {
  int64_t of[kOperands];
};

HC_DEVICE Offsets locate(const MapArgs& args, int pack) {
  Offsets offsets{};
#pragma unroll 1
  for (int dim = 0; dim < args.rank; ++dim) {
    const int coordinate = peel(pack, args.sizes[dim]);
#pragma unroll
    for (int operand = 0; operand < kOperands; ++operand)
      offsets.of[operand] += coordinate * args.strides[dim][operand];
  }
  return offsets;
}

// Formulas so long that a copy for each lane would only cost build time.
HC_INLINE constexpr bool isLong(Formula formula) {
  using enum Formula;
  return formula == floorDiv || formula == remainder || formula == modulusGradient || formula == pow ||
         formula == baseGradient || formula == exponentGradient || formula == sin || formula == cos ||
         formula == sinGradient || formula == cosGradient || formula == focalLoss || formula == focalLossGradient ||
         formula == focalTargetGradient;
}

// Leaves the result in `a`.
template <Formula kFormula, int kLanes>
HC_DEVICE void applyToLanes(Pack<kLanes>& a, Pack<kLanes>& b, Pack<kLanes>& c, Coefficients k) {
  if constexpr (isLong(kFormula)) {
#pragma unroll 1
    for (int turn = 0; turn < kLanes; ++turn) {
      // Registers cannot be indexed, so the lanes rotate past the formula.
      const float result = evaluate<kFormula>(a[0], b[0], c[0], k);
#pragma unroll
      for (int lane = 1; lane < kLanes; ++lane) a[lane - 1] = a[lane], b[lane - 1] = b[lane], c[lane - 1] = c[lane];
      a[kLanes - 1] = result;
    }
  } else {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) a[lane] = evaluate<kFormula>(a[lane], b[lane], c[lane], k);
  }
}

template <int kLanes>
HC_DEVICE void applyFormula(const MapArgs& args, Pack<kLanes>& a, Pack<kLanes>& b, Pack<kLanes>& c) {
  switch (args.formula) {
#define HC_CASE(name, inputs, expression) \
  case Formula::name:                     \
    return applyToLanes<Formula::name>(a, b, c, args.coefficients);
    HC_FORMULAS(HC_CASE)
#undef HC_CASE
  }
}

HC_INLINE bool isByte(DType dtype) { return sizeOf(dtype) == 1; }

// An input of the packed kernel is a constant, one element for the whole pack, or a pack of floats or bytes.
template <int kWidth>
class PackedInput {
 public:
  HC_DEVICE PackedInput(const MapArgs& args, int operand, const Offsets& offsets)
      : array_(args.operands[operand]), repeats_(array_.data == nullptr || args.strides[0][operand] == 0) {
    const int64_t offset = offsets.of[operand];
    if (repeats_) {
      const bool isConstant = array_.data == nullptr;
      raw_.words[0] = __float_as_uint(isConstant ? args.floatConstants[operand]
                                                 : math::loadFloat(array_.data, array_.dtype, offset));
    } else if (isByte(array_.dtype)) {
      loadWords<kWidth / 4>(static_cast<const uint8_t*>(array_.data) + offset, raw_.words);
    } else {
      raw_ = fetchPack<kWidth>(array_, offset);
    }
  }

  HC_DEVICE Pack<kWidth> widen() const {
    if (repeats_) return packOf<kWidth>([&](int) { return __uint_as_float(raw_.words[0]); });
    if (!isByte(array_.dtype)) return widenPack(raw_, array_.dtype);
    return packOf<kWidth>([&](int lane) { return static_cast<float>(raw_.words[lane / 4] >> (lane % 4 * 8) & 0xff); });
  }

 private:
  Array array_;
  bool repeats_;
  RawPack<kWidth> raw_{};
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) mapPacks(const __grid_constant__ MapArgs args) {
  const int pack = static_cast<int>(itemIndex());
  if (pack >= args.packs) return;
  const Offsets offsets = locate(args, pack);
  const PackedInput<kWidth> first(args, 1, offsets), second(args, 2, offsets), third(args, 3, offsets);
  Pack<kWidth> a = first.widen(), b = second.widen(), c = third.widen();
  applyFormula(args, a, b, c);

  const Array out = args.operands[0];
  if (out.dtype != DType::Bool) return storePack(out, offsets.of[0], a);
  uint32_t flags[kWidth / 4] = {};
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) flags[lane / 4] |= (a[lane] != 0 ? 1 : 0) << (lane % 4 * 8);
  storeWords<kWidth / 4>(static_cast<uint8_t*>(out.data) + offsets.of[0], flags);
}

__global__ void __launch_bounds__(kBlockThreads) mapElements(const __grid_constant__ MapArgs args) {
  const int element = static_cast<int>(itemIndex());
  if (element >= args.packs) return;
  const Offsets offsets = locate(args, element);
  const auto load = [&](int operand) {
    const Array in = args.operands[operand];
    return Pack<1>{in.data == nullptr ? args.floatConstants[operand]
                                      : math::loadFloat(in.data, in.dtype, offsets.of[operand])};
  };
  Pack<1> a = load(1), b = load(2), c = load(3);
  applyFormula(args, a, b, c);
  math::storeFloat(args.operands[0].data, args.operands[0].dtype, offsets.of[0], a[0]);
}

__global__ void __launch_bounds__(kBlockThreads) mapIntegers(const __grid_constant__ MapArgs args) {
  const int element = static_cast<int>(itemIndex());
  if (element >= args.packs) return;
  const Offsets offsets = locate(args, element);
  const auto load = [&](int operand) {
    const Array in = args.operands[operand];
    return in.data == nullptr ? args.integerConstants[operand]
                              : math::loadInteger(in.data, in.dtype, offsets.of[operand]);
  };
  const int64_t result = math::applyInteger(args.formula, load(1), load(2), load(3));
  math::storeInteger(args.operands[0].data, args.operands[0].dtype, offsets.of[0], result);
}

constexpr int kSide = kWarpSize;

// A copy between two layouts. Dim 0 is contiguous in the output and dim 1 in the input, and both count squares, which
// turn in shared memory so that reads and writes are both coalesced.
__global__ void __launch_bounds__(kBlockThreads)
    copySquares(const __grid_constant__ MapArgs args, int width, int height) {
  __shared__ float square[kSide][kSide + 1];
  const Offsets offsets = locate(args, blockIdx.x);
  int block = blockIdx.x;
  const int columns = min(kSide, width - peel(block, args.sizes[0]) * kSide);
  const int rows = min(kSide, height - peel(block, args.sizes[1]) * kSide);
  const int lane = laneIndex();
  constexpr int kWarps = kBlockThreads / kWarpSize;
  RawPack<1> fetched[kSide / kWarps] = {};
#pragma unroll
  for (int turn = 0; turn < kSide / kWarps; ++turn) {
    const int column = turn * kWarps + threadIdx.x / kWarpSize;
    if (column < columns && lane < rows)
      fetched[turn] = fetchPack<1>(args.operands[1], offsets.of[1] + column * (args.strides[0][1] / kSide) + lane);
  }
#pragma unroll
  for (int turn = 0; turn < kSide / kWarps; ++turn) {
    square[turn * kWarps + threadIdx.x / kWarpSize][lane] = widenPack(fetched[turn], args.operands[1].dtype)[0];
  }
  __syncthreads();
  for (int row = threadIdx.x / kWarpSize; row < rows && lane < columns; row += kWarps) {
    storePack<1>(args.operands[0], offsets.of[0] + row * (args.strides[1][0] / kSide) + lane, {square[lane][row]});
  }
}

// The operands that are in memory.
template <class Params, class Visit>
void forEachView(Params& params, Visit visit) {
  visit(params.out, 0);
  for (int input = 0; input < params.arity; ++input) {
    if (params.inputs[input].view.data != nullptr) visit(params.inputs[input].view, input + 1);
  }
}

// 16 bytes of the widest operand, if every operand's rows are whole aligned packs.
int packWidth(const MapParams& params) {
  const int last = params.extents.rank - 1;
  if (params.integer || params.out.strides[last] != 1 || params.out.dtype == DType::UInt8) return 1;
  for (const int width : {8, 4}) {
    bool fits = params.extents.sizes[last] % width == 0;
    forEachView(params, [&](const Strided& view, int) {
      if (view.strides[last] == 0) return;
      const int bytes = width * sizeOf(view.dtype);
      fits &= view.strides[last] == 1 && (isFloat(view.dtype) || isByte(view.dtype));
      fits &= bytes <= kVectorBytes && isAligned(view.data, bytes);
      for (int dim = 0; dim < last; ++dim) fits &= view.strides[dim] % width == 0;
    });
    if (fits) return width;
  }
  return 1;
}

// A thread or a block takes `width` elements of the fastest dim, and `height` of the next.
MapArgs argsOf(const MapParams& params, int width, int height) {
  const int rank = params.extents.rank;
  MapArgs args{static_cast<Formula>(params.formula), params.coefficients, rank, 1};
  for (int dim = 0; dim < rank; ++dim) {
    const int step = dim == 0 ? width : (dim == 1 ? height : 1);
    args.sizes[dim] = Divider(ceilDiv(params.extents.sizes[rank - 1 - dim], step));
    args.packs *= args.sizes[dim].divisor();
    forEachView(params, [&](const Strided& view, int operand) {
      args.operands[operand] = {view.data, view.dtype};
      args.strides[dim][operand] = view.strides[rank - 1 - dim] * step;
    });
  }
  for (int input = 0; input < params.arity; ++input) {
    args.floatConstants[input + 1] = static_cast<float>(params.inputs[input].constant);
    args.integerConstants[input + 1] = math::truncate(params.inputs[input].constant, INT64_MAX);
  }
  return args;
}

// For a copy of floats that is worth turning in squares, the dim along which the input is contiguous. Otherwise -1.
int turnedDim(const MapParams& params) {
  constexpr int kShortestSide = 8;
  const Strided& in = params.inputs[0].view;
  const int last = params.extents.rank - 1;
  const bool copiesFloats = static_cast<Formula>(params.formula) == Formula::copy && in.data != nullptr &&
                            isFloat(in.dtype) && isFloat(params.out.dtype);
  if (!copiesFloats || params.out.strides[last] != 1 || in.strides[last] <= 1 ||
      params.extents.sizes[last] < kShortestSide)
    return -1;
  for (int dim = 0; dim < last; ++dim) {
    if (in.strides[dim] == 1 && params.extents.sizes[dim] >= kShortestSide) return dim;
  }
  return -1;
}

void launchSquares(CudaContext& context, MapParams params, int dim) {
  const int next = params.extents.rank - 2;
  int64_t* sizes = params.extents.sizes;
  std::swap(sizes[dim], sizes[next]);
  forEachView(params, [&](Strided& view, int) { std::swap(view.strides[dim], view.strides[next]); });
  const MapArgs args = argsOf(params, kSide, kSide);
  context.host().noteKernel("map.transpose");
  context.launch(copySquares, {args.packs}, args, static_cast<int>(sizes[next + 1]), static_cast<int>(sizes[next]));
}

void launchMap(CudaContext& context, const MapParams& params) {
  if (const int dim = turnedDim(params); dim >= 0) return launchSquares(context, params, dim);
  const int width = packWidth(params);
  const MapArgs args = argsOf(params, width, 1);
  context.host().noteKernel(params.integer ? "map.integer" : (width == 1 ? "map.scalar" : "map.vector"));
  const auto floatKernel = width == 8 ? mapPacks<8> : (width == 4 ? mapPacks<4> : mapElements);
  context.launch(params.integer ? mapIntegers : floatKernel, threadsFor(args.packs), args);
}

void mapInTwo(CudaContext& context, const MapParams& params, int dim, int64_t cut) {
  MapParams part = params;
  part.extents.sizes[dim] = cut;
  map(context, part);
  part.extents.sizes[dim] = params.extents.sizes[dim] - cut;
  forEachView(part, [&](Strided& view, int) {
    view.data = static_cast<char*>(view.data) + cut * view.strides[dim] * sizeOf(view.dtype);
  });
  map(context, part);
}

}  // namespace

void map(CudaContext& context, const MapParams& params) {
  constexpr int kWidestPack = 8;
  constexpr int64_t kWorthASecondLaunch = 1 << 18;
  const Extents& extents = params.extents;
  if (extents.count() > kMostElements) {
    // Kernels count elements in 32 bits.
    const int dim = static_cast<int>(std::max_element(extents.sizes, extents.sizes + extents.rank) - extents.sizes);
    return mapInTwo(context, params, dim, int64_t{1} << (ceilLog2(extents.sizes[dim]) - 1));
  }
  if (turnedDim(params) < 0 && (tryMapDense(context, params) || tryMapGenerated(context, params))) return;
  if (extents.rank == 1 && extents.sizes[0] > kWorthASecondLaunch && extents.sizes[0] % kWidestPack != 0) {
    return mapInTwo(context, params, 0, extents.sizes[0] / kWidestPack * kWidestPack);
  }
  launchMap(context, params);
}

}  // namespace halfcore::cuda
