#pragma once

#include "cpu/kernel_table.h"
#include "cpu/simd/storage.h"

namespace halfcore::HC_ISA {

void map(const Context& context, const MapParams& params);
void generate(const Context& context, const GenerateParams& params);
void reduce(const Context& context, const ReduceParams& params);
void softmax(const Context& context, const SoftmaxParams& params);
void resample(const Context& context, const ResampleParams& params);
void matmul(const Context& context, const MatmulParams& params);
void conv(const Context& context, const ConvParams& params);
void normMoments(const Context& context, const NormMomentsParams& params);
void normForward(const Context& context, const NormForwardParams& params);
void normBackward(const Context& context, const NormBackwardParams& params);
void nms(const Context& context, const NmsParams& params);
void boxIou(const Context& context, const BoxIouParams& params);
void update(const Context& context, const UpdateParams& params);
void rescale(const Context& context, const RescaleParams& params);
void totalNorm(const Context& context, const TotalNormParams& params);

// Converts `count` dense elements between any two float dtypes.
void convert(Array from, Array to, int64_t count);

}  // namespace halfcore::HC_ISA
