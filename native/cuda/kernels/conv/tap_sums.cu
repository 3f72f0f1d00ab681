#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/conv/tap_sums.h"

namespace halfcore::cuda {
namespace {

constexpr int kChannels = TapSums::kSectorChannels;
constexpr int kMostTaps = 64;  // Of one block.
constexpr int kWidth = 4;
constexpr int kPacks = kChannels / kWidth;

// A block takes one sector of channels. A warp adds up each tap, and shared memory turns them into runs of taps.
struct AddTapSplits {
  static constexpr const char* kName = "conv.addSplits";
  const float* partials;
  float* weights;
  int splits, taps, channels;
  Divider channelBlocks;

  HC_DEVICE void run(int block) const {
    __shared__ float totals[kChannels * kMostTaps];
    const auto [tapBlock, channelBlock] = channelBlocks.divide(block);
    const int firstTap = tapBlock * kMostTaps;
    const int ownTaps = min(kMostTaps, taps - firstTap);
    const int firstChannel = channelBlock * kChannels;
    const int inSector = laneIndex() % kPacks * kWidth;

#pragma unroll 1
    for (int tap = threadIdx.x / kWarpSize; tap < ownTaps; tap += kBlockThreads / kWarpSize) {
      Pack<kWidth> sums{};
#pragma unroll 4
      for (int split = laneIndex() / kPacks; split < splits; split += kWarpSize / kPacks) {
        const int64_t line = int64_t{split} * taps + firstTap + tap;
        addPack(sums,
                loadPack<kWidth>(floatArray(partials), line * TapSums::pitchOf(channels) + firstChannel + inSector));
      }
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
#pragma unroll
        for (int distance = kWarpSize / 2; distance >= kPacks; distance /= 2)
          sums[at] += __shfl_xor_sync(kWholeWarp, sums[at], distance);
        if (laneIndex() < kPacks) totals[(inSector + at) * ownTaps + tap] = sums[at];
      }
    }
    __syncthreads();

    const int count = min(kChannels, channels - firstChannel) * ownTaps;
#pragma unroll 1
    for (int index = threadIdx.x; index < count; index += kBlockThreads)
      weights[int64_t{firstChannel + index / ownTaps} * taps + firstTap + index % ownTaps] = totals[index];
  }
};

}  // namespace

TapSums::TapSums(CudaContext& context, int splits, int taps, int channels)
    : context_(context),
      splits_(splits),
      taps_(taps),
      channels_(channels),
      storage_(context.host(), sizeof(float) * splits * taps * pitchOf(channels)) {}

void TapSums::finish(float* weights) const {
  const int channelBlocks = ceilDiv(channels_, kChannels);
  submitHelperJob<AddTapSplits>(context_, {{partials(), weights, splits_, taps_, channels_, Divider(channelBlocks)},
                                           int64_t{channelBlocks} * ceilDiv(taps_, kMostTaps),
                                           storage_.roundTripBytes()});
  if (Recorder* recorder = context_.recorder()) recorder->lastJobWritesResult(partials());
}

}  // namespace halfcore::cuda
