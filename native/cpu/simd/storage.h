#pragma once

#include "core/view.h"
#include "cpu/simd/vector.h"

// Vectors to and from memory of a float dtype. `Lanes` is Whole or Part.
namespace halfcore::HC_ISA {

// A dtype that is known when compiling. Where it stands for a DType, branches on it fold away.
template <DType kDType>
struct Known {
  HC_INLINE constexpr operator DType() const { return kDType; }
};

template <class Body>
HC_INLINE void withFloatType(DType dtype, const Body& body) {
  if (dtype == DType::Float32) return body(Known<DType::Float32>{});
  if (dtype == DType::Float16) return body(Known<DType::Float16>{});
  body(Known<DType::BFloat16>{});
}

#ifndef HC_AVX512
// Leaves bfloat16 in the high half of each word.
HC_INLINE Words roundHighHalves(Floats x) {
  const auto bits = Words(x);
  return select(isEqual(x, x), bits + 0x7fff + ((bits >> 16) & 1), allWords(0x7fc00000));
}

HC_INLINE Shorts highHalves(Words words) { return shorten(words >> 16); }
#endif

HC_INLINE Shorts narrowBFloat16(Vec x) { return highHalves(roundHighHalves(x.lanes)); }

// What storing as `dtype` and loading again would give.
HC_INLINE Vec roundTo(DType dtype, Vec x) {
  if (dtype == DType::Float32) return x;
  if (dtype == DType::Float16) return widenFloat16(narrowFloat16(x.lanes));
  return fromWords(roundHighHalves(x.lanes) & 0xffff0000U);
}

template <class Lanes = Whole>
HC_INLINE Vec load(const float* at, Lanes lanes = {}) {
  return fromWords(loadWords(at, lanes));
}

template <class Lanes = Whole>
HC_INLINE void store(float* at, Vec x, Lanes lanes = {}) {
  storeWords(at, wordsOf(x), lanes);
}

template <class Lanes = Whole>
HC_INLINE Vec load(const void* data, DType dtype, int64_t index, Lanes lanes = {}) {
  if (dtype == DType::Float32) return load(static_cast<const float*>(data) + index, lanes);
  const Shorts shorts = loadShorts(static_cast<const uint16_t*>(data) + index, lanes);
  return dtype == DType::Float16 ? Vec(widenFloat16(shorts)) : fromWords(extend(shorts) << 16);
}

template <class Lanes = Whole>
HC_INLINE void store(void* data, DType dtype, int64_t index, Vec x, Lanes lanes = {}) {
  if (dtype == DType::Float32) return store(static_cast<float*>(data) + index, x, lanes);
  const Shorts shorts = dtype == DType::Float16 ? narrowFloat16(x.lanes) : narrowBFloat16(x);
  storeShorts(static_cast<uint16_t*>(data) + index, shorts, lanes);
}

template <class Lanes = Whole>
HC_INLINE Vec load(Array array, int64_t index, Lanes lanes = {}) {
  return load(array.data, array.dtype, index, lanes);
}

template <class Lanes = Whole>
HC_INLINE void store(Array array, int64_t index, Vec x, Lanes lanes = {}) {
  store(array.data, array.dtype, index, x, lanes);
}

// Neighbouring vectors, for one branch on the dtype.

template <int kCount, class Lanes = Whole>
HC_INLINE void loadSeveral(Array array, int64_t index, Vec (&x)[kCount], Lanes lanes = {}) {
  withFloatType(array.dtype, [&](auto dtype) HC_LAMBDA {
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) x[v] = load(array.data, dtype, index + v * kLanes, lanes);
  });
}

template <int kCount, class Lanes = Whole>
HC_INLINE void storeSeveral(Array array, int64_t index, const Vec (&x)[kCount], Lanes lanes = {}) {
  withFloatType(array.dtype, [&](auto dtype) HC_LAMBDA {
    HC_UNROLL
    for (int v = 0; v < kCount; ++v) store(array.data, dtype, index + v * kLanes, x[v], lanes);
  });
}

template <int kCount>
HC_INLINE void roundSeveral(DType dtype, Vec (&x)[kCount]) {
  withFloatType(dtype, [&](auto known) HC_LAMBDA {
    HC_UNROLL
    for (Vec& each : x) each = roundTo(known, each);
  });
}

HC_INLINE Array advance(Array array, int64_t elements) {
  return {static_cast<char*>(array.data) + elements * sizeOf(array.dtype), array.dtype};
}

}  // namespace halfcore::HC_ISA
