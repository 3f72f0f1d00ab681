// The strided kernels read strides and dtypes at run time, which takes more instructions than an H100 can issue while
// its memory delivers the bytes. The maps that carry most of a network's traffic come here instead.
#include "cuda/kernels/map/dense.h"

#include <algorithm>

#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/map/formula.cuh"

namespace halfcore::cuda {
namespace {

using math::Formula;

constexpr int kInputs = 2;
constexpr int kThreadElements = 16;

HC_INLINE constexpr bool isUsual(Formula formula) {
  using enum Formula;
  return formula == copy || formula == add || formula == sub || formula == mul || formula == relu ||
         formula == reluGradient || formula == leakyRelu || formula == leakyReluGradient || formula == silu ||
         formula == siluGradient;
}

HC_INLINE constexpr int packWidth(DType in, DType out) { return kVectorBytes / sizeOf(isHalf(in) ? out : in); }

struct DenseArgs {
  Formula formula;
  Coefficients coefficients;
  int packs;
  void* inputs[kInputs];  // Null for a constant.
  float constants[kInputs];
  void* out;
};

using Values = Pack<kThreadElements>;

// Leaves the result in `a`.
HC_DEVICE void applyUsualFormula(const DenseArgs& args, Values& a, const Values& b) {
#define HC_CASE(name, inputs, expression)                                                          \
  if constexpr (isUsual(Formula::name)) {                                                          \
    if (args.formula == Formula::name) {                                                           \
      a = packOf<kThreadElements>(                                                                 \
          [&](int at) { return evaluate<Formula::name>(a[at], b[at], 0.0f, args.coefficients); }); \
      return;                                                                                      \
    }                                                                                              \
  }
  HC_FORMULAS(HC_CASE)
#undef HC_CASE
}

// Only a copy has two dtypes.
template <DType kIn, DType kOut>
__global__ void __launch_bounds__(kBlockThreads) mapDense(const DenseArgs args) {
  constexpr int kWidth = packWidth(kIn, kOut);
  constexpr int kTurns = kThreadElements / kWidth;
  constexpr int kArity = kIn == kOut ? kInputs : 1;
  const int first = blockIdx.x * kTurns * kBlockThreads + threadIdx.x;
  const auto exists = [&](int turn) { return first + turn * kBlockThreads < args.packs; };
  const auto indexOf = [&](int turn) { return (int64_t{first} + turn * kBlockThreads) * kWidth; };

  RawPack<kWidth> raw[kArity][kTurns] = {};
#pragma unroll
  for (int input = 0; input < kArity; ++input) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (args.inputs[input] != nullptr && exists(turn))
        raw[input][turn] = fetchPack<kWidth>({args.inputs[input], kIn}, indexOf(turn));
    }
  }
  const auto valuesOf = [&](int input) {
    if (args.inputs[input] == nullptr) return packOf<kThreadElements>([&](int) { return args.constants[input]; });
    return packOf<kThreadElements>([&](int at) { return widenPack(raw[input][at / kWidth], kIn)[at % kWidth]; });
  };
  Values values = valuesOf(0);
  if constexpr (kIn == kOut) applyUsualFormula(args, values, valuesOf(1));

#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    if (!exists(turn)) return;
    storePack({args.out, kOut}, indexOf(turn), packOf<kWidth>([&](int lane) { return values[turn * kWidth + lane]; }));
  }
}

template <DType kIn, DType kOut>
void launchDense(CudaContext& context, const MapParams& params) {
  const int64_t count = params.extents.sizes[0];
  DenseArgs args{.formula = static_cast<Formula>(params.formula),
                 .coefficients = params.coefficients,
                 .packs = static_cast<int>(count / packWidth(kIn, kOut)),
                 .out = params.out.data};
  for (int input = 0; input < params.arity; ++input) {
    args.inputs[input] = params.inputs[input].view.data;
    args.constants[input] = static_cast<float>(params.inputs[input].constant);
  }
  context.host().noteKernel("map.dense");
  context.launch(mapDense<kIn, kOut>, threadsFor(ceilDiv(count, kThreadElements)), args);
}

}  // namespace

bool tryMapDense(CudaContext& context, const MapParams& params) {
  const auto formula = static_cast<Formula>(params.formula);
  const Strided& first = params.inputs[0].view;
  const DType out = params.out.dtype;
  const DType in = formula == Formula::copy && first.data != nullptr ? first.dtype : out;
  const bool hasKernel = isFloat(in) && isFloat(out) && (in == out || isHalf(in) != isHalf(out));
  if (!hasKernel || !isUsual(formula) || params.extents.rank != 1) return false;

  const int width = packWidth(in, out);
  const auto isRun = [&](const Strided& view, DType dtype) {
    return view.dtype == dtype && view.strides[0] == 1 && isAligned(view.data, width * sizeOf(dtype));
  };
  const bool inputsAreRuns = std::all_of(params.inputs, params.inputs + params.arity, [&](const MapInput& input) {
    return input.view.data == nullptr || isRun(input.view, in);
  });
  if (!inputsAreRuns || !isRun(params.out, out) || params.extents.sizes[0] % width != 0) return false;

  withFloatType(isHalf(in) ? in : out, [&](auto narrowest) {
    if (in == out) return launchDense<narrowest.value, narrowest.value>(context, params);
    if (isHalf(in)) return launchDense<narrowest.value, DType::Float32>(context, params);
    launchDense<DType::Float32, narrowest.value>(context, params);
  });
  return true;
}

}  // namespace halfcore::cuda
