// The few driver functions that a program reaches through the runtime. Their limits are those stated in cuda.h.
#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "memory/tensor_map.h"
#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

void demand(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(rule);
}

int elementBytesOf(CUtensorMapDataType type) {
  constexpr int kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  demand(type >= 0 && type <= CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, "the simulator has no flushing, tf32 or packed types");
  return kBytes[type];
}

void describeTensor(TensorMap& map, const cuuint64_t* sizes, const cuuint64_t* strides) {
  demand(map.address % 16 == 0, "the address must be a multiple of 16");
  for (int axis = 0; axis < map.rank; ++axis) {
    demand(sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32, "each dimension must be 1 to 2^32");
    map.lastIndex[axis] = sizes[axis] - 1;
  }
  for (int axis = 0; axis + 1 < map.rank; ++axis) {
    demand(strides[axis] % 16 == 0 && strides[axis] >> 40 == 0, "each stride must be a multiple of 16 below 2^40");
    map.strides[axis] = strides[axis];
  }
}

void describeBox(TensorMap& map, const cuuint32_t* box, const cuuint32_t* steps, CUtensorMapSwizzle swizzle) {
  for (int axis = 0; axis < map.rank; ++axis) {
    demand(box[axis] >= 1 && box[axis] <= 256, "each side of the box must be 1 to 256");
    demand(steps[axis] >= 1 && steps[axis] <= 8, "each element stride must be 1 to 8");
    map.box[axis] = box[axis];
    map.steps[axis] = steps[axis];
  }
  const int lineBytes = map.box[0] * map.elementBytes;
  demand(lineBytes % 16 == 0, "the box's inner side must be a multiple of 16 bytes");
  if (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE) return;
  demand(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "the swizzle must be none, 32, 64 or 128 bytes");
  map.swizzleSpan = 16 << swizzle;
  demand(lineBytes <= map.swizzleSpan, "the box's inner side must fit the swizzle span");
  demand(lineBytes == map.swizzleSpan, "the simulator needs the box's inner side to fill the swizzle span");
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  try {
    const Profile* profile = runtime().settings.profile;
    demand(profile && profile->capability >= 90, "tensor maps need compute capability 9.0");
    demand(out && reinterpret_cast<uint64_t>(out) % 64 == 0, "the map's own address must be a multiple of 64");
    demand(rank >= 1 && rank <= kMaxTensorRank, "the rank must be 1 to 5");
    demand(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "the simulator has no interleaved layouts");
    demand(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "the simulator fills only with zeros");
    TensorMap map{.address = reinterpret_cast<uint64_t>(address), .signature = TensorMap::kSignature};
    map.rank = rank;
    map.elementBytes = elementBytesOf(type);
    describeTensor(map, sizes, strides);
    describeBox(map, box, steps, swizzle);
    *out = {};
    std::memcpy(out, &map, sizeof map);
    return CUDA_SUCCESS;
  } catch (const std::invalid_argument& broken) {
    std::fprintf(stderr, "halfcore simulator: invalid tensor map: %s\n", broken.what());
    return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  return call([&](Runtime&) {
    const std::pair<std::string_view, void*> entries[] = {
        {"cuTensorMapEncodeTiled", reinterpret_cast<void*>(cuTensorMapEncodeTiled)},
        {"cuDriverGetVersion", reinterpret_cast<void*>(cuDriverGetVersion)},
    };
    *function = nullptr;
    for (const auto& [name, entry] : entries) {
      if (name == symbol) *function = entry;
    }
    if (status) *status = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    if (!*function) reject(cudaErrorNotSupported, format("the driver function %s", symbol));
  });
}
