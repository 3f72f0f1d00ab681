#include "cpu/kernels/gemm/pack.h"

namespace halfcore::HC_ISA {
namespace {

// The hardware's prefetcher needs longer runs than these to get going.
constexpr int64_t kRunsAhead = 4;

template <class E>
void packAcrossAs(const Runs source, const Panels target) {
  const int64_t stride = source.stride * E::kElementBytes;
  for (int64_t run = 0; run < source.count; run += E::kElementsInWord) {
    const char* first = static_cast<const char*>(source.data) + run * stride;
    const bool isUnpaired = run + E::kElementsInWord > source.count;
    const char* second = isUnpaired ? first : first + stride;
    const uint32_t kept = isUnpaired ? 0xffff : 0xffffffff;
    float* step = target.at(run / E::kElementsInWord, 0);
    forEachVector(source.length, [&](int64_t column, auto lanes) HC_LAMBDA {
      const int64_t offset = column * E::kElementBytes;
      __builtin_prefetch(first + offset + kRunsAhead * stride);
      if (E::kElementsInWord == 2) __builtin_prefetch(second + offset + kRunsAhead * stride);
      const Vec words = E::across(first + offset, second + offset, lanes);
      store(step + target.offsetOf(column), E::kElementsInWord == 2 ? fromWords(wordsOf(words) & kept) : words);
    });
  }
}

template <class E>
void packAlongAs(const Runs source, const Panels target) {
  constexpr int64_t kElements = kLanes * E::kElementsInWord;
  const int64_t stride = source.stride * E::kElementBytes;
  for (int64_t column = 0; column < source.count; column += kLanes) {
    const int64_t runs = least(kLanes, source.count - column);
    for (int64_t element = 0; element < source.length; element += kElements) {
      const char* corner = static_cast<const char*>(source.data) + column * stride + element * E::kElementBytes;
      const int64_t elements = least(kElements, source.length - element);
      float* to = target.at(element / E::kElementsInWord, column);
      if (runs == kLanes && elements == kElements) {
        Floats block[kLanes];
        HC_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          __builtin_prefetch(corner + (i + kLanes) * stride, 0, 2);
          block[i] = E::along(corner + i * stride).lanes;
        }
        transpose(block);
        HC_UNROLL
        for (int i = 0; i < kLanes; ++i) store(to + i * target.pitch, block[i]);
      } else {
        Floats block[kLanes] = {};
        for (int64_t i = 0; i < runs; ++i) block[i] = E::along(corner + i * stride, elements).lanes;
        transpose(block);
        for (int64_t i = 0; i * E::kElementsInWord < elements; ++i) store(to + i * target.pitch, block[i]);
      }
    }
  }
}

template <class E>
void encodeRowsAs(Runs source, float* target, int64_t pitch) {
  constexpr int64_t kElements = kLanes * E::kElementsInWord;
  if (source.stride == source.length && pitch * E::kElementsInWord == source.length) {
    source = {source.data, 1, source.count * source.length, 0};
  }
  const int64_t stride = source.stride * E::kElementBytes;
  for (int64_t run = 0; run < source.count; ++run) {
    const char* from = static_cast<const char*>(source.data) + run * stride;
    float* to = target + run * pitch;
    int64_t left = source.length;
    for (; left >= kElements; left -= kElements, from += kElements * E::kElementBytes, to += kLanes) {
      __builtin_prefetch(from + kRunsAhead * stride);
      store(to, E::along(from));
    }
    if (left > 0) store(to, E::along(from, left), Part(divideUp(left, E::kElementsInWord)));
  }
}

}  // namespace

void packAcross(Encoding encoding, Runs source, Panels target) {
  withEncoder(encoding, [&](auto encoder) { packAcrossAs<decltype(encoder)>(source, target); });
}

void packAlong(Encoding encoding, Runs source, Panels target) {
  withEncoder(encoding, [&](auto encoder) { packAlongAs<decltype(encoder)>(source, target); });
}

void encodeRows(Encoding encoding, Runs source, float* target, int64_t pitch) {
  withEncoder(encoding, [&](auto encoder) { encodeRowsAs<decltype(encoder)>(source, target, pitch); });
}

void zeroWords(float* target, int64_t count) { __builtin_memset(target, 0, count * sizeof(float)); }

}  // namespace halfcore::HC_ISA
