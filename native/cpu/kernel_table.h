#pragma once

#include "core/families/boxes.h"
#include "core/families/conv.h"
#include "core/families/generate.h"
#include "core/families/lines.h"
#include "core/families/map.h"
#include "core/families/matmul.h"
#include "core/families/norm.h"
#include "core/families/resample.h"
#include "core/families/update.h"
#include "cpu/context.h"

namespace halfcore {

// The kernels that are compiled once per instruction set. Integer work and indexing are in cpu/scalar/.
struct KernelTable {
  template <class Params>
  using Kernel = void (*)(const Context&, const Params&);

  Kernel<MapParams> map;
  Kernel<GenerateParams> generate;
  Kernel<ReduceParams> reduce;
  Kernel<SoftmaxParams> softmax;
  Kernel<ResampleParams> resample;
  Kernel<MatmulParams> matmul;
  Kernel<ConvParams> conv;
  Kernel<NormMomentsParams> normMoments;
  Kernel<NormForwardParams> normForward;
  Kernel<NormBackwardParams> normBackward;
  Kernel<NmsParams> nms;
  Kernel<BoxIouParams> boxIou;
  Kernel<UpdateParams> update;
  Kernel<RescaleParams> rescale;
  Kernel<TotalNormParams> totalNorm;
  double (*runPeakLoop)(const Context&, DType, int64_t iterations);
};

namespace avx512 {
extern const KernelTable kKernels;
}
namespace avx2 {
extern const KernelTable kKernels;
}
namespace portable {
extern const KernelTable kKernels;
}

}  // namespace halfcore
