#pragma once

#include "core/view.h"

namespace halfcore {

constexpr int kLargestHeadSize = 128;

// [batch, heads, tokens, size], dense along the last dim. Strides count elements, and an input's may be 0.
struct HeadRows {
  Array array;
  int64_t batchStride, headStride, tokenStride;

  // A head's first row.
  HC_INLINE Array of(int batch, int head) const {
    return {static_cast<char*>(array.data) + (batch * batchStride + head * headStride) * sizeOf(array.dtype),
            array.dtype};
  }
};

// out = dropout(softmax(scale * query key^T + mask)) value, by FlashAttention-2's method (Dao, 2023): a tile of scores
// at a time, under a running maximum. A query that may attend to no key gives zeros. math/attention.h has the formulas.
//
// Both sizes are multiples of 8, up to kLargestHeadSize, and every row is aligned. Where 16-bit operands are multiplied
// as they are, the weights and the scores' gradients are rounded to their dtype on the way into a product.
struct Attention {
  int batch, heads, queries, keys, keySize, valueSize;
  float scale;
  bool isCausal;               // Query i sees keys 0 to i.
  float dropout;               // The chance of dropping a weight.
  HeadRows query, key, value;  // Of one float dtype.
  HeadRows mask;               // Optional [batch, heads, queries, keys], not aligned. A float is added; Bool allows.
  const int32_t* seed;         // Two words. Present if there is dropout.
};

struct AttentionParams {
  Attention problem;
  HeadRows out;  // Of the operands' dtype.
  // Optional [batch, heads, queries, 2]: the greatest score, and the logarithm of the weights' total, both in base 2.
  // Their sum would lose the second where a mask has made the first huge.
  float* normalisers;
};

struct AttentionBackwardParams {
  Attention problem;
  HeadRows out, gradient;  // Of the operands' dtype.
  const float* normalisers;
  HeadRows gradQuery, gradKey, gradValue;  // Each of any float dtype.
  float* gradScores;                       // Optional [batch, heads, queries, keys], which is also the mask's gradient.
};

}  // namespace halfcore
