#pragma once

#include "core/families/attention.h"
#include "math/lanes.h"

// Scores are kept in base 2, whose exponential is the cheaper one.
namespace halfcore::math {

constexpr float kLog2OfE = 1.44269504f;

// A bias of minus infinity hides even a NaN. The lowest finite one, with which some models mask, must stay finite.
template <class F>
HC_INLINE F maskedScore(F score, F bias) {
  const F scaled = bias * kLog2OfE;
  return select(bias < -kLargestFloat, bias, score + select(scaled < -kLargestFloat, F(-kLargestFloat), scaled));
}

// What to take off a row's scores. With no key yet, anything finite leaves its weights at 0.
template <class F>
HC_INLINE F referenceScore(F greatest) {
  return select(greatest < -kLargestFloat, F(0.0f), greatest);
}

// MurmurHash3's finaliser, on a word or a vector of them.
template <class Word>
HC_INLINE Word scramble(Word word) {
  word = (word ^ (word >> 16)) * 0x85ebca6bU;
  word = (word ^ (word >> 13)) * 0xc2b2ae35U;
  return word ^ (word >> 16);
}

// Whether a weight is dropped follows from a hash of its place, so every pass on every device finds the same ones,
// whatever its tiles, and no mask is stored.
struct AttentionDropout {
  bool isOn;
  uint32_t threshold;  // A weight is kept if its draw reaches this.
  float gain;          // Of those that are kept.

  HC_INLINE explicit AttentionDropout(const Attention& problem)
      : isOn(problem.seed != nullptr),
        threshold(static_cast<uint32_t>(ceil(problem.dropout * 0x1p24f))),
        gain(problem.dropout < 1 ? 1 / (1 - problem.dropout) : 0) {}

  // `row` counts the queries of all heads.
  HC_INLINE static uint32_t saltOf(const Attention& problem, int64_t row) {
    if (problem.seed == nullptr) return 0;
    return scramble(scramble(static_cast<uint32_t>(row ^ problem.seed[0])) +
                    static_cast<uint32_t>((row >> 32) ^ problem.seed[1]));
  }

  // Below 2^24.
  template <class Word>
  HC_INLINE static Word draw(Word salt, uint32_t key) {
    return scramble(salt + key * 0x9e3779b9U) >> 8;
  }
};

}  // namespace halfcore::math
