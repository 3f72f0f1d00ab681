#pragma once

#include "core/families/indexing.h"
#include "core/families/lines.h"
#include "core/families/map.h"
#include "core/families/user_kernel.h"
#include "cpu/context.h"

// Kernels that wide float vectors would not speed up. They are compiled once.
namespace halfcore::scalar {

void reduceIntegers(const CpuContext& context, const ReduceParams& params);
void scan(const CpuContext& context, const ScanParams& params);
void compact(const CpuContext& context, const CompactParams& params);
void copyRows(const CpuContext& context, const MapParams& params);
void sort(const CpuContext& context, const SortParams& params);
void gather(const CpuContext& context, const GatherParams& params);
void scatter(const CpuContext& context, const ScatterParams& params);
void userKernel(const CpuContext& context, const UserKernelParams& params);

struct SortItem {
  uint32_t key;
  int32_t index;
};

// Stable, by rising key. `spare` has room for `count` items.
void sortItems(SortItem* items, SortItem* spare, int64_t count);

[[noreturn]] void throwIndexOutOfRange(const char* what, int64_t index, int64_t size);
[[noreturn]] void throwBadRoi(int64_t box, int64_t batch);

}  // namespace halfcore::scalar
