#pragma once

#include "cpu/simd/vector.h"

// Masks in memory, with one bit for each channel.
namespace halfcore::HC_ISA {

// The bits of the vector at `channel` in a row of the mask, of which `remaining` channels are left.

template <class Lanes>
HC_INLINE Mask loadMask(const uint8_t* row, int64_t channel, int64_t remaining, Lanes) {
  const uint8_t* at = row + (channel >> 3);
  if (kLanes < 16) return maskFromBits(at[0] >> (kLanes < 8 ? channel & 7 : 0));
  if (kIsPart<Lanes> && remaining <= 8) return maskFromBits(at[0]);
  uint16_t bits = 0;
  __builtin_memcpy(&bits, at, sizeof bits);
  return maskFromBits(bits);
}

// `x` where the bit is set, and 0 elsewhere.
template <class Lanes>
HC_INLINE Vec keepMasked(Vec x, const uint8_t* row, int64_t channel, int64_t remaining, Lanes lanes) {
  if (kLanes != 8) return select(loadMask(row, channel, remaining, lanes), x, 0.0f);
  // Half the instructions: the byte is broadcast as it is loaded.
  using Bytes = uint8_t __attribute__((vector_size(sizeof(Words))));
  const Words laneBits = allWords(1) << laneNumbers();
  return fromWords(wordsOf(x) & Words((Words(Bytes{} + row[channel >> 3]) & laneBits) == laneBits));
}

template <class Lanes>
HC_INLINE void storeMask(uint8_t* row, int64_t channel, int64_t remaining, Mask mask, Lanes) {
  uint8_t* at = row + (channel >> 3);
  const auto bits = static_cast<uint16_t>(bitsOf(kIsPart<Lanes> ? mask && firstLanes(remaining) : mask));
  if (kLanes < 8 && (channel & 7) != 0) {
    at[0] |= bits << 4;
  } else {
    __builtin_memcpy(at, &bits, 1);
    if (kLanes == 16 && (!kIsPart<Lanes> || remaining > 8)) __builtin_memcpy(at, &bits, 2);
  }
}

}  // namespace halfcore::HC_ISA
