#pragma once

#include "core/backend.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// One function for each family of Backend. They queue work on the context's stream and never wait for it.

void map(Context& context, const MapParams& params);
void generate(Context& context, const GenerateParams& params);
void reduce(Context& context, const ReduceParams& params);
void softmax(Context& context, const SoftmaxParams& params);
void scan(Context& context, const ScanParams& params);
void sort(Context& context, const SortParams& params);
void gather(Context& context, const GatherParams& params);
void scatter(Context& context, const ScatterParams& params);
void resample(Context& context, const ResampleParams& params);
void matmul(Context& context, const MatmulParams& params);
void conv(Context& context, const ConvParams& params);
void normMoments(Context& context, const NormMomentsParams& params);
void normForward(Context& context, const NormForwardParams& params);
void normBackward(Context& context, const NormBackwardParams& params);
void nms(Context& context, const NmsParams& params);
void boxIou(Context& context, const BoxIouParams& params);
void update(Context& context, const UpdateParams& params);
void rescale(Context& context, const RescaleParams& params);
void totalNorm(Context& context, const TotalNormParams& params);
double runPeakLoop(Context& context, DType dtype, int64_t iterations);

}  // namespace halfcore::cuda
