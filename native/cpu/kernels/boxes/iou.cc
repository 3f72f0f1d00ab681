#include "cpu/kernels/boxes/box_list.h"

namespace halfcore::HC_ISA {

void boxIou(const CpuContext& context, const BoxIouParams& params) {
  context.host.noteKernel("boxIou.rows");
  constexpr int64_t kColumns = 512;
  constexpr int64_t kRows = 64;
  const int64_t columnBlocks = divideUp(params.m, kColumns);
  const int64_t rowBlocks = divideUp(params.n, kRows);
  const int64_t cost = 2 * least(params.n, kRows) * least(params.m, kColumns);
  parallelRanges(context, params.batch * rowBlocks * columnBlocks, cost, [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) float memory[4 * kColumns];
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / columnBlocks / rowBlocks;
      const int64_t firstRow = item / columnBlocks % rowBlocks * kRows;
      const int64_t column = item % columnBlocks * kColumns;
      const int64_t width = least(kColumns, params.m - column);
      BoxList others(memory, width);
      for (int64_t i = 0; i < width; ++i) others.add(boxAt(params.b, image * params.m + column + i));
      for (int64_t row = firstRow; row < least(firstRow + kRows, params.n); ++row) {
        const math::Box<Vec> box = inEveryLane(boxAt(params.a, image * params.n + row));
        float* out = params.out + (image * params.n + row) * params.m + column;
        forEachVector(width, [&](int64_t i, auto lanes) HC_LAMBDA {
          const math::Box<Vec> other = others.vectorAt(i);
          store(out + i, math::iou(math::intersection(box, other), box.area(), other.area()), lanes);
        });
      }
    }
  });
}

}  // namespace halfcore::HC_ISA
