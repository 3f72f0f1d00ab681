#pragma once

#include <optional>

#include "cuda/graph/recorder.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// What is known of an operand beyond this call.
struct OperandReuse {
  WeightCopies* cache = nullptr;
  bool isSecond = false;  // Of the launch, so a graph knows from when it is in place. See LaunchSequence::Slack.

  static OperandReuse second(WeightCopies* cache = nullptr) { return {cache, true}; }
};

// Memory for a re-laid operand: in its source's cache if that has one, and otherwise for the length of the call.
class OperandCopy {
 public:
  enum class Layout : int64_t { Padded, Folded, ByPhase };

  // `shape` holds every number that the copy depends on. Unless the cache already has the copy, calls fill(memory),
  // which must submit one helper job.
  template <class Fill>
  void* obtain(CudaContext& context, OperandReuse reuse, Layout layout, Array source,
               std::initializer_list<int64_t> shape, size_t bytes, Fill fill) {
    WeightCopies::Key key{{static_cast<int64_t>(layout) * kDTypeCount + static_cast<int64_t>(source.dtype),
                           reinterpret_cast<int64_t>(source.data)}};
    std::copy(shape.begin(), shape.end(), key.words + 2);
    Recorder* recorder = context.recorder();
    const WeightCopies::Entry entry =
        reuse.cache != nullptr && recorder == nullptr
            ? reuse.cache->obtain(key, bytes)
            : WeightCopies::Entry{scratch_.emplace(context.host(), bytes).as<void>(), true};
    if (entry.isNew) fill(entry.data);
    if (recorder != nullptr) recorder->lastJobCopies(reuse.isSecond, key, entry.data);
    return entry.data;
  }

 private:
  std::optional<Scratch> scratch_;
};

// [batch, lines, length] elements, contiguous along the last, with no promise of alignment.
struct StridedLines {
  Array array;
  int64_t batch, lines, length;
  int64_t batchStride, pitch;
};

// Lines as an GemmOperand needs them: in place if they are aligned and of the card's arithmetic type, and otherwise
// copied. One pass over an odd operand costs far less than a main loop of narrow loads.
class AlignedLines {
 public:
  AlignedLines(CudaContext& context, const StridedLines& source, OperandReuse reuse = {});

  GemmOperand operand(bool alongK) const { return {data_, batchStride_, pitch_, alongK}; }
  int paddedLength() const { return paddedLength_; }

 private:
  OperandCopy copy_;
  const void* data_;
  int64_t batchStride_, pitch_;
  int paddedLength_;
};

// Elements in 16 bytes.
HC_INLINE constexpr int chunkLength(DType dtype) { return kVectorBytes / sizeOf(dtype); }

}  // namespace halfcore::cuda
