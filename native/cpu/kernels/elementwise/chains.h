#pragma once

#include "core/families/fused.h"
#include "cpu/kernels/elementwise/formulas.h"

// Short formulas run as threaded code (Bell, 1973): a chain of small functions, each of which ends by calling the next.
// They hand on a bundle of vectors as arguments, so that a value stays in registers from one formula to the next.
namespace halfcore::HC_ISA {

// As many as the calling conventions of x86-64 and Arm pass in registers.
constexpr int kBundleVectors = 8;
constexpr int64_t kBundle = kBundleVectors * kLanes;

struct Link {
  // The bundle starts at element `index`, and has `count` elements.
  using Function = void (*)(const Link* link, int64_t index, int64_t count, Floats, Floats, Floats, Floats, Floats,
                            Floats, Floats, Floats);

  Function function;  // Null ends the chain.
  const FormulaOperand *first, *second;
  Coefficients coefficients;
};

// Operands are held by address, and their data may move between runs. A uniform one has a bundle of elements.
class Chains {
 public:
  struct Formula {
    int formula, arity;  // One of HC_CHAINED_FORMULAS.
    Coefficients coefficients;
    const FormulaOperand* inputs[kMaxMapInputs];  // With no first input, it takes the result of the formula before.
    DType rounding;                               // Of the result, which stays float32.
    const FormulaOperand* out;                    // Optional.
  };

  // Where a chain starts, in each of its forms.
  struct Entry {
    int whole, partial;
  };

  Chains();
  Chains(const Chains&) = delete;
  Chains& operator=(const Chains&) = delete;

  HC_INLINE Entry open() const { return {whole_.count, partial_.count}; }
  void add(const Formula& formula);
  void close();

  void run(Entry entry, int64_t count) const;

 private:
  // For each formula: a load, two stagings, itself, a rounding, a store and the chain's end.
  using Links = FixedList<Link, 7 * kMaxFusedInstructions>;

  template <class Lanes>
  void addTo(Links& links, const Formula& formula) const;

  Links whole_, partial_;  // For whole bundles, and for a last one that is not.
  // Where b and c go first if a formula cannot read them in place.
  FormulaOperand staged_[2];
  alignas(kCacheLine) float stagedValues_[2][kBundle];
};

}  // namespace halfcore::HC_ISA
