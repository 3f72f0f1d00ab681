#pragma once

#include <cmath>

#include "cuda/kernels/common/arrivals.cuh"
#include "cuda/kernels/norm/rows.cuh"

namespace halfcore::cuda {

constexpr int kPartsInFlight = 17;  // A whole group, where each of an H100's resident blocks makes a part.

// Merges the parts of each column of blocks within the kernel that makes them. One block would be slow to read hundreds
// of parts, so the last block of each group merges that group, and the last of those merges the groups.
class PartTree {
 public:
  PartTree(CudaContext& context, const RowTiling& tiling)
      : parts_(tiling.parts),
        groupSize_(parts_ <= kMostInOneGroup ? parts_ : static_cast<int>(std::ceil(std::sqrt(parts_)))),
        groups_(ceilDiv(parts_, groupSize_.divisor())),
        arrivals_(
            context.arrivalCounters(parts_ > 1 ? int64_t{groups_ + 1} * tiling.vectors.blocksAcross.divisor() : 0)) {}

  // The places that a column needs, for its parts and then its groups.
  HC_INLINE int slots() const { return parts_ + groups_; }

  // Calls store(slot, value) and merge(first slot, count). Returns true in one block of the column, where `value` is
  // then the total. Every thread of the block must call it.
  template <class Value, class Store, class Merge>
  HC_DEVICE bool reduce(int column, int part, Value& value, Store store, Merge merge) const {
    const int group = groupSize_.divide(part).quotient;
#pragma unroll 1
    for (int level = 0; level < 2; ++level) {
      const bool ofGroups = level == 1;
      const int first = ofGroups ? parts_ : group * groupSize_.divisor();
      const int count = ofGroups ? groups_ : min(groupSize_.divisor(), parts_ - first);
      if (count == 1) continue;
      store(ofGroups ? parts_ + group : part, value);
      if (!blockArrivesLast(arrivals_ + column * (groups_ + 1) + (ofGroups ? groups_ : group), count)) return false;
      value = merge(first, count);
    }
    return true;
  }

 private:
  static constexpr int kMostInOneGroup = 32;

  int parts_;
  Divider groupSize_;
  int groups_;
  uint32_t* arrivals_;
};

}  // namespace halfcore::cuda
