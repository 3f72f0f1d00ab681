// CUTLASS's GEMMs for Turing and Ampere. ARCHITECTURE is 75 or 80.
#include <cutlass/gemm/device/gemm.h>

#include "gemm_problem.cuh"

namespace {

using cutlass::gemm::GemmShape;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

constexpr bool kAmpere = ARCHITECTURE == 80;
using Architecture = std::conditional_t<kAmpere, cutlass::arch::Sm80, cutlass::arch::Sm75>;

template <class T, class LayoutA, class LayoutB, int kDepth = kAmpere ? 16 : 8>
void gemm() {
  using Gemm =
      cutlass::gemm::device::Gemm<T, LayoutA, T, LayoutB, T, Row, float, cutlass::arch::OpClassTensorOp, Architecture,
                                  GemmShape<128, 128, 32>, GemmShape<64, 64, 32>, GemmShape<16, 8, kDepth>,
                                  cutlass::epilogue::thread::LinearCombination<T, 8, float, float>,
                                  cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, kAmpere ? 4 : 2>;
  const GemmProblem<T> p{264, 136, 328, std::is_same_v<LayoutA, Row>, std::is_same_v<LayoutB, Column>};
  EXPECT(Gemm()({{p.m, p.n, p.k}, {p.a, p.strideOfA()}, {p.b, p.strideOfB()}, {p.d, p.n}, {p.d, p.n}, {1.0F, 0.0F}}) ==
         cutlass::Status::kSuccess);
  p.verify();
}

}  // namespace

int main(int count, char** arguments) {
  using Other = std::conditional_t<kAmpere, cutlass::bfloat16_t, cutlass::half_t>;
  return runCase(count, arguments,
                 {{"row-column", gemm<cutlass::half_t, Row, Column>},
                  {"column-row", gemm<Other, Column, Row>},
                  {"depth-8", gemm<Other, Row, Column, 8>}});
}
