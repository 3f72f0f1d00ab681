// CUTLASS's warp-specialised GEMM: TMA loads, wgmma, and an epilogue of stmatrix and TMA stores.
#pragma once

#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "gemm_problem.cuh"

// A, B and D are layouts or CuTe strides.
template <class T, class A, class B, class D, class Problem, class Tile, class Cluster, bool kPingPong = false>
struct HopperGemm {
  using Sm90 = cutlass::arch::Sm90;
  using TensorOp = cutlass::arch::OpClassTensorOp;
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Sm90, TensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, D, 8, T, D, 8,
      std::conditional_t<kPingPong, cutlass::epilogue::TmaWarpSpecialized,
                         cutlass::epilogue::TmaWarpSpecializedCooperative>>::CollectiveOp;
  using MainLoop = typename cutlass::gemm::collective::CollectiveBuilder<
      Sm90, TensorOp, T, A, 8, T, B, 8, float, Tile, Cluster, cutlass::gemm::collective::StageCount<3>,
      std::conditional_t<kPingPong, cutlass::gemm::KernelTmaWarpSpecializedPingpong,
                         cutlass::gemm::KernelTmaWarpSpecializedCooperative>>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<Problem, MainLoop, Epilogue>;

  static void check(const GemmProblem<T>& p, Problem shape, typename Kernel::StrideA strideA,
                    typename Kernel::StrideB strideB, typename Kernel::StrideD strideD) {
    using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
    const typename Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                                             shape,
                                             {p.a, strideA, p.b, strideB},
                                             {{1.0F, 0.0F}, nullptr, strideD, p.d, strideD}};
    EXPECT(Gemm::can_implement(arguments) == cutlass::Status::kSuccess);
    EXPECT(Gemm()(arguments, allocate<char>(Gemm::get_workspace_size(arguments) + 1)) == cutlass::Status::kSuccess);
    p.verify();
  }
};
