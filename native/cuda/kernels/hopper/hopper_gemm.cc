#include "cuda/kernels/hopper/hopper_gemm.h"

#include <array>

#include "cuda/check.h"

namespace halfcore::cuda {
namespace {

constexpr int kElementBytes = 2;

struct Dim {
  int64_t size, stride;
  int box;
};

// The module never links the driver's library, so that it loads where there is none.
decltype(&cuTensorMapEncodeTiled) findEncoder() {
  constexpr int kSinceVersion = 12000;
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kSinceVersion, cudaEnableDefault, &found),
        "reach the driver");
  if (function == nullptr) throw Error(Error::Code::Cuda, "the NVIDIA driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

// Lines of `length` elements, in three outer dims.
CUtensorMap encodeMap(DType dtype, const void* data, int64_t length, const std::array<Dim, 3>& outer) {
  static const auto encode = findEncoder();
  cuuint64_t sizes[4] = {static_cast<cuuint64_t>(length)};
  cuuint64_t strides[3];
  cuuint32_t box[4] = {kPatchSize};
  const cuuint32_t everyElement[4] = {1, 1, 1, 1};
  int64_t span = roundUp(length * kElementBytes, kVectorBytes);
  for (int dim = 0; dim < 3; ++dim) {
    // The stride of a dim of size 1 is never used, but is still checked.
    const int64_t stride = outer[dim].size == 1 ? span : outer[dim].stride * kElementBytes;
    sizes[dim + 1] = outer[dim].size;
    strides[dim] = stride;
    box[dim + 1] = outer[dim].box;
    span = stride * outer[dim].size;
  }
  CUtensorMap map;
  const auto type = dtype == DType::Float16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  const CUresult status =
      encode(&map, type, 4, const_cast<void*>(data), sizes, strides, box, everyElement, CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error(Error::Code::Cuda, "the driver refused a tensor map, with error " + std::to_string(status));
  return map;
}

// A problem has several images or several matrices, never both. Matrices that are all one have no dim.
Dim lastDim(const Gemm& problem, int64_t batchStride, const PatchGrid& pixels, int64_t imageStride) {
  if (problem.batch > 1) return {batchStride == 0 ? 1 : problem.batch, batchStride, 1};
  return {pixels.size.image, imageStride, 1 << pixels.imageShift()};
}

CUtensorMap mapOfA(const Gemm& problem, const PatchedGemm& patches, int phaseY, int phaseX) {
  const PatchGrid& pixels = problem.a.alongK ? patches.rows : patches.depth;
  const WindowAxis& height = patches.windows.height;
  const WindowAxis& width = patches.windows.width;
  const int64_t pitch = problem.a.pitch;
  const int64_t lineStride = width.input * pitch;
  const char* corner =
      static_cast<const char*>(problem.a.data) + (phaseY * lineStride + phaseX * pitch) * kElementBytes;
  return encodeMap(
      problem.dtype, corner, patches.windows.channels,
      {Dim{ceilDiv(width.input - phaseX, width.stride), pitch * width.stride, 1 << pixels.widthShift},
       Dim{ceilDiv(height.input - phaseY, height.stride), lineStride * height.stride, 1 << pixels.heightShift},
       lastDim(problem, problem.a.batchStride, pixels, height.input * lineStride)});
}

CUtensorMap mapOfB(const Gemm& problem, const PatchGrid& depth) {
  const GemmOperand& b = problem.b;
  const Point size = depth.size;
  const Dim last = lastDim(problem, b.batchStride, depth, b.pitch * size.x * size.y);
  if (b.alongK)
    return encodeMap(problem.dtype, b.data, size.x,
                     {Dim{size.y, size.x, 1}, Dim{problem.n, b.pitch, kPatchSize}, last});
  return encodeMap(
      problem.dtype, b.data, problem.n,
      {Dim{size.x, b.pitch, 1 << depth.widthShift}, Dim{size.y, b.pitch * size.x, 1 << depth.heightShift}, last});
}

CUtensorMap mapOfOutput(const Gemm& problem, const PatchGrid& rows) {
  const Output& out = problem.out;
  return encodeMap(
      problem.dtype, out.array.data, problem.n,
      {Dim{rows.size.x, out.rowStride, 1 << rows.widthShift}, Dim{rows.size.y, out.lineStride, 1 << rows.heightShift},
       lastDim(problem, out.batchStride, rows, out.imageStride)});
}

}  // namespace

HopperGemm describeForHopper(const TiledGemm& problem, const GemmPlan& plan) {
  HopperGemm gemm{.problem = problem,
                  .patches = PatchedGemm(problem),
                  .clusterSize = plan.tile.clusterSize,
                  .evenSplitWorkers = plan.evenSplitWorkers,
                  .storesByTma = isHalf(problem.out.array.dtype) && problem.alignedOutput && !problem.hasEpilogue};
  for (int phaseY = 0; phaseY < gemm.patches.windows.height.stride; ++phaseY) {
    for (int phaseX = 0; phaseX < gemm.patches.windows.width.stride; ++phaseX) {
      gemm.a[phaseY][phaseX] = mapOfA(problem, gemm.patches, phaseY, phaseX);
    }
  }
  gemm.b = mapOfB(problem, gemm.patches.depth);
  if (gemm.storesByTma) gemm.out = mapOfOutput(problem, gemm.patches.rows);
  return gemm;
}

}  // namespace halfcore::cuda
