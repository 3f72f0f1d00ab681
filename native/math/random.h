#pragma once

#include "core/families/generate.h"
#include "math/convert.h"

namespace halfcore::math {

struct RandomWords {
  uint32_t words[4];
};

// Philox 4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
HC_INLINE RandomWords philox(uint64_t seed, uint64_t counter) {
  auto x0 = static_cast<uint32_t>(counter);
  auto x1 = static_cast<uint32_t>(counter >> 32);
  uint32_t x2 = 0;
  uint32_t x3 = 0;
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t low = uint64_t{0xD2511F53} * x0;
    const uint64_t high = uint64_t{0xCD9E8D57} * x2;
    x0 = static_cast<uint32_t>(high >> 32) ^ x1 ^ key0;
    x1 = static_cast<uint32_t>(high);
    x2 = static_cast<uint32_t>(low >> 32) ^ x3 ^ key1;
    x3 = static_cast<uint32_t>(low);
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {{x0, x1, x2, x3}};
}

// Takes only as many bits as the dtype holds, so that storing cannot round up to 1.
HC_INLINE float uniformFrom(uint32_t word, DType dtype) {
  const int dropped = dtype == DType::Float32 ? 0 : (dtype == DType::Float16 ? 13 : 16);
  return static_cast<float>(static_cast<int32_t>(word >> (8 + dropped) << dropped)) * 0x1p-24f;
}

HC_INLINE bool bernoulliFrom(uint32_t word, float probability) {
  return uniformFrom(word, DType::Float32) < probability;
}

// The next two use only correctly rounded steps, and spell out every fused one, to give the same bits everywhere.

// -2 log(u), for u = (1 + the word's top 24 bits) / 2^24.
HC_INLINE float squaredRadiusFrom(uint32_t word) {
  const auto bits = bitCast<int32_t>(static_cast<float>(static_cast<int32_t>(word >> 8) + 1));
  const int32_t exponent = (bits - 0x3f3504f3) >> 23;  // Leaves a mantissa in [sqrt(1/2), sqrt(2)).
  const auto mantissa = bitCast<float>(bits - exponent * (1 << 23));
  const float s = (mantissa - 1.0f) / (mantissa + 1.0f);
  const float s2 = s * s;
  const float atanh = s * fma(s2, fma(s2, fma(s2, fma(s2, 1.0f / 9, 1.0f / 7), 1.0f / 5), 1.0f / 3), 1.0f);
  return fma(static_cast<float>(24 - exponent), 1.38629436f, -4.0f * atanh);
}

struct NormalPair {
  float first, second;
};

// Box-Muller. The angle is drawn in one octant, and the word's low bits mirror it into the other seven.
HC_INLINE NormalPair normalsFrom(uint32_t radiusWord, uint32_t angleWord) {
  const float radius = sqrt(squaredRadiusFrom(radiusWord));
  const float x = uniformFrom(angleWord, DType::Float32) * 0.78539816f;
  const float x2 = x * x;
  const float sine = x * fma(x2, fma(x2, fma(x2, fma(x2, 1.0f / 362880, -1.0f / 5040), 1.0f / 120), -1.0f / 6), 1.0f);
  const float cosine = fma(x2, fma(x2, fma(x2, fma(x2, 1.0f / 40320, -1.0f / 720), 1.0f / 24), -0.5f), 1.0f);
  const bool swapped = (angleWord & 1) != 0;
  return {((angleWord & 2) != 0 ? -radius : radius) * (swapped ? sine : cosine),
          ((angleWord & 4) != 0 ? -radius : radius) * (swapped ? cosine : sine)};
}

HC_INLINE uint64_t joinWords(const int32_t* words) {
  return uint64_t{static_cast<uint32_t>(words[1])} << 32 | static_cast<uint32_t>(words[0]);
}

HC_INLINE GenerateParams withStream(GenerateParams params) {
  if (params.stream == nullptr) return params;
  params.seed = joinWords(params.stream);
  params.counter += joinWords(params.stream + 2);
  return params;
}

// Writes elements 4 * group to 4 * group + 3, as far as there are any.
HC_INLINE void generateGroup(const GenerateParams& params, int64_t group) {
  using Kind = GenerateParams::Kind;
  const Array out = params.out;
  const RandomWords random =
      params.kind == Kind::Sequence ? RandomWords{} : philox(params.seed, params.counter + group);
  for (int pair = 0; pair < 4; pair += 2) {
    NormalPair normals{};
    if (params.kind == Kind::Normal) normals = normalsFrom(random.words[pair], random.words[pair + 1]);
    for (int half = 0; half < 2; ++half) {
      const int64_t index = 4 * group + pair + half;
      const uint32_t word = random.words[pair + half];
      if (index >= params.count) return;
      if (params.kind == Kind::Sequence) {
        storeDouble(out.data, out.dtype, index, ::fma(static_cast<double>(index), params.step, params.start));
      } else if (params.kind == Kind::Uniform) {
        storeRounded(out.data, out.dtype, index, uniformFrom(word, out.dtype));
      } else if (params.kind == Kind::Normal) {
        storeRounded(out.data, out.dtype, index, half == 0 ? normals.first : normals.second);
      } else {
        storeWrapped(out.data, out.dtype, index,
                     params.kind == Kind::Bits ? word : bernoulliFrom(word, params.probability));
      }
    }
  }
}

}  // namespace halfcore::math
