#pragma once

#include "cuda/kernels/common/threads.cuh"
#include "cuda/ptx/convert.cuh"
#include "math/activation.h"

namespace halfcore::cuda {

// Neighbouring float elements that one thread moves at once: 1, 4 or 8, at an index that is a multiple of that.
// A dtype that is known at compile time leaves none of the branches below.

template <int kWidth>
struct Pack {
  float values[kWidth];

  HC_DEVICE float& operator[](int lane) { return values[lane]; }
  HC_DEVICE float operator[](int lane) const { return values[lane]; }
};

// A pack as it was stored. Fetching several before widening any keeps their loads in flight together.
template <int kWidth>
struct RawPack {
  uint32_t words[kWidth];
};

template <int kWords>
HC_DEVICE void loadWords(const void* source, uint32_t* words) {
  if constexpr (kWords == 1) {
    words[0] = *static_cast<const uint32_t*>(source);
  } else if constexpr (kWords == 2) {
    const uint2 vector = *static_cast<const uint2*>(source);
    words[0] = vector.x, words[1] = vector.y;
  } else {
    const uint4 vector = *static_cast<const uint4*>(source);
    words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
    if constexpr (kWords > 4) loadWords<kWords - 4>(static_cast<const uint4*>(source) + 1, words + 4);
  }
}

template <int kWords>
HC_DEVICE void storeWords(void* target, const uint32_t* words) {
  if constexpr (kWords == 1) {
    *static_cast<uint32_t*>(target) = words[0];
  } else if constexpr (kWords == 2) {
    *static_cast<uint2*>(target) = make_uint2(words[0], words[1]);
  } else {
    *static_cast<uint4*>(target) = make_uint4(words[0], words[1], words[2], words[3]);
    if constexpr (kWords > 4) storeWords<kWords - 4>(static_cast<uint4*>(target) + 1, words + 4);
  }
}

HC_DEVICE float2 widenPair(uint32_t word, DType dtype) {
  if (dtype == DType::Float16) return ptx::widenFloat16Pair(word);
  return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000)};
}

HC_DEVICE uint32_t narrowPair(float low, float high, DType dtype) {
  return dtype == DType::Float16 ? ptx::narrowFloat16Pair(low, high) : ptx::narrowBFloat16Pair(low, high);
}

template <int kWidth>
HC_DEVICE RawPack<kWidth> fetchPack(Array array, int64_t index) {
  RawPack<kWidth> raw{};
  if (array.dtype == DType::Float32) {
    loadWords<kWidth>(static_cast<const float*>(array.data) + index, raw.words);
  } else if constexpr (kWidth == 1) {
    raw.words[0] = static_cast<const uint16_t*>(array.data)[index];
  } else {
    loadWords<kWidth / 2>(static_cast<const uint16_t*>(array.data) + index, raw.words);
  }
  return raw;
}

template <int kWidth, class ValueOf>
HC_DEVICE Pack<kWidth> packOf(ValueOf valueOf) {
  Pack<kWidth> pack;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) pack[lane] = valueOf(lane);
  return pack;
}

template <int kWidth>
HC_DEVICE Pack<kWidth> widenPack(const RawPack<kWidth>& raw, DType dtype) {
  const auto widenHalves = [&](DType half) {
    return packOf<kWidth>([&](int lane) {
      const float2 pair = widenPair(raw.words[lane / 2], half);
      return lane % 2 == 0 ? pair.x : pair.y;
    });
  };
  if (dtype == DType::Float16) return widenHalves(DType::Float16);
  if (dtype == DType::BFloat16) return widenHalves(DType::BFloat16);
  return packOf<kWidth>([&](int lane) { return __uint_as_float(raw.words[lane]); });
}

template <int kWidth>
HC_DEVICE Pack<kWidth> loadPack(Array array, int64_t index) {
  return widenPack(fetchPack<kWidth>(array, index), array.dtype);
}

template <int kWidth>
HC_DEVICE void storePack(Array array, int64_t index, const Pack<kWidth>& pack) {
  if constexpr (kWidth == 1) {
    math::storeRounded(array.data, array.dtype, index, pack[0]);
  } else {
    uint32_t words[kWidth];
    const auto storeHalves = [&](DType half) {
#pragma unroll
      for (int pair = 0; pair < kWidth / 2; ++pair) words[pair] = narrowPair(pack[2 * pair], pack[2 * pair + 1], half);
      storeWords<kWidth / 2>(static_cast<uint16_t*>(array.data) + index, words);
    };
    if (array.dtype == DType::Float16) return storeHalves(DType::Float16);
    if (array.dtype == DType::BFloat16) return storeHalves(DType::BFloat16);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) words[lane] = __float_as_uint(pack[lane]);
    storeWords<kWidth>(static_cast<float*>(array.data) + index, words);
  }
}

// What storing a pack and loading it again would give.
template <int kWidth>
HC_DEVICE Pack<kWidth> roundPack(const Pack<kWidth>& pack, DType dtype) {
  const auto roundToHalves = [&](DType half) {
    RawPack<kWidth> raw{};
#pragma unroll
    for (int lane = 0; lane < kWidth; lane += 2)
      raw.words[lane / 2] = narrowPair(pack[lane], pack[(lane + 1) % kWidth], half);
    return widenPack(raw, half);
  };
  if (dtype == DType::Float16) return roundToHalves(DType::Float16);
  return dtype == DType::BFloat16 ? roundToHalves(DType::BFloat16) : pack;
}

template <int kWidth>
HC_DEVICE void addPack(Pack<kWidth>& sum, const Pack<kWidth>& term) {
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) sum[lane] += term[lane];
}

// Bit i says that lane i is positive.
template <int kWidth>
HC_DEVICE uint32_t positiveBits(const Pack<kWidth>& pack) {
  uint32_t bits = 0;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) bits |= pack[lane] > 0 ? 1 << lane : 0;
  return bits;
}

HC_INLINE Array floatArray(const float* data) { return {const_cast<float*>(data), DType::Float32}; }

// Calls `body` with an activation whose kind is a constant, so that a loop in it branches once and not for each value.
template <class Body>
HC_DEVICE void withActivation(Activation activation, Body body) {
  using Kind = Activation::Kind;
  if (activation.kind == Kind::None) return;
  if (activation.kind == Kind::Relu) return body(Activation{Kind::Relu, 0});
  if (activation.kind == Kind::LeakyRelu) return body(Activation{Kind::LeakyRelu, activation.slope});
  body(Activation{Kind::Silu, 0});
}

template <int kWidth>
HC_DEVICE void activatePack(Activation activation, Pack<kWidth>& pack) {
  withActivation(activation, [&](Activation known) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) pack[lane] = math::activate(known, pack[lane]);
  });
}

// Calls `body` with a float dtype as a std::integral_constant, to choose a kernel's instantiation.
template <class Body>
auto withFloatType(DType dtype, Body body) {
  if (dtype == DType::Float16) return body(std::integral_constant<DType, DType::Float16>{});
  if (dtype == DType::BFloat16) return body(std::integral_constant<DType, DType::BFloat16>{});
  return body(std::integral_constant<DType, DType::Float32>{});
}

}  // namespace halfcore::cuda
