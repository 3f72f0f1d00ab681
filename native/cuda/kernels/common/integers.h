#pragma once

#include <cstdint>

#include "core/error.h"
#include "core/inline.h"

namespace halfcore::cuda {

// For a >= 0 and b > 0, without overflow.
template <class A, class B>
HC_INLINE constexpr auto ceilDiv(A a, B b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class A, class B>
HC_INLINE constexpr auto roundUp(A a, B b) {
  return ceilDiv(a, b) * b;
}

// The least s with 2^s >= value.
HC_INLINE constexpr int ceilLog2(int64_t value) {
  int shift = 0;
  while ((int64_t{1} << shift) < value) ++shift;
  return shift;
}

// Kernels count some things in 32 bits, and round those counts up to whole tiles.
inline int checkedInt(int64_t count, const char* what) {
  constexpr int64_t kLimit = INT32_MAX - 4096;
  if (count <= kLimit) return static_cast<int>(count);
  throw Error(Error::Code::Argument,
              "the GPU takes at most " + std::to_string(kLimit) + " " + what + ", got " + std::to_string(count));
}

inline bool isAligned(const void* data, int bytes) { return reinterpret_cast<uintptr_t>(data) % bytes == 0; }

struct Division {
  int quotient, remainder;
};

// Divides numbers in [0, 2^31) by a multiplication and a shift. A GPU has no instruction for division.
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(static_cast<int>(divisor)),
        shift_(ceilLog2(divisor)),
        multiplier_(static_cast<uint32_t>((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1)) {}

  HC_INLINE int divisor() const { return divisor_; }

  HC_INLINE Division divide(uint32_t value) const {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(value, multiplier_);
#else
    const auto high = static_cast<uint32_t>(uint64_t{value} * multiplier_ >> 32);
#endif
    const uint32_t quotient = (high + value) >> shift_;
    return {static_cast<int>(quotient), static_cast<int>(value - quotient * divisor_)};
  }

 private:
  int divisor_ = 1;
  int shift_ = 0;
  uint32_t multiplier_ = 1;
};

}  // namespace halfcore::cuda
