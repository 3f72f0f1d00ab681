// The formulas and conversions of math/, one to a function, for fused kernels to paste together at run time. This file
// is compiled only as far as PTX. There #0 stands for the register of a snippet's result, and #1 on for its operands.
// nvcc would refuse those, so their lines are comments that begin with "//>", which fused/snippets.cc uncovers.
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/map/formula.cuh"

namespace halfcore::cuda {
namespace {

template <class T, int kNumber>
HC_DEVICE T operand() {
  if constexpr (sizeof(T) == 8) {
    uint64_t bits;
    asm("//> mov.b64 %0, #%1;" : "=l"(bits) : "n"(kNumber));
    return bits;
  } else if constexpr (std::is_same_v<T, float>) {
    float value;
    asm("//> mov.b32 %0, #%1;" : "=f"(value) : "n"(kNumber));
    return value;
  } else {
    uint32_t bits;
    asm("//> mov.b32 %0, #%1;" : "=r"(bits) : "n"(kNumber));
    return bits;
  }
}

HC_DEVICE void give(float value) { asm volatile("//> mov.b32 #0, %0;" ::"f"(value)); }
HC_DEVICE void give(uint32_t bits) { asm volatile("//> mov.b32 #0, %0;" ::"r"(bits)); }
HC_DEVICE void give(int64_t value) { asm volatile("//> mov.b64 #0, %0;" ::"l"(value)); }

// The bits that a map stores for a value, extended with zeros to 32 if they are fewer.
template <DType kDType, class Value>
HC_DEVICE void giveStored(Value value) {
  constexpr int kBytes = sizeOf(kDType);
  using Narrow = std::conditional_t<kBytes == 1, uint8_t, uint16_t>;
  using Wide = std::conditional_t<kDType == DType::Float32, float, std::conditional_t<kBytes == 4, int32_t, int64_t>>;
  std::conditional_t<(kBytes < 4), Narrow, Wide> element;
  if constexpr (std::is_same_v<Value, float>) {
    math::storeFloat(&element, kDType, 0, value);
  } else {
    math::storeInteger(&element, kDType, 0, value);
  }
  if constexpr (kDType == DType::Float32 || kDType == DType::Int64) {
    give(element);
  } else {
    give(static_cast<uint32_t>(element));
  }
}

}  // namespace

#define HC_SNIPPET(name, ...) \
  extern "C" __global__ void name() { __VA_ARGS__; }

#define HC_FLOAT_FORMULA(name, inputs, expression)                                                             \
  HC_SNIPPET(float_##name,                                                                                     \
             give(evaluate<math::Formula::name>(operand<float, 1>(), operand<float, 2>(), operand<float, 3>(), \
                                                {operand<float, 4>(), operand<float, 5>()})))
HC_FORMULAS(HC_FLOAT_FORMULA)

#define HC_INTEGER_FORMULA(name, expression)                                                     \
  HC_SNIPPET(integer_##name, give(math::applyInteger(math::Formula::name, operand<int64_t, 1>(), \
                                                     operand<int64_t, 2>(), operand<int64_t, 3>())))
HC_INTEGER_FORMULAS(HC_INTEGER_FORMULA)

#define HC_STORES(dtype)                                                    \
  HC_SNIPPET(floatTo##dtype, giveStored<DType::dtype>(operand<float, 1>())) \
  HC_SNIPPET(integerTo##dtype, giveStored<DType::dtype>(operand<int64_t, 1>()))
HC_STORES(Float16)
HC_STORES(BFloat16)
HC_STORES(Float32)
HC_STORES(Int32)
HC_STORES(Int64)
HC_STORES(UInt8)
HC_STORES(Bool)

#define HC_PAIRS(dtype)                                                                               \
  HC_SNIPPET(pairOf##dtype, give(narrowPair(operand<float, 1>(), operand<float, 2>(), DType::dtype))) \
  HC_SNIPPET(low##dtype, give(widenPair(operand<uint32_t, 1>(), DType::dtype).x))                     \
  HC_SNIPPET(high##dtype, give(widenPair(operand<uint32_t, 1>(), DType::dtype).y))
HC_PAIRS(Float16)
HC_PAIRS(BFloat16)

}  // namespace halfcore::cuda
