#include "cpu/kernels/boxes/box_grid.h"
#include "cpu/scalar/kernels.h"
#include "math/order.h"

// NMS tests each candidate against the boxes kept so far in its class, a vector of them at a time, and stops at the
// first that suppresses it. Once many are kept, it tests only those nearby. Memory is linear in the boxes.
namespace halfcore::HC_ISA {
namespace {

using scalar::SortItem;

// So many candidates are tested in parallel against earlier chunks, and then in order against each other.
constexpr int64_t kChunk = 256;
// Looking into a cell costs about as much as testing so many boxes of a list.
constexpr int64_t kBoxesWorthACell = 48;

// One image's suppression. A candidate's rank is its place in order of score.
class Suppression {
 public:
  static int64_t bytesFor(int64_t count) {
    return BoxList::bytesFor(count) + BoxGrid::bytesFor(count) + count * (3 * sizeof(SortItem) + 1);
  }

  Suppression(const NmsParams& params, int64_t image, char* memory)
      : params_(params),
        first_(image * params.count),
        keptMemory_(reinterpret_cast<float*>(memory)),
        gridMemory_(memory + BoxList::bytesFor(params.count)),
        byScore_(reinterpret_cast<SortItem*>(gridMemory_ + BoxGrid::bytesFor(params.count))),
        byClass_(byScore_ + params.count),
        spare_(byClass_ + params.count),
        survives_(reinterpret_cast<bool*>(spare_ + params.count)) {}

  // `context` is null when other images occupy the threads.
  void run(const CpuContext* context, int32_t* indices, int32_t* keptCount) {
    rankCandidates();
    groupByClass();
    for (int64_t begin = 0, end = 0; begin < candidates_; begin = end) {
      while (end < candidates_ && classOf(byClass_[end].index) == classOf(byClass_[begin].index)) ++end;
      suppressClass(context, byClass_ + begin, end - begin);
    }
    int32_t kept = 0;
    for (int64_t rank = 0; rank < candidates_ && kept < params_.maxOutput; ++rank) {
      if (survives_[rank]) indices[kept++] = byScore_[rank].index;
    }
    *keptCount = kept;
    for (int64_t place = kept; place < params_.maxOutput; ++place) indices[place] = -1;
  }

 private:
  Box boxOf(int64_t rank) const { return boxAt(params_.boxes, first_ + byScore_[rank].index); }

  uint64_t classOf(int64_t rank) const {
    const Array classes = params_.classes;
    return classes.data == nullptr ? 0 : math::loadInteger(classes.data, classes.dtype, first_ + byScore_[rank].index);
  }

  void rankCandidates() {
    for (int32_t index = 0; index < params_.count; ++index) {
      const float score = math::loadFloat(params_.scores.data, params_.scores.dtype, first_ + index);
      if (!math::isCandidate(params_, boxAt(params_.boxes, first_ + index), score)) continue;
      byScore_[candidates_++] = {~math::sortKey(score), index};
    }
    scalar::sortItems(byScore_, spare_, candidates_);
  }

  void groupByClass() {
    for (int32_t rank = 0; rank < candidates_; ++rank) {
      byClass_[rank].index = rank;
      survives_[rank] = false;
    }
    const int bits = params_.classes.data == nullptr ? 0 : 8 * sizeOf(params_.classes.dtype);
    for (int shift = 0; shift < bits; shift += 32) {
      for (int64_t i = 0; i < candidates_; ++i) byClass_[i].key = classOf(byClass_[i].index) >> shift;
      scalar::sortItems(byClass_, spare_, candidates_);
    }
  }

  void suppressClass(const CpuContext* context, const SortItem* members, int64_t count) {
    const float threshold = params_.iouThreshold;
    BoxList kept(keptMemory_, count);
    BoxGrid grid(gridMemory_, least(count, params_.maxOutput));
    for (int64_t first = 0; first < count && kept.size() < params_.maxOutput; first += kChunk) {
      const int64_t size = least(kChunk, count - first);
      const int64_t earlier = kept.size();
      Box boxes[kChunk];
      bool isSuppressed[kChunk];
      const auto screen = [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) boxes[i] = boxOf(members[first + i].index);
        for (int64_t i = begin; i < end; ++i) {
          const BoxGrid::Verdict verdict = grid.judge(boxes[i], threshold, earlier / kBoxesWorthACell);
          isSuppressed[i] = verdict == BoxGrid::Verdict::TooManyCells ? kept.suppresses(boxes[i], 0, threshold)
                                                                      : verdict == BoxGrid::Verdict::Suppressed;
        }
      };
      context != nullptr ? parallelRanges(*context, size, least(earlier, 512), screen) : screen(0, size);
      for (int64_t i = 0; i < size && kept.size() < params_.maxOutput; ++i) {
        if (isSuppressed[i] || kept.suppresses(boxes[i], earlier, threshold)) continue;
        kept.add(boxes[i]);
        grid.add(boxes[i]);
        survives_[members[first + i].index] = true;
      }
    }
  }

  const NmsParams& params_;
  int64_t first_;
  int64_t candidates_ = 0;
  float* keptMemory_;
  char* gridMemory_;
  SortItem* byScore_;  // By rank: the box's index.
  SortItem* byClass_;  // Ranks, rising within each class.
  SortItem* spare_;
  bool* survives_;  // By rank.
};

}  // namespace

void nms(const CpuContext& context, const NmsParams& params) {
  context.host.noteKernel("nms.kept");
  const bool splitsImages =
      params.batch >= context.threads && params.batch > 1 && params.batch * params.count >= kChunk;
  const ThreadScratch scratch(context, splitsImages ? params.batch : 1, Suppression::bytesFor(params.count));
  const auto runImage = [&](int64_t image, int thread) {
    Suppression(params, image, scratch.of<char>(thread))
        .run(splitsImages ? nullptr : &context, params.indices + image * params.maxOutput, params.counts + image);
  };
  if (splitsImages) return parallelTasks(context, params.batch, runImage);
  for (int64_t image = 0; image < params.batch; ++image) runImage(image, 0);
}

}  // namespace halfcore::HC_ISA
