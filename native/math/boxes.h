#pragma once

#include "core/families/boxes.h"
#include "math/lanes.h"

namespace halfcore::math {

template <class F>
struct Box {
  F x1, y1, x2, y2;

  HC_INLINE F area() const { return (x2 - x1) * (y2 - y1); }
};

template <class F>
HC_INLINE F overlapLength(F lowA, F highA, F lowB, F highB) {
  const F length = select(highA < highB, highA, highB) - select(lowA > lowB, lowA, lowB);
  return select(length < 0.0f, F(0.0f), length);
}

template <class F>
HC_INLINE F intersection(const Box<F>& a, const Box<F>& b) {
  return overlapLength(a.x1, a.x2, b.x1, b.x2) * overlapLength(a.y1, a.y2, b.y1, b.y2);
}

// NaN for two empty boxes. A box suppresses another when this is greater than the threshold, which needs a positive
// intersection, so a kernel may skip the division without one.
template <class F>
HC_INLINE F iou(F intersection, F areaA, F areaB) {
  return intersection / (areaA + areaB - intersection);
}

// Whether a box takes part in NMS at all.
HC_INLINE bool isCandidate(const NmsParams& params, const Box<float>& box, float score) {
  const bool scoresEnough = params.hasScoreThreshold ? score > params.scoreThreshold : !isNan(score);
  return scoresEnough && isFinite(box.x1) && isFinite(box.y1) && isFinite(box.x2) && isFinite(box.y2);
}

}  // namespace halfcore::math
