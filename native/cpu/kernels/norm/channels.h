#pragma once

#include "cpu/kernels/norm/moments.h"
#include "cpu/simd/bit_masks.h"
#include "cpu/simd/functions.h"
#include "math/activation.h"
#include "math/moments.h"

// What the forward and backward passes of batch norm share.
namespace halfcore::HC_ISA {

// A value for each channel of a block, with room for whole vectors.
struct PerChannel {
  alignas(kCacheLine) float values[NormBlocks::kArraySize];

  HC_INLINE Vec operator[](int64_t channel) const { return load(values + channel); }
  HC_INLINE void set(int64_t channel, Vec x) { store(values + channel, x); }
};

template <class Params>
HC_INLINE Vec scaleOf(const Params& params, int64_t channel, Part part) {
  const Vec invStd = load(params.invStd + channel, part);
  return params.weight != nullptr ? invStd * load(params.weight + channel, part) : invStd;
}

struct Normaliser {
  PerChannel mean, scale, bias;

  template <class Params>
  HC_INLINE Normaliser(const Params& params, const NormBlocks::Block& block) {
    for (int64_t c = 0; c < block.channels; c += kLanes) {
      const Part part = partOf(block.channels - c);
      const int64_t channel = block.firstChannel + c;
      mean.set(c, load(params.mean + channel, part));
      scale.set(c, scaleOf(params, channel, part));
      bias.set(c, params.bias != nullptr ? load(params.bias + channel, part) : 0.0f);
    }
  }

  HC_INLINE Vec apply(Vec x, int64_t c) const { return math::normalise(x, mean[c], scale[c], bias[c]); }
};

// The usual forms of a pass have loops of their own, free of the branches that serve all the others.
enum class Form { Plain, Relu, Silu, ReluOfSum, Any };

template <class Body>
HC_INLINE void withForm(Form form, DType dtype, const Body& body) {
  withFloatType(dtype, [&](auto known) HC_LAMBDA {
    if (form == Form::Plain) return body.template operator()<known, Form::Plain>();
    if (form == Form::Relu) return body.template operator()<known, Form::Relu>();
    if (form == Form::Silu) return body.template operator()<known, Form::Silu>();
    if (form == Form::ReluOfSum) return body.template operator()<known, Form::ReluOfSum>();
    body.template operator()<known, Form::Any>();
  });
}

template <Form kForm>
HC_INLINE Activation activationOf(Activation given) {
  using Kind = Activation::Kind;
  if (kForm == Form::Any) return given;
  return {kForm == Form::Plain ? Kind::None : (kForm == Form::Silu ? Kind::Silu : Kind::Relu)};
}

// Of a pass with neither a residual nor a mask.
HC_INLINE Form formOfActivation(Activation activation) {
  constexpr Form kByKind[] = {Form::Plain, Form::Relu, Form::Any, Form::Silu};
  return activation.suitsProducts() ? kByKind[static_cast<int>(activation.kind)] : Form::Any;
}

// Whether an operand that only a sum has is there.
template <Form kForm>
HC_INLINE bool isPresent(const void* operand) {
  return kForm == Form::ReluOfSum || (kForm == Form::Any && operand != nullptr);
}

// The usual forms have one dtype throughout.
template <DType kDType, Form kForm>
HC_INLINE Array typed(Array array) {
  return {array.data, kForm == Form::Any ? array.dtype : kDType};
}

// Writes a result of [rows, channels]. When a pass touches more than the caches hold, it writes past them, which saves
// reading each line first, and leaves room for the inputs.
class ResultWriter {
 public:
  HC_INLINE ResultWriter(Array result, int64_t rows, int64_t channels, int64_t tensorsInPass) : result_(result) {
    constexpr int64_t kCachedBytes = 32 << 20;
    const int64_t rowBytes = channels * sizeOf(result.dtype);
    const bool isWholeLines = (reinterpret_cast<uintptr_t>(result.data) | rowBytes) % kCacheLine == 0;
    streams_ = isWholeLines && tensorsInPass * rows * rowBytes > kCachedBytes;
  }
  HC_INLINE ~ResultWriter() {
    if (streams_) finishStreams();
  }

  HC_INLINE bool streams() const { return streams_; }

  template <class Lanes>
  HC_INLINE void write(int64_t index, Vec x, Lanes lanes) const {
    if (kIsPart<Lanes> || !streams_) return store(result_, index, x, lanes);
    void* at = advance(result_, index).data;
    if (result_.dtype == DType::Float32) return streamWords(at, wordsOf(x));
    streamShorts(at, result_.dtype == DType::Float16 ? narrowFloat16(x.lanes) : narrowBFloat16(x));
  }

 private:
  Array result_;
  bool streams_;
};

}  // namespace halfcore::HC_ISA
