#pragma once

#include "cpu/kernels/gemm/pack.h"
#include "cpu/kernels/kernels.h"

namespace halfcore::HC_ISA {

// For a gradient that is scattered into images. Each task owns a band of pixels, and goes through all the terms in
// order, so no two threads add to one element, and the bands change no bit.
// Calls addTerms(image, begin, end, sums, thread), where `sums` is zeros for pixels [begin, end).
template <class AddTerms>
HC_INLINE void scatterByBands(const CpuContext& context, Array images, int64_t batch, int64_t pixels, int64_t channels,
                              int64_t bandPixels, const AddTerms& addTerms) {
  const int64_t bands = divideUp(pixels, bandPixels);
  const bool addsInPlace = images.dtype == DType::Float32;
  const ThreadScratch scratch(context, batch * bands, addsInPlace ? 0 : bandPixels * channels * kWordBytes);
  parallelTasks(context, batch * bands, [&](int64_t task, int thread) {
    const int64_t image = task / bands;
    const int64_t begin = task % bands * bandPixels;
    const int64_t end = least(begin + bandPixels, pixels);
    const Array band = advance(images, (image * pixels + begin) * channels);
    float* sums = addsInPlace ? static_cast<float*>(band.data) : scratch.of<float>(thread);
    zeroWords(sums, (end - begin) * channels);
    addTerms(image, begin, end, sums, thread);
    if (!addsInPlace) convert({sums, DType::Float32}, band, (end - begin) * channels);
  });
}

}  // namespace halfcore::HC_ISA
