#pragma once

#include "cuda/context.h"
#include "cuda/kernels/gemm/plan.h"

namespace halfcore::cuda {

// Plans and queues a problem, and notes it as `family`.engine.tile. With `moments`, also writes the [3, batch * n]
// moments of the output, which must then be a dense [m, batch, n].
void runGemm(CudaContext& context, const char* family, const Gemm& problem, float* moments = nullptr);

// Float32 partial sums of an output, as [splits, batch, m, n] or, transposed, [splits, batch, n, m].
class SplitSums {
 public:
  SplitSums(CudaContext& context, const Gemm& problem, int splits, bool transposed);
  Output partials() const;
  // Adds the splits in a fixed order, then applies the problem's bias, activation and epilogue and writes its output.
  void finish() const;

 private:
  CudaContext& context_;
  const Gemm& problem_;
  int splits_;
  bool transposed_;
  int lines_, pitch_;
  Scratch storage_;
};

// One build of an engine's kernel, and the size of its blocks.
template <class Parameters>
struct GemmKernel {
  void (*entry)(Parameters);
  int threads, sharedBytes;

  LaunchShape shape(const TileKind& tile, int64_t blocks) const {
    return {blocks, threads, sharedBytes, tile.clusterSize};
  }
};

template <DType kDType>
GemmKernel<TiledGemm> mmaKernel(const DeviceTraits& device, const Gemm& problem, const TileKind& tile);
GemmKernel<TiledGemm> simtKernel(const DeviceTraits& device, const Gemm& problem);

}  // namespace halfcore::cuda
