#include "instructions/lanewise.h"

namespace halfcore::sim {
namespace {

template <class Word>
void blend(Word* __restrict destination, const Word* __restrict values, Word mask) {
  for (Word lane = 0; lane < kLanes; ++lane) {
    const Word chosen = 0 - ((mask >> lane) & 1);
    destination[lane] = (values[lane] & chosen) | (destination[lane] & ~chosen);
  }
}

}  // namespace

void blendLanes(uint32_t* destination, const uint32_t* values, Mask mask) {
  blend<uint32_t>(destination, values, mask);
}
void blendLanes(uint64_t* destination, const uint64_t* values, Mask mask) {
  blend<uint64_t>(destination, values, mask);
}

void readWide(const Warp& warp, const Operand& operand, uint64_t* __restrict values) {
  if (operand.bytes == 8) {
    std::memcpy(values, warp.values<uint64_t>(operand), kLanes * sizeof *values);
    return;
  }
  const uint32_t* words = warp.values<uint32_t>(operand);
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = words[lane];
}

void writeWide(const Warp& warp, const Operand& operand, const uint64_t* __restrict values, Mask mask) {
  if (operand.bytes == 8) return storeLanes(warp, operand, values, mask);
  alignas(64) uint32_t words[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) words[lane] = static_cast<uint32_t>(values[lane]);
  storeLanes(warp, operand, words, mask);
}

}  // namespace halfcore::sim
