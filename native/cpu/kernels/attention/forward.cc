#include "cpu/kernels/attention/tiles.h"

namespace halfcore::HC_ISA {
namespace {

// The online softmax of a tile of queries.
class RunningSoftmax {
 public:
  HC_INLINE RunningSoftmax() {
    for (int64_t query = 0; query < kTileQueries; query += kLanes) {
      store(greatest_ + query, -kInfinity);
      store(totals_ + query, 0.0f);
    }
  }

  // Turns the scores into a panel of weights, and brings the sums of earlier keys to the same footing.
  template <bool kPairs>
  void weigh(const HeadShare& head, Span keys, Span queries, ScoreTile& scores, ChannelTile& sums) {
    const Vec scale = maskScores(head, keys, queries, scores);
    for (int64_t query = 0; query < queries.count; query += kLanes) {
      const auto scoreAt = [&](int64_t key) HC_LAMBDA { return load(scores.at(key, query)) * scale; };
      // A NaN that this maximum misses still reaches the total.
      const Vec before = load(greatest_ + query);
      Vec even = max(scoreAt(keys.count - 1), before);
      Vec odd = before;
      for (int64_t key = 0; key + 1 < keys.count; key += 2) {
        even = max(scoreAt(key), even);
        odd = max(scoreAt(key + 1), odd);
      }
      const Vec greatest = max(even, odd);
      const Vec reference = math::referenceScore(greatest);
      const DropoutLanes dropout(head, queries.first + query);
      Vec total = 0.0f;
      fillPanel<kPairs>(scores, query, keys.count, [&](int64_t key) HC_LAMBDA {
        const Vec weight = exp2OfNegative(scoreAt(key) - reference);
        total = total + weight;
        return dropout.isOn() ? weight * dropout.gainAt(keys.first + key) : weight;
      });

      const Vec decay = exp2OfNegative(before - reference);
      store(greatest_ + query, greatest);
      store(totals_ + query, fma(load(totals_ + query), decay, total));
      if (keys.first == 0) continue;
      for (int64_t channel = 0; channel < head.problem.valueSize; ++channel)
        store(sums.at(channel, query), load(sums.at(channel, query)) * decay);
    }
  }

  void finish(const AttentionParams& params, const HeadShare& head, Span queries, ChannelTile& sums) {
    for (int64_t query = 0; query < queries.count; query += kLanes) {
      const Vec total = load(totals_ + query);
      store(totals_ + query, select(total == 0.0f, total, 1.0f / total));
      if (params.normalisers == nullptr) continue;
      const Vec reference = math::referenceScore(load(greatest_ + query));
      const Vec logTotal = select(total == 0.0f, kInfinity, log(total) * math::kLog2OfE);
      for (int64_t lane = 0; lane < least(kLanes, queries.count - query); ++lane) {
        float* pair = params.normalisers + 2 * head.rowOf(queries.first + query + lane);
        pair[0] = reference.lanes[lane];
        pair[1] = logTotal.lanes[lane];
      }
    }
    storeTransposed(head, sums, totals_, params.out, queries, head.problem.valueSize);
  }

 private:
  alignas(kCacheLine) float greatest_[kTileQueries], totals_[kTileQueries];
};

struct Tiles {
  ChannelTile queries, sums;
  ScoreTile scores;
};

void attend(const AttentionParams& params, const HeadShare& head, Tiles& tiles, float* memory) {
  const Attention& problem = params.problem;
  const Encoding encoding = head.encoding;
  const LeftMatrix allKeys = encodeByToken(head, problem.key, problem.keySize, memory);
  const LeftMatrix values =
      encodeByChannel(head, problem.value, problem.valueSize, memory + wordsFor(problem, problem.keySize));
  head.forQueryTiles([&](Span queries) HC_LAMBDA {
    packAlong(encoding, head.runsOf(problem.query, queries, problem.keySize), tiles.queries.asPanel());
    RunningSoftmax softmax;
    const int64_t end = head.keysSeenBy(queries);
    const int64_t keysEach = roundUp(evenPiece(end, kTileKeys), kTileRows);
    for (int64_t first = 0; first < end; first += keysEach) {
      const Span keys{first, least(keysEach, end - first)};
      allKeys.multiply(encoding.pairs, keys, {0, encoding.stepsFor(problem.keySize)}, tiles.queries.asPanel(),
                       queries.count, true, tiles.scores.words);
      (softmax.*(encoding.pairs ? &RunningSoftmax::weigh<kHasPairs> : &RunningSoftmax::weigh<false>))(
          head, keys, queries, tiles.scores, tiles.sums);
      values.multiply(encoding.pairs, {0, problem.valueSize}, {encoding.stepsFor(first), encoding.stepsFor(keys.count)},
                      tiles.scores.asPanel(), queries.count, first == 0, tiles.sums.words);
    }
    softmax.finish(params, head, queries, tiles.sums);
  });
}

}  // namespace

void attention(const CpuContext& context, const AttentionParams& params) {
  context.host.noteKernel("attention.forward.packed");
  const Attention& problem = params.problem;
  const int64_t shares = sharesOfHead(context, problem);
  const int64_t tasks = shares * problem.batch * problem.heads;
  const ThreadScratch scratch(
      context, tasks,
      sizeof(Tiles) + (wordsFor(problem, problem.keySize) + wordsFor(problem, problem.valueSize)) * kWordBytes);
  const auto runTask = [&](int64_t task, int thread) {
    auto* tiles = scratch.of<Tiles>(thread);
    attend(params, {context, problem, task, shares}, *tiles, reinterpret_cast<float*>(tiles + 1));
  };
  parallelTasks(context, tasks, runTask, costOf(problem));
}

}  // namespace halfcore::HC_ISA
