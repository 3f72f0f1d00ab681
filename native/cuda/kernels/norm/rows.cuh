#pragma once

#include <algorithm>
#include <initializer_list>

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/vectors.cuh"
#include "math/moments.h"

namespace halfcore::cuda {

constexpr int kNormBlocksPerMultiprocessor = 2;

// Each row of blocks is one part. The parts take turns through the rows, so the chip sweeps memory in one direction.
struct RowTiling {
  int64_t rows, channels;
  ColumnTiling vectors;
  int parts, steps;

  // The chip may be shared with the other `tables` of a batch.
  RowTiling(const DeviceTraits& device, int64_t rowCount, int64_t channelCount, int64_t tables = 1)
      : rows(rowCount), channels(channelCount), vectors(tileVectors(device, tables * rows, channels)) {
    constexpr int kMostSteps = 1024;  // Keeps each running sum short.
    const int64_t resident =
        device.multiprocessors * kNormBlocksPerMultiprocessor / (tables * vectors.blocksAcross.divisor());
    const int64_t useful = ceilDiv(rows, std::max(kFewestRows, 4 * vectors.height));
    parts = static_cast<int>(std::max(std::min(resident, useful), ceilDiv(rows, kMostSteps * vectors.height)));
    steps = static_cast<int>(ceilDiv(rows, int64_t{parts} * vectors.height));
  }

  LaunchShape grid() const { return vectors.grid(parts); }
  HC_INLINE int blockChannels() const { return vectors.width.divisor() * kVectorWidth; }

 private:
  static constexpr int kFewestRows = 128;  // Fewer would not pay for the block's vectors and partial sums.

  // A warp's width of vectors fills whole sectors of the mask. Half that gives a short table twice the blocks.
  static ColumnTiling tileVectors(const DeviceTraits& device, int64_t rows, int64_t channels) {
    const ColumnTiling wide(ceilDiv(channels, kVectorWidth), kWarpSize);
    const bool fillsChip =
        wide.grid(rows / kFewestRows).blocks >= device.multiprocessors * kNormBlocksPerMultiprocessor;
    return fillsChip ? wide : ColumnTiling(wide.columns, kWarpSize / 2);
  }
};

// Every operand has one 16-bit dtype, and its rows are whole vectors.
template <DType kDType>
struct HalfVectors {
  static constexpr int kRowsInFlight = 4;
  HC_DEVICE HalfVectors(int64_t, int64_t) {}
  HC_DEVICE RawVec8 fetch(Array array, int64_t index) const {
    return fetchPack<kVectorWidth>({array.data, kDType}, index);
  }
  HC_DEVICE Vec8 widen(Array, const RawVec8& raw) const { return widenPack(raw, kDType); }
  HC_DEVICE void store(Array array, int64_t index, const Vec8& values) const {
    storePack({array.data, kDType}, index, values);
  }
};

// Calls `body` with a std::type_identity of the access class that suits the operands that are present.
template <class Body>
void withVectors(int64_t channels, std::initializer_list<Array> operands, Body body) {
  const DType dtype = operands.begin()->dtype;
  const bool uniform = channels % kVectorWidth == 0 &&
                       std::all_of(operands.begin(), operands.end(),
                                   [&](const Array& array) { return array.data == nullptr || array.dtype == dtype; });
  if (uniform && dtype == DType::Float16) return body(std::type_identity<HalfVectors<DType::Float16>>{});
  if (uniform && dtype == DType::BFloat16) return body(std::type_identity<HalfVectors<DType::BFloat16>>{});
  body(std::type_identity<AnyVectors>{});
}

enum class Sweep { Up, Down };

// What one thread works on. It has two roles. For the activations, it takes one 8-wide vector of channels in some of
// the rows. For values that exist once a channel, such as the mean, thread t loads or stores the block's channel t
// alone.
template <class Vectors>
struct RowShare : ColumnPlace {
  const RowTiling& tiling;
  Vectors vectors;
  int64_t ownedChannel;
  bool ownsChannel;

  HC_DEVICE explicit RowShare(const RowTiling& rowTiling) : RowShare(rowTiling, blockIdx.x) {}
  HC_DEVICE RowShare(const RowTiling& rowTiling, int block)
      : ColumnPlace(rowTiling.vectors, block),
        tiling(rowTiling),
        vectors(tiling.channels, int64_t{column} * kVectorWidth),
        ownedChannel(int64_t{firstColumn} * kVectorWidth + threadIdx.x),
        ownsChannel(threadIdx.x < blockChannels() && ownedChannel < tiling.channels) {}

  HC_DEVICE int blockChannels() const { return tiling.blockChannels(); }
  HC_DEVICE int blockColumn() const { return tiling.vectors.blocksAcross.divide(blockIdx.x).remainder; }
  HC_DEVICE int64_t firstRowOfBlock() const { return int64_t{blockRow} * tiling.vectors.height; }
  HC_DEVICE int64_t indexOf(int64_t row) const { return row * tiling.channels + int64_t{column} * kVectorWidth; }
  HC_DEVICE int64_t maskIndexOf(int64_t row) const { return row * tiling.vectors.columns + column; }

  // Turns a value for each owned channel into this thread's vector of them, so a block reads each vector once.
  HC_DEVICE Vec8 spread(float ownedValue) const {
    __shared__ alignas(16) float values[kBlockThreads];
    values[threadIdx.x] = ownedValue;
    __syncthreads();
    const Vec8 vector = loadPack<kVectorWidth>(floatArray(values), x * kVectorWidth);
    __syncthreads();
    return vector;
  }

  // Calls use(row, fetch(row)) for each of this thread's rows, with several fetches in flight. A second pass sweeps
  // down, to start on what the first left in the L2 cache.
  template <Sweep kSweep, int kInFlight = Vectors::kRowsInFlight, class Fetch, class Use>
  HC_DEVICE void forEachRow(Fetch fetch, Use use) const {
    if (!active) return;
    const int64_t stride = int64_t{tiling.parts} * tiling.vectors.height;
    const int64_t first = firstRowOfBlock() + y;
    const int steps = tiling.steps - (first + (tiling.steps - 1) * stride >= tiling.rows ? 1 : 0);
    const auto rowAt = [&](int step) { return first + (kSweep == Sweep::Up ? step : steps - 1 - step) * stride; };
#pragma unroll 1
    for (int step = 0; step < steps; step += kInFlight) {
      decltype(fetch(0)) fetched[kInFlight] = {};
#pragma unroll
      for (int ahead = 0; ahead < kInFlight; ++ahead) {
        if (step + ahead < steps) fetched[ahead] = fetch(rowAt(step + ahead));
      }
#pragma unroll
      for (int ahead = 0; ahead < kInFlight; ++ahead) {
        if (step + ahead < steps) use(rowAt(step + ahead), fetched[ahead]);
      }
    }
  }
};

// Two vectors from each thread, laid out so that an owning thread can walk down its channel.
struct VectorTable {
  alignas(16) float first[kBlockThreads * kVectorWidth];
  alignas(16) float second[kBlockThreads * kVectorWidth];

  HC_DEVICE void fill(const Vec8& firstValues, const Vec8& secondValues) {
    storePack(floatArray(first), threadIdx.x * kVectorWidth, firstValues);
    storePack(floatArray(second), threadIdx.x * kVectorWidth, secondValues);
    __syncthreads();
  }
};

// The moments of an owned channel over the block's rows. Welford's update, on distances from the block's first row so
// that a large mean costs no digits.
template <class Vectors>
HC_DEVICE math::Moments<float> measureBlock(const RowShare<Vectors>& share, Array x) {
  __shared__ VectorTable table;
  __shared__ float counts[kBlockThreads];
  const float origin = share.ownsChannel
                           ? loadPack<1>(x, share.firstRowOfBlock() * share.tiling.channels + share.ownedChannel)[0]
                           : 0.0f;
  const Vec8 origins = share.spread(origin);

  float count = 0;
  Vec8 mean{}, m2{};
  share.template forEachRow<Sweep::Up, 2 * Vectors::kRowsInFlight>(
      [&](int64_t row) { return share.vectors.fetch(x, share.indexOf(row)); },
      [&](int64_t, const RawVec8& raw) {
        const Vec8 values = share.vectors.widen(x, raw);
        count += 1;
        const float weight = 1.0f / count;
#pragma unroll
        for (int lane = 0; lane < kVectorWidth; ++lane) {
          const float distance = values[lane] - origins[lane];
          const float delta = distance - mean[lane];
          mean[lane] = fmaf(delta, weight, mean[lane]);
          m2[lane] = fmaf(delta, distance - mean[lane], m2[lane]);
        }
      });

  if (share.x == 0) counts[share.y] = count;
  table.fill(mean, m2);
  math::Moments<float> total{};
#pragma unroll 2
  for (int y = 0; share.ownsChannel && y < share.tiling.vectors.height; ++y) {
    const int cell = y * share.blockChannels() + threadIdx.x;
    total = math::merge(total, {counts[y], table.first[cell], table.second[cell]});
  }
  total.mean += origin;

  return total;
}

// An owned channel's totals of two vectors, over the threads of the block.
template <class Share>
HC_DEVICE float2 sumDownBlock(const Share& share, const Vec8& first, const Vec8& second) {
  __shared__ VectorTable table;
  table.fill(first, second);
  float2 total{};
  for (int y = 0; share.ownsChannel && y < share.tiling.vectors.height; ++y) {
    total.x += table.first[y * share.blockChannels() + threadIdx.x];
    total.y += table.second[y * share.blockChannels() + threadIdx.x];
  }
  return total;
}

// An owned channel's value of an optional vector.
template <class Share>
HC_DEVICE float ownedValue(const Share& share, const float* vector, float otherwise) {
  return share.ownsChannel && vector != nullptr ? vector[share.ownedChannel] : otherwise;
}

}  // namespace halfcore::cuda
