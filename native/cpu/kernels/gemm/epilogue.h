#pragma once

#include "core/families/epilogue.h"
#include "cpu/context.h"
#include "cpu/simd/storage.h"

namespace halfcore::HC_ISA {

// Applies a ProductEpilogue in place, to parts of the result that were just stored and so are in the first-level cache.
// Reading them back is what makes it start from the very bits that the product alone would give.
class Epilogue {
 public:
  // Some channels of some rows. Row r starts at element offsets[r] from `origin`, which is inside the result. With a
  // mask, the first channel is a multiple of 8.
  struct Block {
    void* origin;
    const int64_t* offsets;
    int64_t rows, firstChannel, channels;
  };

  HC_INLINE Epilogue(const ProductEpilogue& stages, Array result, int64_t channels)
      : stages_(stages), result_(result), channels_(channels) {}

  HC_INLINE const Epilogue* orNull() const { return stages_.isEmpty() ? nullptr : this; }

  void apply(const Block& block) const;
  // For a product whose tasks cannot do it as they go.
  void applyToAll(const CpuContext& context, int64_t rows) const;

  // Fetches the operands that go with some bytes of the result.
  HC_INLINE void prefetchFor(const char* start, int64_t bytes) const {
    const int64_t place = start - static_cast<const char*>(result_.data);
    const void* const operands[] = {stages_.residual, stages_.gate};
    for (const void* operand : operands) {
      for (int64_t offset = 0; operand != nullptr && offset < bytes; offset += kCacheLine) {
        __builtin_prefetch(static_cast<const char*>(operand) + place + offset);
      }
    }
  }

 private:
  const ProductEpilogue& stages_;
  Array result_;
  int64_t channels_;
};

}  // namespace halfcore::HC_ISA
