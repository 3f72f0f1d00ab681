// The few driver functions that a program reaches through the runtime. Their limits are those stated in cuda.h.
#include <cuda.h>

#include <cstdio>
#include <cstring>

#include "memory/tensor_map.h"
#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

struct Broken {
  const char* rule;
};

void demand(bool condition, const char* rule) {
  if (!condition) throw Broken{rule};
}

int elementBytesOf(CUtensorMapDataType type) {
  constexpr int kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  demand(type >= 0 && type <= CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, "the simulator has no flushing, tf32 or packed types");
  return kBytes[type];
}

// What tiled and im2col maps have in common.
struct TensorDescription {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* sizes;
  const cuuint64_t* strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapFloatOOBfill fill;

  TensorMap toMap() const {
    demand(runtime().profile().capability >= 90, "tensor maps need compute capability 9.0");
    demand(rank >= 1 && rank <= kMaxTensorRank, "the rank must be 1 to 5");
    demand(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "the simulator has no interleaved layouts");
    demand(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "the simulator fills only with zeros");
    demand(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "the swizzle must be none, 32, 64 or 128 bytes");
    TensorMap map{};
    map.signature = TensorMap::kSignature;
    map.address = reinterpret_cast<uint64_t>(address);
    demand(map.address % 16 == 0, "the address must be a multiple of 16");
    map.rank = rank;
    map.elementBytes = elementBytesOf(type);
    map.swizzleSpan = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
    for (cuuint32_t axis = 0; axis < rank; ++axis) {
      demand(sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32, "each dimension must be 1 to 2^32");
      demand(steps[axis] >= 1 && steps[axis] <= 8, "each element stride must be 1 to 8");
      map.lastIndex[axis] = sizes[axis] - 1;
      map.steps[axis] = steps[axis];
      if (axis == 0) continue;
      map.strides[axis - 1] = strides[axis - 1];
      demand(strides[axis - 1] % 16 == 0 && strides[axis - 1] >> 40 == 0,
             "each stride must be a multiple of 16 below 2^40");
    }
    return map;
  }
};

CUresult encode(CUtensorMap* out, const TensorDescription& tensor, const std::function<void(TensorMap&)>& addBox) {
  try {
    demand(out && reinterpret_cast<uint64_t>(out) % 64 == 0, "the map's own address must be a multiple of 64");
    TensorMap map = tensor.toMap();
    addBox(map);
    const int lineBytes = map.box[0] * map.elementBytes;
    demand(lineBytes % 16 == 0, "the box's inner side must be a multiple of 16 bytes");
    demand(map.swizzleSpan == 0 || lineBytes <= map.swizzleSpan, "the box's inner side must fit the swizzle span");
    demand(map.swizzleSpan == 0 || lineBytes == map.swizzleSpan,
           "the simulator needs the inner side to fill the swizzle span");
    *out = {};
    std::memcpy(out, &map, sizeof map);
    return CUDA_SUCCESS;
  } catch (const Broken& broken) {
    std::fprintf(stderr, "halfcore simulator: invalid tensor map: %s\n", broken.rule);
    return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  return encode(out, {type, rank, address, sizes, strides, steps, interleave, swizzle, fill}, [&](TensorMap& map) {
    for (cuuint32_t axis = 0; axis < rank; ++axis) {
      demand(box[axis] >= 1 && box[axis] <= 256, "each side of the box must be 1 to 256");
      map.box[axis] = box[axis];
    }
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* out, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill fill) {
  return encode(out, {type, rank, address, sizes, strides, steps, interleave, swizzle, fill}, [&](TensorMap& map) {
    demand(rank >= 3, "an im2col map's rank must be 3 to 5");
    demand(channels >= 1 && channels <= 256 && pixels >= 1 && pixels <= 1024, "at most 256 channels and 1024 pixels");
    const int limit = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
    for (cuuint32_t axis = 0; axis + 2 < rank; ++axis) {
      for (const int corner : {lower[axis], upper[axis]})
        demand(corner >= -limit && corner < limit, "a corner is out of range");
      demand(static_cast<int64_t>(sizes[axis + 1]) + upper[axis] > lower[axis], "the bounding box must not be empty");
      map.lowerCorner[axis] = static_cast<int16_t>(lower[axis]);
      map.upperCorner[axis] = static_cast<int16_t>(upper[axis]);
    }
    map.isIm2col = true;
    map.box[0] = channels;
    map.box[1] = pixels;
  });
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
        {"cuTensorMapEncodeIm2col", reinterpret_cast<void*>(cuTensorMapEncodeIm2col)},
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
