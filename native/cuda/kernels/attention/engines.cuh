#pragma once

#include "core/families/attention.h"
#include "cuda/kernels/common/vectors.cuh"
#include "cuda/ptx/async_copy.cuh"
#include "cuda/ptx/mma.cuh"

// A block of an attention kernel keeps kRows tokens of its own in shared memory, 16 for each warp, and streams the
// other side's past them in tiles of kColumns. An engine loads the tiles, and has the two products that all passes use.
namespace halfcore::cuda {

constexpr int kWarpRows = 16;

// A warp's 16 x kColumns floats, as mma lays them out. Lane l has rows l / 4 and 8 further on, and in every 8 columns
// the two from 2 * (l % 4).
template <int kColumns>
struct Fragments {
  float values[kColumns / 8][4] = {};

  // Calls body(value, half, column), where half is 0 or 1 for this lane's two rows.
  template <class Body>
  HC_DEVICE void forEach(Body body) {
#pragma unroll
    for (int fragment = 0; fragment < kColumns / 8; ++fragment) {
#pragma unroll
      for (int cell = 0; cell < 4; ++cell)
        body(values[fragment][cell], cell / 2, 8 * fragment + 2 * (laneIndex() % 4) + cell % 2);
    }
  }

  // The same, with the value at the same place in `other` too.
  template <class Body>
  HC_DEVICE void forEachWith(Fragments& other, Body body) {
#pragma unroll
    for (int fragment = 0; fragment < kColumns / 8; ++fragment) {
#pragma unroll
      for (int cell = 0; cell < 4; ++cell)
        body(values[fragment][cell], other.values[fragment][cell], cell / 2,
             8 * fragment + 2 * (laneIndex() % 4) + cell % 2);
    }
  }
};

HC_DEVICE int firstRowOfWarp() { return threadIdx.x / kWarpSize * kWarpRows; }
HC_DEVICE int rowOfLane(int half) { return firstRowOfWarp() + laneIndex() / 4 + 8 * half; }

// One head's [tokens, size].
struct TokenRows {
  Array array;
  int64_t stride;
  int tokens, size;
};

// Tensor cores, for heads of up to kLargestSize. Zeros fill a tile beyond the tokens and the size.
template <DType kDType, int kLargestSize>
struct MmaEngine {
  static constexpr int kSize = kLargestSize;
  static constexpr int kThreads = 128, kRows = 64, kColumns = kSize > 64 ? 32 : 64;
  static constexpr int kRowBytes = 2 * kSize;
  static constexpr int kStages = 2;
  static constexpr bool kIsBuilt = ptx::kHasMma<kDType>;
  static constexpr const char* kName = "mma";

  template <int kTokens>
  HC_DEVICE static void fetch(char* tile, const TokenRows& rows, int first) {
    constexpr int kRowsInPass = kThreads / kChunks;
    const int chunk = threadIdx.x % kChunks;
#pragma unroll
    for (int pass = 0; pass < kTokens / kRowsInPass; ++pass) {
      const int row = pass * kRowsInPass + threadIdx.x / kChunks;
      const bool exists = first + row < rows.tokens && 8 * chunk < rows.size;
      const uint16_t* source =
          static_cast<const uint16_t*>(rows.array.data) + (exists ? (first + row) * rows.stride + 8 * chunk : 0);
#if __CUDA_ARCH__ >= 800
      ptx::copyAsync(ptx::sharedAddress(tile) + offsetOf(row, chunk), source, exists ? kVectorBytes : 0);
#else
      *reinterpret_cast<uint4*>(tile + offsetOf(row, chunk)) =
          exists ? *reinterpret_cast<const uint4*>(source) : uint4{};
#endif
    }
  }

  HC_DEVICE static void awaitFetches() {
#if __CUDA_ARCH__ >= 800
    ptx::commitCopies();
    ptx::waitForCopies<0>();
#endif
  }

  // The dot products of the warp's own rows with the streamed ones.
  HC_DEVICE static Fragments<kColumns> dotRows(const char* own, const char* streamed, int size) {
    Fragments<kColumns> products;
    const int lane = laneIndex();
#pragma unroll
    for (int step = 0; step < kSize / 16; ++step) {
      if (isBeyond(step, size)) break;
      uint32_t a[4], b[4];
      ptx::loadMatrices<false>(a,
                               ptx::sharedAddress(own) + offsetOf(firstRowOfWarp() + lane % 16, 2 * step + lane / 16));
#pragma unroll
      for (int pair = 0; pair < kColumns / 16; ++pair) {
        ptx::loadMatrices<false>(b, ptx::sharedAddress(streamed) +
                                        offsetOf(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2) +
                                        16 * pair * kRowBytes);
        ptx::multiplyAdd<kDType>(products.values[2 * pair], a, b[0], b[1]);
        ptx::multiplyAdd<kDType>(products.values[2 * pair + 1], a, b[2], b[3]);
      }
    }
    return products;
  }

  // Adds the streamed rows to the sums, by the weights.
  HC_DEVICE static void addRows(Fragments<kSize>& sums, const Fragments<kColumns>& weights, const char* streamed,
                                int size) {
    const int lane = laneIndex();
#pragma unroll
    for (int step = 0; step < kColumns / 16; ++step) {
      // Two fragments of a result lie just as one of a left operand does.
      uint32_t a[4], b[4];
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const float* pair = weights.values[2 * step + word / 2] + word % 2 * 2;
        a[word] = narrowPair(pair[0], pair[1], kDType);
      }
#pragma unroll
      for (int pair = 0; pair < kSize / 16; ++pair) {
        if (isBeyond(pair, size)) break;
        ptx::loadMatrices<true>(
            b, ptx::sharedAddress(streamed) + offsetOf(lane % 16, 2 * pair + lane / 16) + 16 * step * kRowBytes);
        ptx::multiplyAdd<kDType>(sums.values[2 * pair], a, b[0], b[1]);
        ptx::multiplyAdd<kDType>(sums.values[2 * pair + 1], a, b[2], b[3]);
      }
    }
  }

 private:
  static constexpr int kChunks = kRowBytes / kVectorBytes;

  // The swizzle puts one chunk of eight neighbouring rows in eight different groups of banks.
  HC_DEVICE static int offsetOf(int row, int chunk) {
    return row * kRowBytes + (chunk ^ (kChunks == 4 ? row / 2 % 4 : row % 8)) * kVectorBytes;
  }

  // Heads of 80 and 96 are common enough to be worth a branch.
  HC_DEVICE static bool isBeyond(int sixteens, int size) { return sixteens > 4 && 16 * sixteens >= size; }
};

// Plain multiply-adds, for float32, and for bfloat16 where tensor cores lack it. Its tiles fit Turing's shared memory.
struct SimtEngine {
  static constexpr int kSize = kLargestHeadSize;
  static constexpr int kThreads = 64, kRows = 32, kColumns = 16;
  static constexpr int kPitch = kSize + 4;  // Neighbouring rows start in different banks.
  static constexpr int kRowBytes = kPitch * sizeof(float);
  static constexpr int kStages = 1;
  static constexpr bool kIsBuilt = true;
  static constexpr const char* kName = "simt";

  template <int kTokens>
  HC_DEVICE static void fetch(char* tile, const TokenRows& rows, int first) {
    constexpr int kLanesInRow = 8;
#pragma unroll 1
    for (int channel = threadIdx.x % kLanesInRow * 4; channel < rows.size; channel += 4 * kLanesInRow) {
#pragma unroll
      for (int pass = 0; pass < kTokens * kLanesInRow / kThreads; ++pass) {
        const int row = (pass * kThreads + threadIdx.x) / kLanesInRow;
        const Pack<4> values =
            first + row < rows.tokens ? loadPack<4>(rows.array, (first + row) * rows.stride + channel) : Pack<4>{};
        storePack({tile, DType::Float32}, row * kPitch + channel, values);
      }
    }
  }

  HC_DEVICE static void awaitFetches() {}

  HC_DEVICE static Fragments<kColumns> dotRows(const char* own, const char* streamed, int size) {
    Fragments<kColumns> products;
#pragma unroll 2
    for (int channel = 0; channel < size; channel += 4) {
      products.forEach([&](float& product, int half, int column) {
        const float4 a = *at<float4>(own, rowOfLane(half), channel);
        const float4 b = *at<float4>(streamed, column, channel);
        product = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, product))));
      });
    }
    return products;
  }

  HC_DEVICE static void addRows(Fragments<kSize>& sums, const Fragments<kColumns>& weights, const char* streamed,
                                int size) {
    // The four lanes of a row take turns to hand out their weights.
#pragma unroll 1
    for (int owner = 0; owner < 4; ++owner) {
      Fragments<kColumns> handed = weights;
      handed.forEach([&](float& weight, int, int) { weight = __shfl_sync(kWholeWarp, weight, owner, 4); });
#pragma unroll
      for (int fragment = 0; fragment < kSize / 8; ++fragment) {
        if (8 * fragment >= size) break;
#pragma unroll
        for (int term = 0; term < kColumns / 4; ++term) {
          const float2 values =
              *at<float2>(streamed, term / 2 * 8 + 2 * owner + term % 2, 8 * fragment + 2 * (laneIndex() % 4));
#pragma unroll
          for (int cell = 0; cell < 4; ++cell) {
            float& sum = sums.values[fragment][cell];
            sum = fmaf(handed.values[term / 2][cell / 2 * 2 + term % 2], cell % 2 == 0 ? values.x : values.y, sum);
          }
        }
      }
    }
  }

 private:
  template <class Vector>
  HC_DEVICE static const Vector* at(const char* tile, int row, int channel) {
    return reinterpret_cast<const Vector*>(reinterpret_cast<const float*>(tile) + row * kPitch + channel);
  }
};

}  // namespace halfcore::cuda
