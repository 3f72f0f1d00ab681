// All four operand layouts, with and without a cluster. The depth of a tile picks the swizzle: 64 gives 128 bytes.
#include "cutlass_hopper.cuh"

namespace {

using cute::Int;
using cute::Shape;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using Half = cutlass::half_t;
using Bfloat = cutlass::bfloat16_t;

template <bool kDepthContiguous>
auto strides(int64_t leading) {
  if constexpr (kDepthContiguous) {
    return cute::make_stride(leading, Int<1>{}, int64_t{0});
  } else {
    return cute::make_stride(Int<1>{}, leading, int64_t{0});
  }
}

template <class T, class A, class B, int kM, int kN, int kK, int kClusterM = 1, int kClusterN = 1>
void gemm() {
  constexpr bool kRowsOfA = std::is_same_v<A, Row>;
  constexpr bool kColumnsOfB = std::is_same_v<B, Column>;
  const GemmProblem<T> p{392, 280, 456, kRowsOfA, kColumnsOfB};
  HopperGemm<T, A, B, Row, Shape<int, int, int, int>, Shape<Int<kM>, Int<kN>, Int<kK>>,
             Shape<Int<kClusterM>, Int<kClusterN>, Int<1>>, kM == 64>::check(p, {p.m, p.n, p.k, 1},
                                                                             strides<kRowsOfA>(p.strideOfA()),
                                                                             strides<kColumnsOfB>(p.strideOfB()),
                                                                             strides<true>(p.n));
}

// A tensor contraction: M and N each have two modes, which gives the tensor maps more dimensions.
void contraction() {
  using Modes = cute::Stride<int64_t, int64_t>;
  using Operand = cute::Stride<Modes, Int<1>, int64_t>;
  using Result = cute::Stride<Modes, cute::Stride<Int<1>, int64_t>, int64_t>;
  constexpr int kInner = 136;
  const GemmProblem<Half> p{3 * kInner, 2 * kInner, 456, true, true};
  const Operand operand{{p.k, kInner * p.k}, {}, 0};
  HopperGemm<Half, Operand, Operand, Result, Shape<Shape<int, int>, Shape<int, int>, int, int>,
             Shape<Shape<Int<128>>, Shape<Int<64>>, Int<64>>,
             Shape<Int<2>, Int<1>, Int<1>>>::check(p, {{kInner, 3}, {kInner, 2}, p.k, 1}, operand, operand,
                                                   {{p.n, kInner * p.n}, {{}, kInner}, 0});
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"row-column", gemm<Half, Row, Column, 128, 256, 64>},
                  {"row-row", gemm<Half, Row, Row, 128, 32, 32>},
                  {"column-column", gemm<Half, Column, Column, 64, 64, 16>},
                  {"column-row", gemm<Half, Column, Row, 128, 128, 64>},
                  {"row-column-cluster", gemm<Bfloat, Row, Column, 64, 64, 64, 2, 1>},
                  {"row-row-cluster", gemm<Bfloat, Row, Row, 128, 128, 64, 2, 1>},
                  {"column-column-cluster", gemm<Bfloat, Column, Column, 128, 64, 64, 1, 2>},
                  {"column-row-cluster", gemm<Bfloat, Column, Row, 128, 64, 64, 2, 2>},
                  {"contraction-cluster", contraction}});
}
