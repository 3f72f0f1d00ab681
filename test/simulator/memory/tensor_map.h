// What the simulator keeps in a CUtensorMap, and which elements a copy through one touches.
#pragma once

#include <cstdint>
#include <vector>

namespace halfcore::sim {

constexpr int kMaxTensorRank = 5;

// Shared memory is swizzled in 16-byte chunks: within a span, by the number of the 128-byte line.
inline uint32_t swizzle(uint32_t address, uint32_t span) {
  return span == 0 ? address : address ^ ((address >> 3) & (span - 16));
}

struct TensorMap {
  static constexpr uint64_t kSignature = 0x70616d2d726f736e;

  uint64_t address;
  uint64_t reserved;  // CUTLASS clears a bit of this word, to get round a fault of some drivers
  uint64_t signature;
  uint64_t strides[kMaxTensorRank - 1];  // in bytes, of dimension 1 upward
  uint32_t lastIndex[kMaxTensorRank];
  uint16_t box[kMaxTensorRank];
  uint8_t steps[kMaxTensorRank];
  uint8_t rank;
  uint8_t elementBytes;
  uint8_t swizzleSpan;  // 0, 32, 64 or 128

  // A run of box[0] elements along dimension 0.
  struct Line {
    bool inside;
    uint64_t address;  // of the tensor's element 0 in that dimension
  };
  std::vector<Line> linesOfBox(const int32_t* start) const;

 private:
  Line lineAt(const int64_t* coordinates) const;
};

static_assert(sizeof(TensorMap) <= 128);

}  // namespace halfcore::sim
