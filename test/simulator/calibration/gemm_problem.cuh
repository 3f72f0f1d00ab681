// A product of small integers, whose answer is exact in every type, and the plain loop that checks it.
#pragma once

#include "../programs/harness.cuh"

// A is m x k and B is k x n; each has either k or its other side contiguous. D is m x n, row by row.
template <class T>
struct GemmProblem {
  int m, n, k;
  bool kContiguousInA, kContiguousInB;
  std::vector<T> hostA = smallIntegers<T>(m * k);
  std::vector<T> hostB = smallIntegers<T>(k * n);
  T* a = upload(hostA);
  T* b = upload(hostB);
  T* d = allocate<T>(m * n);

  int strideOfA() const { return kContiguousInA ? k : m; }
  int strideOfB() const { return kContiguousInB ? k : n; }

  void verify() const {
    const std::vector<T> actual = download(d, m * n);
    const std::vector<float> left(hostA.begin(), hostA.end());
    const std::vector<float> right(hostB.begin(), hostB.end());
    for (int row = 0; row < m; ++row) {
      for (int column = 0; column < n; ++column) {
        float sum = 0;
        for (int i = 0; i < k; ++i) {
          sum += left[kContiguousInA ? row * k + i : i * m + row] *
                 right[kContiguousInB ? column * k + i : i * n + column];
        }
        EXPECT(static_cast<float>(actual[row * n + column]) == static_cast<float>(T(sum)));
      }
    }
  }
};
