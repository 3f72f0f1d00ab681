#pragma once

#include "cpu/kernels/kernels.h"
#include "math/boxes.h"

namespace halfcore::HC_ISA {

using Box = math::Box<float>;

HC_INLINE Box boxAt(Array boxes, int64_t index) {
  const Vec corners = load(boxes, 4 * index, Part(4));
  return {corners.lanes[0], corners.lanes[1], corners.lanes[2], corners.lanes[3]};
}

HC_INLINE math::Box<Vec> inEveryLane(const Box& box) { return {box.x1, box.y1, box.x2, box.y2}; }

// Whether one of a vector of boxes has an IoU with `box` above the threshold.
HC_INLINE bool anySuppresses(const math::Box<Vec>& kept, const math::Box<Vec>& box, float threshold) {
  return bitsOf(math::iou(math::intersection(kept, box), kept.area(), box.area()) > threshold) != 0;
}

// Boxes as one array for each coordinate. Empty boxes, which overlap nothing, follow the last one.
class BoxList {
 public:
  HC_INLINE static int64_t bytesFor(int64_t capacity) { return 4 * pitchFor(capacity) * sizeof(float); }

  HC_INLINE BoxList(float* memory, int64_t capacity) : memory_(memory), pitch_(pitchFor(capacity)) {}

  HC_INLINE int64_t size() const { return size_; }

  HC_INLINE void add(const Box& box) {
    const float corners[] = {box.x1, box.y1, box.x2, box.y2};
    for (int corner = 0; corner < 4; ++corner) {
      float* at = memory_ + corner * pitch_ + size_;
      for (int v = 0; size_ % kGroup == 0 && v < kVectorsAtOnce; ++v) store(at + v * kLanes, 0.0f);
      *at = corners[corner];
    }
    ++size_;
  }

  HC_INLINE math::Box<Vec> vectorAt(int64_t first) const {
    const float* at = memory_ + first;
    return {load(at), load(at + pitch_), load(at + 2 * pitch_), load(at + 3 * pitch_)};
  }

  // Whether a box from about `first` on has an IoU with `candidate` above the threshold.
  HC_INLINE bool suppresses(const Box& candidate, int64_t first, float threshold) const {
    const math::Box<Vec> box = inEveryLane(candidate);
    for (int64_t group = first / kGroup * kGroup; group < size_; group += kGroup) {
      Vec widestOverlap = 0.0f;
      HC_UNROLL
      for (int v = 0; v < kVectorsAtOnce; ++v) {
        const math::Box<Vec> kept = vectorAt(group + v * kLanes);
        const Vec overlap =
            min(min(kept.x2, box.x2) - max(kept.x1, box.x1), min(kept.y2, box.y2) - max(kept.y1, box.y1));
        widestOverlap = max(overlap, widestOverlap);
      }
      if (bitsOf(widestOverlap > 0.0f) == 0) continue;
      HC_UNROLL
      for (int v = 0; v < kVectorsAtOnce; ++v) {
        if (anySuppresses(vectorAt(group + v * kLanes), box, threshold)) return true;
      }
    }
    return false;
  }

 private:
  static constexpr int64_t kVectorsAtOnce = 2;
  static constexpr int64_t kGroup = kVectorsAtOnce * kLanes;
  HC_INLINE static int64_t pitchFor(int64_t capacity) { return roundUp(capacity, kGroup); }

  float* memory_;
  int64_t pitch_;
  int64_t size_ = 0;
};

}  // namespace halfcore::HC_ISA
