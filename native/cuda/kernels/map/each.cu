#include <algorithm>

#include "cuda/kernels/common/jobs.cuh"
#include "cuda/kernels/common/pack.cuh"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

constexpr int kThreadElements = 16;
constexpr int kBlockElements = kThreadElements * kBlockThreads;

struct MapTensor {
  int64_t count;
  Array out, a, b;
  int64_t integerConstant;
  float floatConstant;
  bool adds, integer;
  uint8_t packWidth;  // 1 unless every operand is aligned floats.

  HC_DEVICE void run(int block) const {
    const int64_t begin = int64_t{block} * kBlockElements;
    const auto length = static_cast<int>(min(count - begin, int64_t{kBlockElements}));
    int done = 0;
    if (packWidth == 8) done = mapPacks<8>(begin, length);
    if (packWidth == 4) done = mapPacks<4>(begin, length);
#pragma unroll 1
    for (int index = done + threadIdx.x; index < length; index += kBlockThreads) mapElement(begin + index);
  }

  // Returns how many elements lay in whole packs.
  template <int kWidth>
  HC_DEVICE int mapPacks(int64_t begin, int length) const {
    constexpr int kTurns = kThreadElements / kWidth;
    const auto offsetOf = [](int turn) { return static_cast<int>(turn * kBlockThreads + threadIdx.x) * kWidth; };
    RawPack<kWidth> first[kTurns] = {}, second[kTurns] = {};
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (offsetOf(turn) + kWidth > length) continue;
      first[turn] = fetchPack<kWidth>(a, begin + offsetOf(turn));
      if (b.data != nullptr) second[turn] = fetchPack<kWidth>(b, begin + offsetOf(turn));
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (offsetOf(turn) + kWidth > length) continue;
      Pack<kWidth> values = widenPack(first[turn], a.dtype);
      if (b.data != nullptr) {
        addPack(values, widenPack(second[turn], b.dtype));
      } else if (adds) {
        addPack(values, packOf<kWidth>([&](int) { return floatConstant; }));
      }
      storePack(out, begin + offsetOf(turn), values);
    }
    return length / kWidth * kWidth;
  }

  HC_DEVICE void mapElement(int64_t index) const {
    if (integer) {
      // Unsigned, so that an overflow wraps.
      uint64_t value = math::loadInteger(a.data, a.dtype, index);
      if (adds) value += b.data != nullptr ? math::loadInteger(b.data, b.dtype, index) : integerConstant;
      return math::storeInteger(out.data, out.dtype, index, static_cast<int64_t>(value));
    }
    float value = math::loadFloat(a.data, a.dtype, index);
    if (adds) value += b.data != nullptr ? math::loadFloat(b.data, b.dtype, index) : floatConstant;
    math::storeFloat(out.data, out.dtype, index, value);
  }
};

// 16 bytes of the widest operand.
uint8_t packWidthOf(const MapEachTensor& tensor) {
  const Array operands[] = {tensor.out, tensor.a, tensor.b.data != nullptr ? tensor.b : tensor.a};
  const int width = std::ranges::all_of(operands, isHalf, &Array::dtype) ? 8 : 4;
  const auto fits = [&](Array array) {
    return isFloat(array.dtype) && isAligned(array.data, width * sizeOf(array.dtype));
  };
  return std::ranges::all_of(operands, fits) ? width : 1;
}

}  // namespace

void mapEach(CudaContext& context, const MapEachParams& params) {
  std::vector<SizedJob<MapTensor>> jobs;
  for (const MapEachTensor& tensor : std::span(params.tensors, params.tensorCount)) {
    const MapTensor job{.count = tensor.count,
                        .out = tensor.out,
                        .a = tensor.a,
                        .b = tensor.b,
                        .integerConstant = math::truncate(tensor.constant, INT64_MAX),
                        .floatConstant = static_cast<float>(tensor.constant),
                        .adds = params.kind == MapEachParams::Kind::Add,
                        .integer = params.integer,
                        .packWidth = packWidthOf(tensor)};
    jobs.push_back({job, ceilDiv(tensor.count, kBlockElements)});
  }
  context.host().noteKernel("map.each");
  forEachJobGroup(jobs, [&](const auto& group, const LaunchShape& shape, int64_t) {
    context.launch(runJobs<MapTensor>, shape, group);
  });
}

}  // namespace halfcore::cuda
