#pragma once

#include "cpu/kernels/boxes/box_list.h"

namespace halfcore::HC_ISA {

// A hierarchical spatial hash, so that a candidate meets only the kept boxes near it. A box belongs to the level of its
// longer side, where level l has sides from 4^l up to 4^(l + 1), and to the cell of its first corner.
class BoxGrid {
 public:
  enum class Verdict { Suppressed, Clear, TooManyCells };

  HC_INLINE static int64_t bytesFor(int64_t capacity) {
    return (bucketsFor(capacity) + capacity / kLanes + 1) * static_cast<int64_t>(sizeof(Block));
  }

  HC_INLINE BoxGrid(char* memory, int64_t capacity)
      : blocks_(reinterpret_cast<Block*>(memory)), buckets_(bucketsFor(capacity)), used_(buckets_) {
    __builtin_memset(memory, 0, buckets_ * sizeof(Block));
  }

  HC_INLINE void add(const Box& box) {
    if (!(box.x2 > box.x1 && box.y2 > box.y1)) return;  // It overlaps nothing.
    const int level = levelOf(sideOf(box));
    if (sideOf(box) > longest_[level]) longest_[level] = sideOf(box);
    lowest_ = least(lowest_, level);
    highest_ = most(highest_, level);
    Block& head = blocks_[bucketOf(level, cellOf(box.x1, level), cellOf(box.y1, level))];
    if (head.count == kLanes) {
      blocks_[used_] = head;
      head = {.next = static_cast<int32_t>(used_++)};
    }
    const float corners[] = {box.x1, box.y1, box.x2, box.y2};
    for (int corner = 0; corner < 4; ++corner) head.corners[corner][head.count] = corners[corner];
    ++head.count;
  }

  HC_INLINE Verdict judge(const Box& candidate, float threshold, int64_t mostCells) const {
    if (!(candidate.x2 > candidate.x1 && candidate.y2 > candidate.y1)) return Verdict::Clear;
    const math::Box<Vec> box = inEveryLane(candidate);
    const double side = sideOf(candidate);
    for (int level = static_cast<int>(lowest_); level <= highest_; ++level) {
      // An IoU is at most the ratio of the two longer sides. The margin is for its rounding.
      const double longest = longest_[level];
      if (longest == 0 || longest < 0.99 * threshold * side || side < 0.99 * threshold * shortestAt(level)) continue;
      const int64_t left = cellOf(candidate.x1 - longest, level), right = cellOf(candidate.x2, level);
      const int64_t top = cellOf(candidate.y1 - longest, level), bottom = cellOf(candidate.y2, level);
      if ((right - left + 1) * (bottom - top + 1) > mostCells) return Verdict::TooManyCells;
      for (int64_t row = top; row <= bottom; ++row) {
        for (int64_t column = left; column <= right; ++column) {
          if (bucketSuppresses(bucketOf(level, column, row), box, threshold)) return Verdict::Suppressed;
        }
      }
    }
    return Verdict::Clear;
  }

 private:
  // A bucket's first block is in the table itself, so a `next` of 0 is none. Unused lanes are empty boxes.
  struct Block {
    float corners[4][kLanes] = {};
    int32_t count = 0, next = 0;
  };
  // The differences of floats span 2^-149 to 2^129.
  static constexpr int kLevelOfOne = 75, kLevels = 141;

  HC_INLINE static int64_t bucketsFor(int64_t capacity) {
    return int64_t{2} << (63 - __builtin_clzll(capacity / kLanes + 1));
  }

  HC_INLINE static double sideOf(const Box& box) {
    const double width = double{box.x2} - box.x1, height = double{box.y2} - box.y1;
    return width > height ? width : height;
  }
  HC_INLINE static int levelOf(double side) {
    return ((static_cast<int>(math::bitCast<uint64_t>(side) >> 52) - 1023) >> 1) + kLevelOfOne;
  }
  HC_INLINE static double twoTo(int power) { return math::bitCast<double>(static_cast<uint64_t>(power + 1023) << 52); }
  HC_INLINE static double shortestAt(int level) { return twoTo(2 * (level - kLevelOfOne)); }

  // A cell is twice the level's longest side.
  HC_INLINE static int64_t cellOf(double coordinate, int level) {
    constexpr double kFarthest = 1 << 29;
    const double cell = coordinate * twoTo(-2 * (level - kLevelOfOne) - 3);
    return static_cast<int64_t>((cell < -kFarthest ? -kFarthest : (cell > kFarthest ? kFarthest : cell)) + kFarthest);
  }
  // Neighbours in a row stay neighbours in memory.
  HC_INLINE int64_t bucketOf(int level, int64_t column, int64_t row) const {
    const uint64_t mixed = (static_cast<uint64_t>(row) * kLevels + level) * 0x9e3779b97f4a7c15U;
    return static_cast<int64_t>(((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U >> 32) + column) & (buckets_ - 1);
  }

  HC_INLINE bool bucketSuppresses(int64_t bucket, const math::Box<Vec>& box, float threshold) const {
    for (const Block* block = blocks_ + bucket;; block = blocks_ + block->next) {
      const auto& corners = block->corners;
      if (anySuppresses({load(corners[0]), load(corners[1]), load(corners[2]), load(corners[3])}, box, threshold))
        return true;
      if (block->next == 0) return false;
    }
  }

  Block* blocks_;
  int64_t buckets_, used_;
  int64_t lowest_ = kLevels, highest_ = -1;
  double longest_[kLevels] = {};
};

}  // namespace halfcore::HC_ISA
