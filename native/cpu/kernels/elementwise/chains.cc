#include "cpu/kernels/elementwise/chains.h"

#include "cpu/fused_program.h"
#include "cpu/kernels/elementwise/evaluate.h"

namespace halfcore::HC_ISA {
namespace {

using Bundle = Vec[kBundleVectors];

HC_INLINE void handOn(const Link* link, int64_t index, int64_t count, const Bundle& x) {
  if (link->function == nullptr) return;
  link->function(link, index, count, x[0].lanes, x[1].lanes, x[2].lanes, x[3].lanes, x[4].lanes, x[5].lanes, x[6].lanes,
                 x[7].lanes);
}

// The Link::Function that calls Action::apply(link, index, count, bundle).
template <class Action>
void linkOf(const Link* link, int64_t index, int64_t count, Floats x0, Floats x1, Floats x2, Floats x3, Floats x4,
            Floats x5, Floats x6, Floats x7) {
  Bundle x = {x0, x1, x2, x3, x4, x5, x6, x7};
  Action::apply(*link, index, count, x);
  handOn(link + 1, index, count, x);
}

// Calls body(vector, its first element, Whole or Part) for the vectors of a bundle that has `count` elements.
template <class Lanes, class Body>
HC_INLINE void forBundle(int64_t count, const Body& body) {
  HC_UNROLL
  for (int v = 0; v < kBundleVectors; ++v) {
    if (kIsPart<Lanes> && count < (v + 1) * kLanes) {
      if (count > v * kLanes) body(v, v * kLanes, Part(count - v * kLanes));
      return;
    }
    body(v, v * kLanes, Whole{});
    // The compiler would shuffle the loads and stores, which throws the hardware's prefetcher.
    asm volatile("" ::: "memory");
  }
}

// With no branch, which the compiler would spread through the addresses of all the vectors.
HC_INLINE void* bundleOf(const FormulaOperand& operand, DType dtype, int64_t index) {
  return advance({operand.data, dtype}, index & (int64_t{operand.isUniform} - 1)).data;
}

template <DType kDType, class Lanes>
struct Load {
  HC_INLINE static void apply(const Link& link, int64_t index, int64_t count, Bundle& x) {
    const void* from = bundleOf(*link.first, kDType, index);
    HC_UNROLL
    for (Vec& each : x) each = 0.0f;
    forBundle<Lanes>(count, [&](int v, int at, auto lanes) HC_LAMBDA { x[v] = load(from, kDType, at, lanes); });
  }
};

// Widens the first operand into the second, and leaves the bundle alone.
template <DType kDType, class Lanes>
struct Stage {
  HC_INLINE static void apply(const Link& link, int64_t index, int64_t count, Bundle&) {
    Bundle values;
    Load<kDType, Lanes>::apply(link, index, count, values);
    storeSeveral({link.second->data, DType::Float32}, 0, values);
  }
};

template <DType kDType, class Lanes>
struct Store {
  HC_INLINE static void apply(const Link& link, int64_t index, int64_t count, Bundle& x) {
    void* to = bundleOf(*link.first, kDType, index);
    forBundle<Lanes>(count, [&](int v, int at, auto lanes) HC_LAMBDA { store(to, kDType, at, x[v], lanes); });
  }
};

template <DType kDType>
struct Round {
  HC_INLINE static void apply(const Link&, int64_t, int64_t, Bundle& x) { roundSeveral(kDType, x); }
};

// The bundle is a, and becomes the result. The link's operands are b and c, whole bundles of float32.
template <math::Formula kFormula>
struct Apply {
  HC_INLINE static void apply(const Link& link, int64_t index, int64_t, Bundle& x) {
    constexpr int kArity = math::FormulaOf<kFormula>::kArity;
    const void* b = kArity > 1 ? bundleOf(*link.first, DType::Float32, index) : nullptr;
    const void* c = kArity > 2 ? bundleOf(*link.second, DType::Float32, index) : nullptr;
    const Coefficients k = link.coefficients;
    forBundle<Whole>(kBundle, [&](int v, int at, auto) HC_LAMBDA {
      x[v] = evaluate<kFormula>(x[v], kArity > 1 ? load(b, DType::Float32, at) : Vec(0.0f),
                                kArity > 2 ? load(c, DType::Float32, at) : Vec(0.0f), k);
    });
  }
};

Link::Function applierOf(int formula) {
  switch (static_cast<math::Formula>(formula)) {
#define HC_CASE(name)       \
  case math::Formula::name: \
    return linkOf<Apply<math::Formula::name>>;
    HC_CHAINED_FORMULAS(HC_CASE)
#undef HC_CASE
    default:
      __builtin_trap();
  }
}

template <template <DType, class> class Move, class Lanes>
Link::Function moverOf(const FormulaOperand& operand) {
  Link::Function function = nullptr;
  withFloatType(operand.dtype, [&](auto dtype) HC_LAMBDA {
    function = operand.isPadded ? linkOf<Move<dtype, Whole>> : linkOf<Move<dtype, Lanes>>;
  });
  return function;
}

}  // namespace

Chains::Chains()
    : staged_{{.data = stagedValues_[0], .isUniform = true}, {.data = stagedValues_[1], .isUniform = true}} {}

template <class Lanes>
void Chains::addTo(Links& links, const Formula& formula) const {
  const auto append = [&](Link::Function function, const FormulaOperand* first, const FormulaOperand* second)
                          HC_LAMBDA { links[links.count++] = {function, first, second, formula.coefficients}; };
  if (formula.inputs[0] != nullptr) append(moverOf<Load, Lanes>(*formula.inputs[0]), formula.inputs[0], nullptr);
  const FormulaOperand* others[2] = {};
  for (int other = 0; other + 1 < formula.arity; ++other) {
    const FormulaOperand* input = formula.inputs[other + 1];
    const bool isReadable = input->dtype == DType::Float32 && (input->isPadded || !kIsPart<Lanes>);
    others[other] = isReadable ? input : &staged_[other];
    if (!isReadable) append(moverOf<Stage, Lanes>(*input), input, others[other]);
  }
  append(applierOf(formula.formula), others[0], others[1]);
  if (formula.rounding == DType::Float16) append(linkOf<Round<DType::Float16>>, nullptr, nullptr);
  if (formula.rounding == DType::BFloat16) append(linkOf<Round<DType::BFloat16>>, nullptr, nullptr);
  if (formula.out != nullptr) append(moverOf<Store, Lanes>(*formula.out), formula.out, nullptr);
}

void Chains::add(const Formula& formula) {
  addTo<Whole>(whole_, formula);
  addTo<Part>(partial_, formula);
}

void Chains::close() { whole_[whole_.count++].function = partial_[partial_.count++].function = nullptr; }

void Chains::run(Entry entry, int64_t count) const {
  const int64_t whole = count / kBundle * kBundle;
  // A chain starts with a load, which costs less here than as a link.
  const Link* start = &whole_[entry.whole];
  withFloatType(start->first->dtype, [&](auto dtype) HC_LAMBDA {
    for (int64_t index = 0; index < whole; index += kBundle) {
      Bundle x;
      Load<dtype, Whole>::apply(*start, index, kBundle, x);
      handOn(start + 1, index, kBundle, x);
    }
  });
  if (whole < count) handOn(&partial_[entry.partial], whole, count - whole, {});
#ifdef __AVX__
  // The compiler leaves this out after a call that takes vectors, and SSE code would then run slowly.
  __builtin_ia32_vzeroupper();
#endif
}

}  // namespace halfcore::HC_ISA
