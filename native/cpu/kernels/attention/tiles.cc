#include "cpu/kernels/attention/tiles.h"

namespace halfcore::HC_ISA {
namespace {

HC_INLINE Vec loadBias(Array mask, int64_t index, Part part) {
  if (mask.dtype != DType::Bool) return load(mask, index, part);
  return select(isEqual(loadBytes(static_cast<const uint8_t*>(mask.data) + index, part), allWords(0)), -kInfinity,
                Vec(0.0f));
}

void addMask(const HeadShare& head, Span keys, Span queries, float scale, ScoreTile& tile) {
  const int64_t stride = head.problem.mask.tokenStride;
  const Array mask = advance(head.from(head.problem.mask, queries.first), keys.first);
  for (int64_t key = 0; key < keys.count; key += kLanes) {
    const int64_t count = least(kLanes, keys.count - key);
    for (int64_t query = 0; query < queries.count; query += kLanes) {
      Floats biases[kLanes] = {};
      if (stride == 0) {
        const Vec shared = loadBias(mask, key, Part(count));
        for (int row = 0; row < kLanes; ++row) biases[row] = broadcast(shared.lanes[row]);
      } else {
        for (int64_t row = 0; row < least(kLanes, queries.count - query); ++row)
          biases[row] = loadBias(mask, (query + row) * stride + key, Part(count)).lanes;
        transpose(biases);
      }
      for (int64_t row = 0; row < count; ++row) {
        float* scores = tile.at(key + row, query);
        store(scores, math::maskedScore<Vec>(load(scores) * scale, biases[row]));
      }
    }
  }
}

void hideLaterKeys(Span keys, Span queries, float scale, ScoreTile& tile) {
  for (int64_t key = 0; key < keys.count; ++key) {
    for (int64_t query = 0; query < queries.count; query += kLanes) {
      const Mask isTooEarly = firstLanes(clampTo(keys.first + key - queries.first - query, 0, kLanes));
      store(tile.at(key, query), select(isTooEarly, -kInfinity, load(tile.at(key, query)) * scale));
    }
  }
}

}  // namespace

int64_t sharesOfHead(const CpuContext& context, const Attention& problem) {
  const int64_t heads = int64_t{problem.batch} * problem.heads;
  // Each share costs memory, so take the fewest that give every thread as many tasks, or else about four tasks each.
  int64_t shares = 1;
  while (heads * shares % context.threads != 0 && heads * shares < 4 * context.threads) ++shares;
  return least(shares, divideUp(problem.queries, kTileQueries));
}

LeftMatrix encodeByToken(const HeadShare& head, const HeadRows& rows, int64_t size, float* memory) {
  const int64_t pitch = roundUp(head.encoding.stepsFor(size), kLanes);
  encodeRows(head.encoding, head.runsOf(rows, {0, head.problem.keys}, size), memory, pitch);
  return {memory, pitch, 1};
}

LeftMatrix encodeByChannel(const HeadShare& head, const HeadRows& rows, int64_t size, float* memory) {
  const int64_t pitch = roundUp(size, kLanes);
  packAcross(head.encoding, head.runsOf(rows, {0, head.problem.keys}, size), Panels::ofRows(pitch).placedAt(memory));
  return {memory, 1, pitch};
}

float maskScores(const HeadShare& head, Span keys, Span queries, ScoreTile& tile) {
  float scale = head.problem.scale * math::kLog2OfE;
  if (head.problem.mask.array.data != nullptr) {
    addMask(head, keys, queries, scale, tile);
    scale = 1;
  }
  if (!head.problem.isCausal || keys.first + keys.count <= queries.first + 1) return scale;
  hideLaterKeys(keys, queries, scale, tile);
  return 1;
}

void storeTransposed(const HeadShare& head, ChannelTile& tile, const float* factors, const HeadRows& rows, Span queries,
                     int64_t size) {
  const Array target = head.from(rows, queries.first);
  for (int64_t query = 0; query < queries.count; query += kLanes) {
    for (int64_t channel = 0; channel < size; channel += kLanes) {
      Floats block[kLanes];
      HC_UNROLL
      for (int row = 0; row < kLanes; ++row)
        block[row] =
            channel + row < size ? (load(tile.at(channel + row, query)) * load(factors + query)).lanes : Floats{};
      transpose(block);
      for (int64_t row = 0; row < least(kLanes, queries.count - query); ++row) {
        store(target, (query + row) * rows.tokenStride + channel, block[row], partOf(size - channel));
      }
    }
  }
}

}  // namespace halfcore::HC_ISA
