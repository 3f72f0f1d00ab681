#pragma once

#include <algorithm>
#include <initializer_list>

#include "cuda/kernels/common/vectors.cuh"

namespace halfcore::cuda {

// A dense row in the registers of a team of threads, so that it is read once however many passes it takes. Rows of
// whole vectors load straight. Any others are staged: the block moves all its rows as one run of vectors, through
// shared memory.

// An odd count keeps a staged team's threads in different banks.
template <bool kStaged>
constexpr int kRowSlots = kStaged ? 15 : 16;

struct RowTeams {
  int64_t rows;
  int length;
  int laneShift;

  static bool isStaged(Lines lines) { return lines.length % kVectorWidth != 0; }
  static int slotsFor(Lines lines) { return isStaged(lines) ? kRowSlots<true> : kRowSlots<false>; }
  static bool suit(Lines lines, std::initializer_list<Array> arrays) {
    return lines.inner == 1 && lines.length <= int64_t{slotsFor(lines)} * kBlockThreads &&
           std::ranges::all_of(arrays, [](Array array) { return isAligned(array.data, kVectorBytes); });
  }

  explicit RowTeams(Lines lines)
      : rows(lines.outer),
        length(static_cast<int>(lines.length)),
        laneShift(ceilLog2(ceilDiv(lines.length, slotsFor(lines)))) {}

  HC_INLINE int rowsInBlock() const { return kBlockThreads >> laneShift; }
  LaunchShape grid() const { return {ceilDiv(rows, rowsInBlock())}; }
};

// The whole block must call load, store and merge.
template <bool kStaged>
class RowMember {
 public:
  static constexpr int kSlots = kRowSlots<kStaged>;
  using Slots = Pack<kSlots>;
  const int lane;
  const int64_t row;

  HC_DEVICE explicit RowMember(const RowTeams& teams)
      : lane(threadIdx.x & ((1 << teams.laneShift) - 1)),
        row(int64_t{blockIdx.x} * teams.rowsInBlock() + (threadIdx.x >> teams.laneShift)),
        teams_(teams),
        left_(row < teams.rows ? teams.length - positionOf(0) : 0) {}

  HC_DEVICE bool exists() const { return row < teams_.rows; }
  HC_DEVICE bool leads() const { return lane == 0 && exists(); }
  HC_DEVICE int positionOf(int slot) const { return lane * (kStaged ? kSlots : kVectorWidth) + distanceOf(slot); }
  HC_DEVICE bool has(int slot) const { return distanceOf(kStaged ? slot : slot / kVectorWidth * kVectorWidth) < left_; }

  // Slots past the row's end get `padding`.
  HC_DEVICE Slots load(Array array, float padding) const {
    if constexpr (kStaged) {
      forEachVector([&](int64_t index, int place, bool isWhole) {
        if (isWhole) return storePack(floatArray(tile()), place, loadPack<kVectorWidth>(array, index));
        forEachOwnLane(index, [&](int at) { tile()[place + at] = loadPack<1>(array, index + at)[0]; });
      });
      __syncthreads();
      const float* own = ownPartOfTile();
      const Slots values = packOf<kSlots>([&](int slot) { return has(slot) ? own[slot] : padding; });
      __syncthreads();
      return values;
    } else {
      Vec8 vectors[kSlots / kVectorWidth];
#pragma unroll
      for (int slot = 0; slot < kSlots; slot += kVectorWidth) {
        vectors[slot / kVectorWidth] = has(slot) ? loadPack<kVectorWidth>(array, row * teams_.length + positionOf(slot))
                                                 : packOf<kVectorWidth>([&](int) { return padding; });
      }
      return packOf<kSlots>([&](int slot) { return vectors[slot / kVectorWidth][slot % kVectorWidth]; });
    }
  }

  HC_DEVICE void store(Array array, const Slots& values) const {
    if constexpr (kStaged) {
      float* own = ownPartOfTile();
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        if (has(slot)) own[slot] = values[slot];
      }
      __syncthreads();
      forEachVector([&](int64_t index, int place, bool isWhole) {
        if (isWhole) return storePack(array, index, loadPack<kVectorWidth>(floatArray(tile()), place));
        forEachOwnLane(index, [&](int at) { storePack<1>(array, index + at, {tile()[place + at]}); });
      });
    } else {
#pragma unroll
      for (int slot = 0; slot < kSlots; slot += kVectorWidth) {
        if (!has(slot)) return;
        storePack(array, row * teams_.length + positionOf(slot),
                  packOf<kVectorWidth>([&](int at) { return values[slot + at]; }));
      }
    }
  }

  // Folds term(slot) over the team, in a fixed order. Every member gets the result.
  template <class Term, class Merge>
  HC_DEVICE float merge(Term term, Merge mergeTwo) const {
    float value = term(0);
#pragma unroll
    for (int slot = 1; slot < kSlots; ++slot) value = mergeTwo(value, term(slot));
    const int lanes = 1 << teams_.laneShift;
#pragma unroll 1
    for (int distance = min(lanes, kWarpSize) / 2; distance > 0; distance /= 2)
      value = mergeTwo(value, __shfl_xor_sync(kWholeWarp, value, distance));
    if (lanes <= kWarpSize) return value;
    float* ofWarps = warpTotals();
    if (laneIndex() == 0) ofWarps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    const int first = (threadIdx.x - lane) / kWarpSize;
    value = ofWarps[first];
#pragma unroll 1
    for (int warp = 1; warp < lanes / kWarpSize; ++warp) value = mergeTwo(value, ofWarps[first + warp]);
    __syncthreads();
    return value;
  }

 private:
  HC_DEVICE int distanceOf(int slot) const {
    return kStaged ? slot : (slot / kVectorWidth * kVectorWidth << teams_.laneShift) + slot % kVectorWidth;
  }

  HC_DEVICE static float* tile() {
    __shared__ alignas(kVectorBytes) float floats[kBlockThreads * kSlots + kVectorWidth];
    return floats;
  }
  HC_DEVICE static float* warpTotals() {
    __shared__ float floats[kBlockThreads / kWarpSize];
    return floats;
  }

  // The block's elements. The tile starts at the vector that holds the first.
  HC_DEVICE int64_t begin() const { return int64_t{blockIdx.x} * teams_.rowsInBlock() * teams_.length; }
  HC_DEVICE int64_t end() const {
    return min(begin() + teams_.rowsInBlock() * teams_.length, teams_.rows * teams_.length);
  }
  HC_DEVICE int lead() const { return static_cast<int>(begin() & (kVectorWidth - 1)); }

  HC_DEVICE float* ownPartOfTile() const {
    return tile() + lead() + (threadIdx.x >> teams_.laneShift) * teams_.length + positionOf(0);
  }

  // Calls visit(index in the array, place in the tile, whether all of the vector is this block's).
  template <class Visit>
  HC_DEVICE void forEachVector(Visit visit) const {
    const int count = lead() + static_cast<int>(end() - begin());
#pragma unroll 1
    for (int place = threadIdx.x * kVectorWidth; place < count; place += kBlockThreads * kVectorWidth)
      visit(begin() - lead() + place, place, place >= lead() && place + kVectorWidth <= count);
  }

  template <class Visit>
  HC_DEVICE void forEachOwnLane(int64_t index, Visit visit) const {
#pragma unroll 1
    for (int at = 0; at < kVectorWidth; ++at) {
      if (index + at >= begin() && index + at < end()) visit(at);
    }
  }

  const RowTeams& teams_;
  const int left_;  // Elements from this thread's first to the end of its row.
};

}  // namespace halfcore::cuda
