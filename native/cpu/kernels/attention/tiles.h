#pragma once

#include "cpu/kernels/gemm/tile.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/functions.h"
#include "math/attention.h"

// Attention works on transposed tiles of scores, [keys, queries], whose lanes are queries. A softmax then needs no sum
// across lanes, and the weights already lie as a panel for the next product. Every product is matmul's micro-kernel.
namespace halfcore::HC_ISA {

constexpr int64_t kTileQueries = kPanelWidth;
constexpr int64_t kTileKeys = 96;

// Rows of kTileQueries words.
template <int64_t kRows>
struct QueryTile {
  alignas(kCacheLine) float words[kRows * kTileQueries];

  HC_INLINE float* at(int64_t row, int64_t query) { return words + row * kTileQueries + query; }
  HC_INLINE Panels asPanel() { return Panels::ofRows(kTileQueries).placedAt(words); }
};

using ScoreTile = QueryTile<kTileKeys>;
using ChannelTile = QueryTile<kLargestHeadSize>;

struct Span {
  int64_t first, count;
};

// A task takes every `shares`-th tile of one head's queries, which evens out causal work.
struct HeadShare {
  const Attention& problem;
  Encoding encoding;
  int64_t number;  // Of the head, among all.
  int64_t share, shares;

  HC_INLINE HeadShare(const CpuContext& context, const Attention& whole, int64_t task, int64_t sharesOfHead)
      : problem(whole),
        encoding(encodingOf(context, whole.query.array.dtype)),
        number(task / sharesOfHead),
        share(task % sharesOfHead),
        shares(sharesOfHead) {}

  // The head's rows from `token` on.
  HC_INLINE Array from(const HeadRows& rows, int64_t token) const {
    return advance(rows.of(static_cast<int>(number / problem.heads), static_cast<int>(number % problem.heads)),
                   token * rows.tokenStride);
  }
  HC_INLINE Runs runsOf(const HeadRows& rows, Span tokens, int64_t size) const {
    return {from(rows, tokens.first).data, tokens.count, size, rows.tokenStride};
  }
  HC_INLINE int64_t rowOf(int64_t query) const { return number * problem.queries + query; }

  template <class Body>
  HC_INLINE void forQueryTiles(const Body& body) const {
    for (int64_t first = share * kTileQueries; first < problem.queries; first += shares * kTileQueries) {
      body(Span{first, least(kTileQueries, problem.queries - first)});
    }
  }

  HC_INLINE int64_t keysSeenBy(Span queries) const {
    return problem.isCausal ? least(problem.keys, queries.first + queries.count) : problem.keys;
  }
};

// How many tasks share a head.
int64_t sharesOfHead(const CpuContext& context, const Attention& problem);

// In element operations, for parallelTasks.
HC_INLINE int64_t costOf(const Attention& problem) {
  return least(int64_t{problem.batch} * problem.heads * problem.queries, kTaskElements) * problem.keys * 4;
}

// A left operand of the micro-kernel, whose rows and whose steps are evenly spaced.
class LeftMatrix {
 public:
  HC_INLINE LeftMatrix(const float* data, int64_t rowWords, int64_t stepWords)
      : data_(data), rowWords_(rowWords), stepWords_(stepWords) {
    for (int64_t row = 0; row < kLargestHeadSize; ++row) offsets_[row] = row * rowWords * kWordBytes;
  }

  // totals[rows, columns] = or += this[rows, steps] panel[steps, columns]
  HC_INLINE void multiply(bool pairs, Span rows, Span steps, const Panels& panel, int64_t columns, bool isFirst,
                          float* totals) const {
    const LeftBlock left = LeftBlock::ofOneSegment(data_ + rows.first * rowWords_ + steps.first * stepWords_, offsets_,
                                                   rows.count, steps.count, stepWords_);
    multiplyPanel({pairs, left, panel.data, panel.pitch, columns, isFirst, false, totals, {}, {}});
  }

 private:
  static_assert(kTileKeys <= kLargestHeadSize);
  const float* data_;
  int64_t rowWords_, stepWords_;
  int64_t offsets_[kLargestHeadSize];
};

// A head's keys or values as words, for a product that sums over their channels, or over their tokens. Either takes at
// most wordsFor().
HC_INLINE int64_t wordsFor(const Attention& problem, int64_t size) { return problem.keys * roundUp(size, kLanes); }
LeftMatrix encodeByToken(const HeadShare& head, const HeadRows& rows, int64_t size, float* memory);
LeftMatrix encodeByChannel(const HeadShare& head, const HeadRows& rows, int64_t size, float* memory);

// Applies the masks to a tile of products. Returns what its elements must still be multiplied by, to be scores.
float maskScores(const HeadShare& head, Span keys, Span queries, ScoreTile& tile);

// Writes `size` rows of the tile as the columns of the queries' rows, times each query's factor.
void storeTransposed(const HeadShare& head, ChannelTile& tile, const float* factors, const HeadRows& rows, Span queries,
                     int64_t size);

// For x <= 0, within two units of the last place. It gives 0 from -127 down.
HC_INLINE Vec exp2OfNegative(Vec x) {
  const Vec rounder = 0x1.8p23f + 127;  // Adding it leaves the biased exponent in the low bits.
  const Vec bounded = max(-127.0f, x);
  const Vec shifted = bounded + rounder;
  const Vec power = polynomial(bounded - (shifted - rounder), 0.000154531629f, 0.00133908634f, 0.00961808256f,
                               0.0555035711f, 0.240226508f, 0.693147188f, 1.0f);
  return power * fromWords(wordsOf(shifted) << 23);
}

// Leaves bfloat16 in the high half of each word. Ties go away from zero, which saves most of the work.
HC_INLINE Words roundWeights(Vec x) { return wordsOf(x) + 0x8000U; }

// Fills a vector of queries of a panel whose steps are keys, with valueAt(key). It may read the same tile at that key.
template <bool kPairs, class ValueAt>
HC_INLINE void fillPanel(ScoreTile& tile, int64_t query, int64_t keys, const ValueAt& valueAt) {
  if constexpr (kPairs) {
    for (int64_t key = 0; key < keys; key += 2) {
      const Words low = roundWeights(valueAt(key)) >> 16;
      store(tile.at(key / 2, query),
            fromWords(key + 1 < keys ? low | (roundWeights(valueAt(key + 1)) & 0xffff0000U) : low));
    }
  } else {
    for (int64_t key = 0; key < keys; ++key) store(tile.at(key, query), valueAt(key));
  }
}

// Dropout for a vector of queries.
class DropoutLanes {
 public:
  HC_INLINE DropoutLanes(const HeadShare& head, int64_t firstQuery) : dropout_(head.problem) {
    for (int lane = 0; dropout_.isOn && lane < kLanes; ++lane)
      salts_[lane] = math::AttentionDropout::saltOf(head.problem, head.rowOf(firstQuery + lane));
  }

  HC_INLINE bool isOn() const { return dropout_.isOn; }
  HC_INLINE Vec gainAt(int64_t key) const {
    const Vec draws = toFloats(Ints(math::AttentionDropout::draw(salts_, static_cast<uint32_t>(key))));
    return select(draws >= static_cast<float>(dropout_.threshold), Vec(dropout_.gain), 0.0f);
  }

 private:
  math::AttentionDropout dropout_;
  Words salts_{};
};

}  // namespace halfcore::HC_ISA
