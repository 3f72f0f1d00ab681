#pragma once

#include "core/view.h"

namespace halfcore {

// Each line to one value: `out` is [outer, inner]. Integer and bool inputs are reduced exactly, in int64.
struct ReduceParams {
  enum class Kind {
    Sum,         // scale * sum(x). An integer sum ignores `scale`.
    SumSquares,  // scale * sum((x - center)^2). Floats only.
    SumExp,      // scale * sum(exp(x - center)). Floats only.
    Max,         // A NaN wins.
    Min,
    ArgMax,  // The first best position, as Int32. A NaN is best.
    ArgMin,
  };
  Kind kind;
  Lines lines;
  Array in, out;        // `out` has any dtype.
  const float* center;  // [outer, inner]
  float scale;
};

// Softmax and its kin along each line. Backward starts again from `x`, as a 16-bit output has lost too much.
// With p = softmax(x), and target t = weights * ((1 - smoothing) * oneHot(label) + smoothing / length):
//
//   kind          forward                             backward
//   Softmax       p                                   p * (g - sum(g * p))
//   LogSoftmax    (x - max) - log(sum(exp(x - max)))  g - p * sum(g)
//   CrossEntropy  -sum(t * log p), [outer, inner]     g * (p * sum(t) - t), with g [outer, inner]
//
// A line whose label is `ignoreIndex` gives zeros. Without smoothing, a -inf logit off the label is harmless.
struct SoftmaxParams {
  enum class Kind { Softmax, LogSoftmax, CrossEntropy };
  Kind kind;
  Lines lines;
  Array x, out;          // Floats, each of its own dtype.
  Array gradient;        // g, of any float dtype. Present for backward.
  Array labels;          // [outer, inner], of any integer dtype.
  const float* weights;  // Optional [length].
  int64_t ignoreIndex;
  float smoothing;
};

// Inclusive running sums along each line. Floats give any float dtype; the rest give Int32.
struct ScanParams {
  Lines lines;
  Array in, out;
};

// The positions of the first `count` truths among `length`, in order. There must be so many.
struct CompactParams {
  int64_t length, count;
  Array mask;
  int32_t* positions;
};

// The stable order of each row of [rows, length], by math::sortKey. Any dtype but Int64; rows * length < 2^31.
struct SortParams {
  int64_t rows, length;
  Array in;
  bool descending;
  int32_t* order;
};

}  // namespace halfcore
