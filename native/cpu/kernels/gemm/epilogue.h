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

  // The memory of the residual and of the gate that goes with a place in the result. Either may be null.
  HC_INLINE const char* residualAt(const void* place) const { return like(stages_.residual, place); }
  HC_INLINE const char* gateAt(const void* place) const { return like(stages_.gate, place); }

  // Fetches the operands that go with some bytes of the result.
  HC_INLINE void prefetchFor(const void* start, int64_t bytes) const {
    const char* const operands[] = {residualAt(start), gateAt(start)};
    for (const char* operand : operands) {
      for (int64_t offset = 0; operand != nullptr && offset < bytes; offset += kCacheLine) {
        __builtin_prefetch(operand + offset);
      }
    }
  }

 private:
  HC_INLINE const char* like(const void* operand, const void* place) const {
    const int64_t offset = static_cast<const char*>(place) - static_cast<const char*>(result_.data);
    return operand != nullptr ? static_cast<const char*>(operand) + offset : nullptr;
  }

  const ProductEpilogue& stages_;
  Array result_;
  int64_t channels_;
};

}  // namespace halfcore::HC_ISA
