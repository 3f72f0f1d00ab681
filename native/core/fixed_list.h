#pragma once

#include "core/inline.h"

namespace halfcore {

// A list inside a kernel's parameters, where no standard container can go.
template <class T, int kMost>
struct FixedList {
  static constexpr int kCapacity = kMost;

  int count = 0;
  T items[kMost];

  HC_INLINE T& operator[](int index) { return items[index]; }
  HC_INLINE const T& operator[](int index) const { return items[index]; }
  HC_INLINE T* begin() { return items; }
  HC_INLINE T* end() { return items + count; }
  HC_INLINE const T* begin() const { return items; }
  HC_INLINE const T* end() const { return items + count; }
};

}  // namespace halfcore
