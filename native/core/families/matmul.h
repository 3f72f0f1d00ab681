#pragma once

#include "core/families/epilogue.h"
#include "core/host.h"
#include "core/view.h"

namespace halfcore {

// One of the two strides is 1, and the other is positive. The batch stride may be 0.
struct Matrix {
  const void* data;
  int64_t batchStride, rowStride, columnStride;
};

// out[batch, m, n] = a[batch, m, k] b[batch, k, n] + bias[n]. Each of batch, m, n and k is below 2^31.
struct MatmulParams {
  DType dtype;  // Of a and b.
  int64_t batch, m, n, k;
  Matrix a, b;
  const float* bias;         // Optional.
  Array out;                 // Dense and aligned; `dtype` or Float32.
  ProductEpilogue epilogue;  // Its channels are the n columns.
  WeightCopies* cacheOfB;    // Present when b is a weight that is likely to come again unchanged.
};

}  // namespace halfcore
