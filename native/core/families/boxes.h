#pragma once

#include "core/view.h"

namespace halfcore {

// Boxes are dense, aligned rows of x1, y1, x2, y2, of any float dtype. The formulas are in math/boxes.h.

// Greedy suppression within each image and class. Candidates go by falling score, and equal scores by rising index.
struct NmsParams {
  int64_t batch, count;  // batch * count < 2^31
  int64_t maxOutput;     // May exceed `count`.
  Array boxes;           // [batch, count, 4]
  Array scores;          // [batch, count], of any float dtype.
  Array classes;         // Optional [batch, count], Int32 or Int64.
  float iouThreshold;    // In [0, 1].
  bool hasScoreThreshold;
  float scoreThreshold;
  int32_t* indices;  // [batch, maxOutput], best first, padded with -1.
  int32_t* counts;   // [batch]
};

struct BoxIouParams {
  int64_t batch, n, m;
  Array a, b;  // [batch, n, 4] and [batch, m, 4]
  float* out;  // [batch, n, m]
};

}  // namespace halfcore
