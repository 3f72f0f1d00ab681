#pragma once

// Whatever includes this is compiled once per instruction set, into the namespace halfcore::HC_ISA. Such code must use
// no function that the linker could share between the sets, which rules out most of the standard library.
//
// Each set's header gives the same primitives:
//   Floats, Words, Ints, Shorts    kLanes numbers, with the compiler's operators
//   Mask                           one truth a lane, from isLess, isLessOrEqual and isEqual, for blend and bitsOf
//   Whole, Part(count)             which lanes a load or store touches; the others load as 0
//   larger(a, b), smaller(a, b)    b if either is NaN
//   multiplyAdd                    fused where the hardware can
//   shorten, storeBytes            of words that fit
//   streamWords, streamShorts      aligned stores past the caches, which other threads see after finishStreams
#if defined(HC_AVX512)
#define HC_ISA avx512
#include "cpu/simd/avx512.h"
#elif defined(HC_AVX2)
#define HC_ISA avx2
#include "cpu/simd/avx2.h"
#else
#define HC_ISA portable
#include "cpu/simd/portable.h"
#endif

#define HC_UNROLL _Pragma("GCC unroll 32")
#define HC_LAMBDA __attribute__((always_inline))

namespace halfcore::HC_ISA {

// The lane type that the formulas of math/ take.
struct Vec {
  Floats lanes;

  Vec() = default;
  HC_INLINE Vec(Floats floats) : lanes(floats) {}
  HC_INLINE Vec(float value) : lanes(broadcast(value)) {}
};

HC_INLINE Words wordsOf(Vec x) { return Words(x.lanes); }
HC_INLINE Vec fromWords(Words words) { return Floats(words); }
HC_INLINE Vec toFloats(Ints ints) { return __builtin_convertvector(ints, Floats); }

HC_INLINE Vec operator+(Vec a, Vec b) { return a.lanes + b.lanes; }
HC_INLINE Vec operator-(Vec a, Vec b) { return a.lanes - b.lanes; }
HC_INLINE Vec operator*(Vec a, Vec b) { return a.lanes * b.lanes; }
HC_INLINE Vec operator/(Vec a, Vec b) { return a.lanes / b.lanes; }
HC_INLINE Vec operator-(Vec a) { return -a.lanes; }
HC_INLINE Mask operator<(Vec a, Vec b) { return isLess(a.lanes, b.lanes); }
HC_INLINE Mask operator>(Vec a, Vec b) { return isLess(b.lanes, a.lanes); }
HC_INLINE Mask operator<=(Vec a, Vec b) { return isLessOrEqual(a.lanes, b.lanes); }
HC_INLINE Mask operator>=(Vec a, Vec b) { return isLessOrEqual(b.lanes, a.lanes); }
HC_INLINE Mask operator==(Vec a, Vec b) { return isEqual(a.lanes, b.lanes); }

HC_INLINE Vec select(Mask mask, Vec a, Vec b) { return blend(mask, a.lanes, b.lanes); }
HC_INLINE Words select(Mask mask, Words a, Words b) { return Words(blend(mask, Floats(a), Floats(b))); }
HC_INLINE Vec fma(Vec a, Vec b, Vec c) { return multiplyAdd(a.lanes, b.lanes, c.lanes); }
HC_INLINE Vec max(Vec a, Vec b) { return larger(a.lanes, b.lanes); }
HC_INLINE Vec min(Vec a, Vec b) { return smaller(a.lanes, b.lanes); }
HC_INLINE Vec abs(Vec x) { return fromWords(wordsOf(x) & 0x7fffffffU); }
HC_INLINE Vec sqrt(Vec x) { return squareRoot(x.lanes); }
HC_INLINE Vec rint(Vec x) { return roundToEven(x.lanes); }
HC_INLINE Vec withSignOf(Vec size, Vec x) { return fromWords(wordsOf(size) | (wordsOf(x) & 0x80000000U)); }
HC_INLINE Vec floor(Vec x) { return select(rint(x) > x, rint(x) - 1.0f, rint(x)); }
HC_INLINE Vec ceil(Vec x) { return -floor(-x); }

HC_INLINE Words allWords(uint32_t value) { return Words{} + value; }

HC_INLINE Words laneNumbers() {
  Words numbers{};
  HC_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class Lanes>
constexpr bool kIsPart = __is_same(Lanes, Part);

HC_INLINE Mask firstLanes(int64_t count) { return maskFromBits((1U << count) - 1); }
HC_INLINE Part partOf(int64_t remaining) { return Part(remaining < kLanes ? remaining : kLanes); }

// Lane l gets lane l ^ distance.
HC_INLINE Vec swapped(Vec x, uint32_t distance) {
#ifdef __clang__
  Vec result = x;
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = x.lanes[lane ^ distance];
  return result;
#else
  return __builtin_shuffle(x.lanes, laneNumbers() ^ distance);
#endif
}

// Combines the lanes pairwise, and gives the result in every lane.
template <class Combine>
HC_INLINE Vec acrossLanes(Vec x, const Combine& combine) {
  HC_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) x = combine(x, swapped(x, distance));
  return x;
}

HC_INLINE Vec sumOfLanes(Vec x) {
  return acrossLanes(x, [](Vec a, Vec b) HC_LAMBDA { return a + b; });
}

// Calls body(index, Whole or Part) for each vector of `count` elements.
template <class Body>
HC_INLINE void forEachVector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole{});
  if (index < count) body(index, Part(count - index));
}

}  // namespace halfcore::HC_ISA
