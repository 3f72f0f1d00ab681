#pragma once

#include <algorithm>
#include <initializer_list>

#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/pack.cuh"

namespace halfcore::cuda {

// A thread of a norm kernel owns eight channels, which is 16 bytes of halves and one byte of the mask.
constexpr int kOctet = 8;
using Octet = Pack<kOctet>;
using RawOctet = RawPack<kOctet>;

constexpr int kNormBlocksPerMultiprocessor = 2;

// Each row of blocks is one part. The parts take turns through the rows, so the chip sweeps memory in one direction.
struct RowTiling {
  int64_t rows, channels;
  ColumnTiling octets;
  int parts, steps;

  RowTiling(const DeviceTraits& device, int64_t rowCount, int64_t channelCount)
      : rows(rowCount), channels(channelCount), octets(tileOctets(device, rows, channels)) {
    constexpr int kMostSteps = 1024;  // Keeps each running sum short.
    const int64_t resident = device.multiprocessors * kNormBlocksPerMultiprocessor / octets.blocksAcross.divisor();
    const int64_t useful = ceilDiv(rows, std::max(kFewestRows, 4 * octets.height));
    parts = static_cast<int>(std::max(std::min(resident, useful), ceilDiv(rows, kMostSteps * octets.height)));
    steps = static_cast<int>(ceilDiv(rows, int64_t{parts} * octets.height));
  }

  LaunchShape grid() const { return octets.grid(parts); }

 private:
  static constexpr int kFewestRows = 128;  // Fewer would not pay for the block's vectors and partial sums.

  // A warp's width of octets fills whole sectors of the mask. Half that gives a short table twice the blocks.
  static ColumnTiling tileOctets(const DeviceTraits& device, int64_t rows, int64_t channels) {
    const ColumnTiling wide(ceilDiv(channels, kOctet), kWarpSize);
    const bool fillsChip =
        wide.grid(rows / kFewestRows).blocks >= device.multiprocessors * kNormBlocksPerMultiprocessor;
    return fillsChip ? wide : ColumnTiling(wide.columns, kWarpSize / 2);
  }
};

// Every operand has one 16-bit dtype, and its rows are whole octets.
template <DType kDType>
struct HalfOctets {
  static constexpr int kRowsInFlight = 4;
  HC_DEVICE HalfOctets(int64_t, int64_t) {}
  HC_DEVICE RawOctet fetch(Array array, int64_t index) const { return fetchPack<kOctet>({array.data, kDType}, index); }
  HC_DEVICE Octet widen(Array, const RawOctet& raw) const { return widenPack(raw, kDType); }
  HC_DEVICE void store(Array array, int64_t index, const Octet& values) const {
    storePack({array.data, kDType}, index, values);
  }
};

// Any float dtypes and any number of channels.
class AnyOctets {
 public:
  static constexpr int kRowsInFlight = 1;
  HC_DEVICE AnyOctets(int64_t channels, int64_t firstChannel)
      : whole_(channels % kOctet == 0), count_(static_cast<int>(min(int64_t{kOctet}, channels - firstChannel))) {}

  HC_DEVICE RawOctet fetch(Array array, int64_t index) const {
    if (whole_) return fetchPack<kOctet>(array, index);
    RawOctet raw{};
#pragma unroll
    for (int lane = 0; lane < kOctet; ++lane) {
      if (lane < count_) raw.words[lane] = __float_as_uint(loadPack<1>(array, index + lane)[0]);
    }
    return raw;
  }
  HC_DEVICE Octet widen(Array array, const RawOctet& raw) const {
    return widenPack(raw, whole_ ? array.dtype : DType::Float32);
  }
  HC_DEVICE void store(Array array, int64_t index, const Octet& values) const {
    if (whole_) return storePack(array, index, values);
#pragma unroll
    for (int lane = 0; lane < kOctet; ++lane) {
      if (lane < count_) storePack<1>(array, index + lane, {values[lane]});
    }
  }

 private:
  bool whole_;
  int count_;
};

// Calls `body` with a std::type_identity of the access class that suits the operands that are present.
template <class Body>
void withOctets(int64_t channels, std::initializer_list<Array> operands, Body body) {
  const DType dtype = operands.begin()->dtype;
  const bool uniform = channels % kOctet == 0 && std::all_of(operands.begin(), operands.end(), [&](const Array& array) {
                         return array.data == nullptr || array.dtype == dtype;
                       });
  if (uniform && dtype == DType::Float16) return body(std::type_identity<HalfOctets<DType::Float16>>{});
  if (uniform && dtype == DType::BFloat16) return body(std::type_identity<HalfOctets<DType::BFloat16>>{});
  body(std::type_identity<AnyOctets>{});
}

enum class Sweep { Up, Down };

// One thread's share. Besides its octet of some rows, thread t minds the block's channel t for per-channel work.
template <class Octets>
struct RowShare : ColumnPlace {
  const RowTiling& tiling;
  Octets octets;
  int64_t mindedChannel;
  bool minds;

  HC_DEVICE explicit RowShare(const RowTiling& rowTiling)
      : ColumnPlace(rowTiling.octets),
        tiling(rowTiling),
        octets(tiling.channels, int64_t{column} * kOctet),
        mindedChannel(int64_t{firstColumn} * kOctet + threadIdx.x),
        minds(threadIdx.x < blockChannels() && mindedChannel < tiling.channels) {}

  HC_DEVICE int blockChannels() const { return tiling.octets.width.divisor() * kOctet; }
  HC_DEVICE int64_t firstRowOfBlock() const { return int64_t{blockRow} * tiling.octets.height; }
  HC_DEVICE int64_t indexOf(int64_t row) const { return row * tiling.channels + int64_t{column} * kOctet; }
  HC_DEVICE int64_t maskIndexOf(int64_t row) const { return row * tiling.octets.columns + column; }

  // Turns a value for each minded channel into this thread's octet of them, so a block reads each vector once.
  HC_DEVICE Octet spread(float mindedValue) const {
    __shared__ alignas(16) float values[kBlockThreads];
    values[threadIdx.x] = mindedValue;
    __syncthreads();
    const Octet octet = loadPack<kOctet>(floatArray(values), x * kOctet);
    __syncthreads();
    return octet;
  }

  // Calls use(row, fetch(row)) for each of this thread's rows, with several fetches in flight. A second pass sweeps
  // down, to start on what the first left in the L2 cache.
  template <Sweep kSweep, int kInFlight = Octets::kRowsInFlight, class Fetch, class Use>
  HC_DEVICE void forEachRow(Fetch fetch, Use use) const {
    if (!active) return;
    const int64_t stride = int64_t{tiling.parts} * tiling.octets.height;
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

// Two octets from each thread, laid out so that a minding thread can walk down its channel.
struct OctetTable {
  alignas(16) float first[kBlockThreads * kOctet];
  alignas(16) float second[kBlockThreads * kOctet];

  HC_DEVICE void fill(const Octet& firstValues, const Octet& secondValues) {
    storePack(floatArray(first), threadIdx.x * kOctet, firstValues);
    storePack(floatArray(second), threadIdx.x * kOctet, secondValues);
    __syncthreads();
  }
};

// How the small kernels that merge parts use a block: one 32-byte sector of channels, and lanes that share the parts.
struct PartShare {
  static constexpr int kChannels = 8;
  static constexpr int kLanes = kBlockThreads / kChannels;
  int group, lane;
  int64_t channel;

  static Divider channelBlocks(int64_t channels) { return Divider(ceilDiv(channels, kChannels)); }

  HC_DEVICE explicit PartShare(const Divider& blocksAcross) : group(blockIdx.x), lane(threadIdx.x / kChannels) {
    channel = int64_t{peel(group, blocksAcross)} * kChannels + threadIdx.x % kChannels;
  }
  HC_DEVICE bool leads(int64_t channels) const { return lane == 0 && channel < channels; }

  template <class Value, class Merge>
  HC_DEVICE Value merge(Value value, Merge mergeTwo) const {
    return mergeLanes(value, lane, kLanes, kChannels, mergeTwo);
  }
};

// A minded channel's value of an optional vector.
template <class Share>
HC_DEVICE float mindedValue(const Share& share, const float* vector, float otherwise) {
  return share.minds && vector != nullptr ? vector[share.mindedChannel] : otherwise;
}

}  // namespace halfcore::cuda
