#pragma once

#include "cpu/kernels/norm/moments.h"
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

struct Normaliser {
  PerChannel mean, scale, bias;

  template <class Params>
  HC_INLINE Normaliser(const Params& params, const NormBlocks::Block& block) {
    for (int64_t c = 0; c < block.channels; c += kLanes) {
      const Part part = partOf(block.channels - c);
      const int64_t channel = block.firstChannel + c;
      const Vec invStd = load(params.invStd + channel, part);
      mean.set(c, load(params.mean + channel, part));
      scale.set(c, params.weight != nullptr ? invStd * load(params.weight + channel, part) : invStd);
      bias.set(c, params.bias != nullptr ? load(params.bias + channel, part) : 0.0f);
    }
  }

  HC_INLINE Vec apply(Vec x, int64_t c) const { return math::normalise(x, mean[c], scale[c], bias[c]); }
};

// The usual forms of a pass have loops of their own, free of the branches that serve all the others.
enum class Form { Plain, Relu, ReluOfSum, Any };

template <class Body>
HC_INLINE void withForm(Form form, DType dtype, const Body& body) {
  withFloatType(dtype, [&](auto known) HC_LAMBDA {
    if (form == Form::Plain) return body.template operator()<known, Form::Plain>();
    if (form == Form::Relu) return body.template operator()<known, Form::Relu>();
    if (form == Form::ReluOfSum) return body.template operator()<known, Form::ReluOfSum>();
    body.template operator()<known, Form::Any>();
  });
}

template <Form kForm>
HC_INLINE Activation activationOf(Activation given) {
  return kForm == Form::Any ? given
                            : Activation{kForm == Form::Plain ? Activation::Kind::None : Activation::Kind::Relu};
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

// The bits of the vector at `channel` in a row of the mask, of which `remaining` channels are left.

template <class Lanes>
HC_INLINE Mask loadMask(const uint8_t* row, int64_t channel, int64_t remaining, Lanes) {
  const uint8_t* at = row + (channel >> 3);
  if (kLanes < 16) return maskFromBits(at[0] >> (kLanes < 8 ? channel & 7 : 0));
  if (kIsPart<Lanes> && remaining <= 8) return maskFromBits(at[0]);
  uint16_t bits = 0;
  __builtin_memcpy(&bits, at, sizeof bits);
  return maskFromBits(bits);
}

// `x` where the bit is set, and 0 elsewhere.
template <class Lanes>
HC_INLINE Vec keepMasked(Vec x, const uint8_t* row, int64_t channel, int64_t remaining, Lanes lanes) {
  if (kLanes != 8) return select(loadMask(row, channel, remaining, lanes), x, 0.0f);
  // Half the instructions: the byte is broadcast as it is loaded.
  using Bytes = uint8_t __attribute__((vector_size(sizeof(Words))));
  const Words laneBits = allWords(1) << laneNumbers();
  return fromWords(wordsOf(x) & Words((Words(Bytes{} + row[channel >> 3]) & laneBits) == laneBits));
}

template <class Lanes>
HC_INLINE void storeMask(uint8_t* row, int64_t channel, int64_t remaining, Mask mask, Lanes) {
  uint8_t* at = row + (channel >> 3);
  const auto bits = static_cast<uint16_t>(bitsOf(kIsPart<Lanes> ? mask && firstLanes(remaining) : mask));
  if (kLanes < 8 && (channel & 7) != 0) {
    at[0] |= bits << 4;
  } else {
    __builtin_memcpy(at, &bits, 1);
    if (kLanes == 16 && (!kIsPart<Lanes> || remaining > 8)) __builtin_memcpy(at, &bits, 2);
  }
}

}  // namespace halfcore::HC_ISA
