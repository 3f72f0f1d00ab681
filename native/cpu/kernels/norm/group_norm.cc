// Each way sums every channel over bands of pixels, joins the sums of each group, and goes over the pixels again.
#include "cpu/kernels/norm/moments.h"
#include "cpu/kernels/norm/parameter_sums.h"
#include "cpu/simd/functions.h"
#include "math/moments.h"

namespace halfcore::HC_ISA {
namespace {

// Some pixels of one image.
struct Band {
  int64_t number;  // Among those of all images.
  int64_t image, start, pixels;
};

class ImageBands {
 public:
  const int64_t perImage, count;

  HC_INLINE explicit ImageBands(const GroupedImages& images)
      : perImage(divideUp(images.pixels, kMostBandRows)), count(images.batch * perImage), images_(images) {}

  // Calls sum(band) for an image's bands, then join(image), and then apply(band).
  template <class Sum, class Join, class Apply>
  HC_INLINE void run(const CpuContext& context, const Sum& sum, const Join& join, const Apply& apply) const {
    const int64_t batch = images_.batch;
    const int64_t cost = 2 * batch * images_.pixels * images_.channels;
    if (batch % context.threads == 0 || batch >= 4 * context.threads) {
      // The second pass starts on what the first left in this thread's cache.
      const auto runImage = [&](int64_t image, int) {
        for (int64_t band = 0; band < perImage; ++band) sum(at(image * perImage + band));
        join(image);
        for (int64_t band = perImage - 1; band >= 0; --band) apply(at(image * perImage + band));
      };
      return parallelTasks(context, batch, runImage, cost);
    }
    parallelTasks(context, count, [&](int64_t band, int) { sum(at(band)); }, cost);
    parallelTasks(context, batch, [&](int64_t image, int) { join(image); }, count * images_.channels);
    parallelTasks(context, count, [&](int64_t band, int) { apply(at(band)); }, cost);
  }

 private:
  HC_INLINE Band at(int64_t number) const {
    const int64_t image = number / perImage;
    const int64_t first = number % perImage * kMostBandRows;
    return {number, image, (image * images_.pixels + first) * images_.channels,
            least(kMostBandRows, images_.pixels - first)};
  }

  GroupedImages images_;
};

// Calls body(index, channel, lanes) for each vector of a band.
template <class Body>
HC_INLINE void forEachElement(const Band& band, int64_t channels, const Body& body) {
  for (int64_t start = band.start; start < band.start + band.pixels * channels; start += channels) {
    forEachVector(channels, [&](int64_t c, auto lanes) HC_LAMBDA { body(start + c, c, lanes); });
  }
}

// From an image's moments, [3, channels].
void findStatistics(const GroupNormParams& params, int64_t image, const float* moments) {
  const int64_t channels = params.images.channels;
  const int64_t members = params.images.groupChannels();
  const float* means = moments + channels;
  const float* m2s = means + channels;
  for (int64_t first = 0; first < channels; first += members) {
    double mean = 0;
    for (int64_t c = first; c < first + members; ++c) mean += means[c];
    mean /= static_cast<double>(members);
    double variance = 0;
    for (int64_t c = first; c < first + members; ++c)
      variance += m2s[c] / static_cast<double>(params.images.pixels) + (means[c] - mean) * (means[c] - mean);
    const float invStd = math::inverseStd(static_cast<float>(variance / static_cast<double>(members)), params.eps);
    for (int64_t c = first; c < first + members; ++c) {
      params.mean[image * channels + c] = static_cast<float>(mean);
      params.invStd[image * channels + c] = invStd;
    }
  }
}

template <DType kDType>
void normaliseBand(const GroupNormParams params, const Band band) {
  const int64_t channels = params.images.channels;
  const float* mean = params.mean + band.image * channels;
  const float* invStd = params.invStd + band.image * channels;
  forEachElement(band, channels, [&](int64_t index, int64_t c, auto lanes) HC_LAMBDA {
    const Vec scale = load(invStd + c, lanes) * loadOr(params.weight, c, 1, lanes);
    const Vec x = load(params.x.data, kDType, index, lanes);
    store(params.y, index, math::normalise(x, load(mean + c, lanes), scale, loadOr(params.bias, c, 0, lanes)), lanes);
  });
}

// Calls body(index, channel, lanes, gradient, normalised x, invStd).
template <class Body>
HC_INLINE void forEachGradient(const GroupNormBackwardParams& params, const Band& band, const Body& body) {
  const int64_t channels = params.images.channels;
  const float* means = params.mean + band.image * channels;
  const float* invStds = params.invStd + band.image * channels;
  withFloatType(params.x.dtype, [&](auto dtype) HC_LAMBDA {
    forEachElement(band, channels, [&](int64_t index, int64_t c, auto lanes) HC_LAMBDA {
      const Vec invStd = load(invStds + c, lanes);
      const Vec normalised = (load(params.x.data, dtype, index, lanes) - load(means + c, lanes)) * invStd;
      body(index, c, lanes, load(params.gradient, index, lanes), normalised, invStd);
    });
  });
}

void sumBand(const GroupNormBackwardParams params, const Band band, float* biasSums, float* weightSums) {
  forEachGradient(params, band, [&](int64_t, int64_t c, auto lanes, Vec gradient, Vec normalised, Vec) HC_LAMBDA {
    ParameterSums::add(biasSums, weightSums, c, gradient, normalised, lanes);
  });
}

// Gives each channel its group's mean of weight * term, from the terms' sums over [bands, channels].
void findGroupMeans(const GroupNormBackwardParams& params, const float* sums, int64_t bands, float* means) {
  const int64_t channels = params.images.channels;
  const int64_t members = params.images.groupChannels();
  for (int64_t first = 0; first < channels; first += members) {
    double total = 0;
    for (int64_t c = first; c < first + members; ++c) {
      double sum = 0;
      for (int64_t band = 0; band < bands; ++band) sum += sums[band * channels + c];
      total += params.weight != nullptr ? params.weight[c] * sum : sum;
    }
    const auto mean = static_cast<float>(total / static_cast<double>(members * params.images.pixels));
    for (int64_t c = first; c < first + members; ++c) means[c] = mean;
  }
}

void differentiateBand(const GroupNormBackwardParams params, const Band band, const float* offsets,
                       const float* tilts) {
  forEachGradient(
      params, band, [&](int64_t index, int64_t c, auto lanes, Vec gradient, Vec normalised, Vec invStd) HC_LAMBDA {
        const Vec common = fma(normalised, load(tilts + c, lanes), load(offsets + c, lanes));
        store(params.gradX, index, (gradient * loadOr(params.weight, c, 1, lanes) - common) * invStd, lanes);
      });
}

}  // namespace

void groupNorm(const CpuContext& context, const GroupNormParams& params) {
  context.host.noteKernel("groupNorm.forward");
  const int64_t channels = params.images.channels;
  const ImageBands bands(params.images);
  const Scratch memory(context.host, (bands.count + params.images.batch) * 3 * channels * kWordBytes);
  const auto momentsAt = [&](int64_t part) { return memory.as<float>() + part * 3 * channels; };
  bands.run(
      context,
      [&](const Band& band) {
        measureRows(advance(params.x, band.start), band.pixels, channels, channels, {momentsAt(band.number), channels});
      },
      [&](int64_t image) {
        mergeParts(momentsAt(image * bands.perImage), bands.perImage, channels, momentsAt(bands.count + image));
        findStatistics(params, image, momentsAt(bands.count + image));
      },
      [&](const Band& band) {
        withFloatType(params.x.dtype, [&](auto dtype) HC_LAMBDA { normaliseBand<dtype>(params, band); });
      });
}

void groupNormBackward(const CpuContext& context, const GroupNormBackwardParams& params) {
  context.host.noteKernel("groupNorm.backward");
  const int64_t channels = params.images.channels;
  const ImageBands bands(params.images);
  const ParameterSums sums(context, bands.count, channels);
  const Scratch means(context.host, 2 * channels * params.images.batch * kWordBytes);
  const auto offsetsOf = [&](int64_t image) { return means.as<float>() + 2 * image * channels; };
  bands.run(
      context,
      [&](const Band& band) {
        sums.clear(band.number);
        sumBand(params, band, sums.ofBias(band.number), sums.ofWeight(band.number));
      },
      [&](int64_t image) {
        findGroupMeans(params, sums.ofBias(image * bands.perImage), bands.perImage, offsetsOf(image));
        findGroupMeans(params, sums.ofWeight(image * bands.perImage), bands.perImage, offsetsOf(image) + channels);
      },
      [&](const Band& band) {
        differentiateBand(params, band, offsetsOf(band.image), offsetsOf(band.image) + channels);
      });
  sums.finish(context, params);
}

}  // namespace halfcore::HC_ISA
