#pragma once

// Masks for the instruction sets that keep them in ordinary vectors. Included after their vector types.
namespace halfcore::HC_ISA {

struct Mask {
  Ints lanes;
};
HC_INLINE Mask operator&&(Mask a, Mask b) { return {a.lanes & b.lanes}; }
HC_INLINE Mask operator||(Mask a, Mask b) { return {a.lanes | b.lanes}; }
HC_INLINE Mask operator!(Mask a) { return {~a.lanes}; }

HC_INLINE Mask isLess(Floats a, Floats b) { return {a < b}; }
HC_INLINE Mask isLessOrEqual(Floats a, Floats b) { return {a <= b}; }
HC_INLINE Mask isEqual(Floats a, Floats b) { return {a == b}; }
HC_INLINE Mask isEqual(Words a, Words b) { return {a == b}; }

struct Whole {};
struct Part {
  int count;
  HC_INLINE explicit Part(int64_t lanes) : count(static_cast<int>(lanes)) {}
};

constexpr bool kHasPairs = false;

}  // namespace halfcore::HC_ISA
