// Compiled without fused multiply-adds, so that an overlap at the threshold falls on the same side as on the CPU.
#include "cuda/check.h"
#include "cuda/kernels/common/column_tiling.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/common/row_sorter.h"
#include "cuda/kernels/kernels.h"
#include "math/boxes.h"
#include "math/order.h"

namespace halfcore::cuda {
namespace {

using Box = math::Box<float>;

// NMS takes the sorted boxes a chunk at a time. `compareChunk` tests a chunk against itself and against the boxes kept
// so far, on the whole chip; `resolveChunk` then makes the greedy choice from those bits, in one block for each image.
constexpr int kChunkWords = 32;
constexpr int kChunk = kChunkWords * kWarpSize;
constexpr int kCompareThreads = 128;
constexpr uint32_t kDroppedKey = UINT32_MAX;

struct BoxList {
  float4* corners;
  int64_t* classes;
};

// Each array has a row for each image.
struct NmsState {
  int count, words;  // Boxes in an image, and the 32-bit words that hold a flag for each.
  int chunkWords, keepLimit;
  const int32_t* order;  // [count]
  BoxList sorted;        // [count]
  BoxList kept;          // [keepLimit]
  uint32_t* removed;     // [words]: dropped, or suppressed from an earlier chunk.
  uint32_t* rivals;      // [chunkWords, chunkWords * 32]: for each box of the chunk, the earlier ones that overlap it.
};

HC_DEVICE Box loadBox(Array boxes, int64_t index) {
  const Pack<4> corners = loadPack<4>(boxes, index * 4);
  return {corners[0], corners[1], corners[2], corners[3]};
}

HC_DEVICE Box boxOf(float4 corners) { return {corners.x, corners.y, corners.z, corners.w}; }

__global__ void __launch_bounds__(kBlockThreads)
    writeScoreKeys(const NmsParams params, Divider count, RowSorter::Entries entries) {
  if (itemIndex() >= params.batch * params.count) return;
  const auto entry = static_cast<int>(itemIndex());
  const auto [image, position] = count.divide(entry);
  const float score = loadPack<1>(params.scores, entry)[0];
  const bool takesPart = math::isCandidate(params, loadBox(params.boxes, entry), score);
  entries.set(entry, image, position, takesPart ? ~math::sortKey(score) : kDroppedKey);
}

// One warp for each word of `removed`.
__global__ void __launch_bounds__(kBlockThreads)
    gatherSortedBoxes(const NmsParams params, const NmsState state, Divider words, RowSorter::Entries sorted) {
  const int64_t word = itemIndex() / kWarpSize;
  if (word >= params.batch * state.words) return;
  const auto [image, wordInImage] = words.divide(word);
  const int rank = wordInImage * kWarpSize + laneIndex();
  const int first = image * state.count;
  const bool takesPart = rank < state.count && sorted.keyAt(first + rank) != kDroppedKey;
  if (takesPart) {
    const int source = first + state.order[first + rank];
    const Box box = loadBox(params.boxes, source);
    const Array classes = params.classes;
    state.sorted.corners[first + rank] = make_float4(box.x1, box.y1, box.x2, box.y2);
    state.sorted.classes[first + rank] =
        classes.data == nullptr ? 0 : math::loadInteger(classes.data, classes.dtype, source);
  } else if (rank < state.count) {
    state.sorted.corners[first + rank] = make_float4(0, 0, 0, 0);
    state.sorted.classes[first + rank] = 0;
  }
  const uint32_t removed = __ballot_sync(kWholeWarp, !takesPart);
  if (laneIndex() == 0) state.removed[word] = removed;
  if (rank == 0) params.counts[image] = 0;
}

// Up to 32 boxes that one warp holds in shared memory, to test each lane's own box against.
class WarpBoxes {
 public:
  // Returns a bit for each of `count` boxes from `first` on that would suppress `box`.
  HC_DEVICE uint32_t suppressors(const BoxList& list, int64_t first, int count, const Box& box, int64_t boxClass,
                                 float threshold) {
    __syncwarp();
    const bool exists = laneIndex() < count;
    corners_[laneIndex()] = exists ? list.corners[first + laneIndex()] : make_float4(0, 0, 0, 0);
    classes_[laneIndex()] = exists ? list.classes[first + laneIndex()] : 0;
    __syncwarp();

    // Most pairs are apart, so a cheap pass without branches finds the few that need a division.
    uint32_t touching = 0;
#pragma unroll
    for (int other = 0; other < kWarpSize; ++other) {
      const float4 corners = corners_[other];
      if (corners.x < box.x2 && corners.z > box.x1 && corners.y < box.y2 && corners.w > box.y1) touching |= 1u << other;
    }
    uint32_t found = 0;
    for (; touching != 0; touching &= touching - 1) {
      const int other = __ffs(touching) - 1;
      if (classes_[other] != boxClass) continue;
      const Box rival = boxOf(corners_[other]);
      if (math::iou(math::intersection(rival, box), rival.area(), box.area()) > threshold) found |= 1u << other;
    }
    return found;
  }

 private:
  float4 corners_[kWarpSize];
  int64_t classes_[kWarpSize];
};

// A warp takes one word of the chunk, and one of `slices` shares of the boxes that it must be tested against.
// Without the bound of one block, ptxas spills a register on sm_120 to fit more.
__global__ void __launch_bounds__(kCompareThreads, 1)
    compareChunk(const NmsParams params, const NmsState state, int firstWord, Divider words, Divider slices) {
  constexpr int kWarps = kCompareThreads / kWarpSize;
  __shared__ WarpBoxes sharedBoxes[kWarps];
  WarpBoxes& others = sharedBoxes[threadIdx.x / kWarpSize];
  int image = blockIdx.x;
  const int slice = peel(image, slices) * kWarps + threadIdx.x / kWarpSize;
  const int word = peel(image, words);
  const int keptCount = params.counts[image];
  if (keptCount == state.keepLimit) return;
  uint32_t* removedWord = state.removed + int64_t{image} * state.words + firstWord + word;
  // Other slices are raising these bits, so the read is atomic. Once all are up, the word needs no more work.
  uint32_t removed = laneIndex() == 0 ? atomicOr(removedWord, 0) : 0;
  removed = __shfl_sync(kWholeWarp, removed, 0);
  if (removed == kWholeWarp) return;

  const int chunkStart = image * state.count + firstWord * kWarpSize;
  const int remaining = state.count - firstWord * kWarpSize;
  const int inChunk = word * kWarpSize + laneIndex();
  const int self = chunkStart + min(inChunk, remaining - 1);
  const Box box = boxOf(state.sorted.corners[self]);
  const int64_t boxClass = state.sorted.classes[self];

  if (slice <= word) {
    const int offset = slice * kWarpSize;
    uint32_t rivals =
        others.suppressors(state.sorted, chunkStart + offset, remaining - offset, box, boxClass, params.iouThreshold);
    if (slice == word) rivals &= (1u << laneIndex()) - 1;
    state.rivals[(int64_t{image} * state.chunkWords + slice) * state.chunkWords * kWarpSize + inChunk] = rivals;
  }

  uint32_t suppressors = 0;
  for (int64_t first = slice * kWarpSize; first < keptCount; first += slices.divisor() * kCompareThreads) {
    suppressors |= others.suppressors(state.kept, int64_t{image} * state.keepLimit + first,
                                      static_cast<int>(keptCount - first), box, boxClass, params.iouThreshold);
  }
  const uint32_t suppressed = __ballot_sync(kWholeWarp, suppressors != 0);
  if (laneIndex() == 0 && suppressed != 0) atomicOr(removedWord, suppressed);
}

// The greedy choice among one warp's boxes. Each round settles at least the first box that was still unsettled.
HC_DEVICE uint32_t resolveWord(bool alive, uint32_t rivals) {
  uint32_t kept = __ballot_sync(kWholeWarp, alive);
  for (uint32_t before = 0; kept != before;) {
    before = kept;
    kept = __ballot_sync(kWholeWarp, alive && (rivals & before) == 0);
  }
  return kept;
}

// One thread for each box of the chunk.
__global__ void __launch_bounds__(kChunk) resolveChunk(const NmsParams params, const NmsState state, int firstWord) {
  __shared__ uint32_t keptWords[kChunkWords];
  const int image = blockIdx.x;
  const int word = threadIdx.x / kWarpSize;
  const int words = blockDim.x / kWarpSize;
  int slot = params.counts[image];
  if (slot == state.keepLimit) return;
  bool alive = (state.removed[int64_t{image} * state.words + firstWord + word] >> laneIndex() & 1) == 0;

  const int rowLength = state.chunkWords * kWarpSize;
  const uint32_t* column = state.rivals + int64_t{image} * state.chunkWords * rowLength + threadIdx.x;
  uint32_t rivals[kChunkWords];
#pragma unroll
  for (int other = 0; other < kChunkWords; ++other)
    rivals[other] = alive && other <= word ? column[other * rowLength] : 0;

#pragma unroll
  for (int other = 0; other < kChunkWords; ++other) {
    if (other >= words) break;
    if (other == word) {
      const uint32_t kept = resolveWord(alive, rivals[other]);
      if (laneIndex() == 0) keptWords[word] = kept;
    }
    __syncthreads();
    const uint32_t kept = keptWords[other];
    alive &= (rivals[other] & kept) == 0;
    if (other <= word) slot += __popc(other < word ? kept : kept & ((1u << laneIndex()) - 1));
  }

  if (alive && slot < state.keepLimit) {
    const int self = image * state.count + firstWord * kWarpSize + threadIdx.x;
    const int64_t target = int64_t{image} * state.keepLimit + slot;
    state.kept.corners[target] = state.sorted.corners[self];
    state.kept.classes[target] = state.sorted.classes[self];
    params.indices[image * params.maxOutput + slot] = state.order[self];
  }
  if (threadIdx.x == blockDim.x - 1) params.counts[image] = min(slot + (alive ? 1 : 0), state.keepLimit);
}

__global__ void __launch_bounds__(kBlockThreads)
    pairwiseIou(const BoxIouParams params, const ColumnTiling tiling, Divider blocksDown) {
  const ColumnPlace place(tiling);
  const auto [image, blockRow] = blocksDown.divide(place.blockRow);
  const int64_t row = int64_t{blockRow} * tiling.height + place.y;
  if (!place.active || row >= params.n) return;
  const Box a = loadBox(params.a, image * params.n + row);
  const Box b = loadBox(params.b, image * params.m + place.column);
  params.out[(image * params.n + row) * params.m + place.column] =
      math::iou(math::intersection(a, b), a.area(), b.area());
}

class BoxStorage {
 public:
  BoxStorage(Host& host, int64_t count)
      : corners_(host, count * sizeof(float4)), classes_(host, count * sizeof(int64_t)) {}
  BoxList list() const { return {corners_.as<float4>(), classes_.as<int64_t>()}; }

 private:
  Scratch corners_, classes_;
};

void suppressInChunks(CudaContext& context, const NmsParams& params, const NmsState& state) {
  constexpr int kMostSliceBlocks = 32;
  for (int firstWord = 0; firstWord < state.words; firstWord += kChunkWords) {
    const int words = std::min(kChunkWords, state.words - firstWord);
    const int mostKept = std::min(firstWord * kWarpSize, state.keepLimit);
    const int sliceBlocks = std::min(ceilDiv(std::max(words * kWarpSize, mostKept), kCompareThreads), kMostSliceBlocks);
    context.launch(compareChunk, {params.batch * words * sliceBlocks, kCompareThreads}, params, state, firstWord,
                   Divider(words), Divider(sliceBlocks));
    context.launch(resolveChunk, {params.batch, words * kWarpSize}, params, state, firstWord);
  }
}

}  // namespace

void nms(CudaContext& context, const NmsParams& params) {
  Host& host = context.host();
  host.noteKernel("nms.chunked");
  const int64_t boxes = params.batch * params.count;
  const RowSorter sorter(context, params.batch, params.count, 32);
  context.launch({"nms.keys", 0}, writeScoreKeys, threadsFor(boxes), params, Divider(params.count), sorter.entries());
  const RowSorter::Entries order = sorter.sort();

  const auto words = static_cast<int>(ceilDiv(params.count, kWarpSize));
  const int chunkWords = std::min(words, kChunkWords);
  const auto keepLimit = static_cast<int>(std::min(params.count, params.maxOutput));
  const BoxStorage sorted(host, boxes), kept(host, params.batch * keepLimit);
  const Scratch removed(host, params.batch * words * sizeof(uint32_t));
  const Scratch rivals(host, params.batch * chunkWords * chunkWords * kWarpSize * sizeof(uint32_t));
  const NmsState state{.count = static_cast<int>(params.count),
                       .words = words,
                       .chunkWords = chunkWords,
                       .keepLimit = keepLimit,
                       .order = order.positions,
                       .sorted = sorted.list(),
                       .kept = kept.list(),
                       .removed = removed.as<uint32_t>(),
                       .rivals = rivals.as<uint32_t>()};

  context.fillBytes(params.indices, 0xff, params.batch * params.maxOutput * sizeof(int32_t));
  context.launch({"nms.gather", 0}, gatherSortedBoxes, threadsFor(params.batch * words * kWarpSize), params, state,
                 Divider(words), order);
  suppressInChunks(context, params, state);
}

void boxIou(CudaContext& context, const BoxIouParams& params) {
  context.host().noteKernel("boxIou.pairs");
  const ColumnTiling tiling(params.m, kBlockThreads);
  const int64_t blocksDown = ceilDiv(params.n, tiling.height);
  context.launch(pairwiseIou, tiling.grid(params.batch * blocksDown), params, tiling, Divider(blocksDown));
}

}  // namespace halfcore::cuda
