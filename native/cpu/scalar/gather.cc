#include <algorithm>

#include "cpu/scalar/index_runs.h"

namespace halfcore::scalar {
namespace {

template <class Element, class Index>
void gatherRun(const Element* table, const Index* indices, Element* __restrict values, Run run, int64_t tableStep,
               Element fill) {
  if (movesTogether(run) && indices[0] >= 0) {
    std::copy_n(table + indices[0] * tableStep, run.count, values);
    return;
  }
  const auto gatherBy = [=](Offsets step, int64_t pitch) {
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t index = indices[i * step.index];
      values[i * step.values] = index < 0 ? fill : table[i * step.table + index * pitch];
    }
  };
  const bool isAlongLine = run.step.table == 0 && run.step.index == 1 && run.step.values == 1 && tableStep == 1;
  isAlongLine ? gatherBy({0, 1, 1}, 1) : gatherBy(run.step, tableStep);
}

template <class Element>
void gatherElements(const CpuContext& context, const GatherParams& params) {
  const Indexing& indexing = params.indexing;
  const Runs runs(indexing);
  withIndexType(indexing, [&](const auto* indices) {
    runs.forEach(context, 2, [&](const Run& run) {
      gatherRun(static_cast<const Element*>(indexing.table.data) + run.start.table, indices + run.start.index,
                static_cast<Element*>(indexing.values.data) + run.start.values, run, runs.tableStep,
                static_cast<Element>(params.fillBits));
    });
  });
}

}  // namespace

void gather(const CpuContext& context, const GatherParams& params) {
  context.host.noteKernel("gather.runs");
  checkIndices(context, params.indexing);
  withBitsOf(params.indexing.values.dtype, [&](auto bits) { gatherElements<decltype(bits)>(context, params); });
}

}  // namespace halfcore::scalar
