// One pass finds all three gradients. Tasks that share a head each have their own sums for its keys and values.
#include "cpu/kernels/attention/tiles.h"

namespace halfcore::HC_ISA {
namespace {

// The gradient of a head's keys or values, in float32: for each panel of channels, [keys, kPanelWidth].
struct KeySums {
  float* data;
  int64_t keys, size;

  HC_INLINE int64_t words() const { return keys * roundUp(size, kPanelWidth); }
  HC_INLINE float* at(int64_t key, int64_t channel) const {
    return data + (channel / kPanelWidth * keys + key) * kPanelWidth + channel % kPanelWidth;
  }

  // Adds tile[keys, queries] rows[queries, size].
  HC_INLINE void add(Encoding encoding, const LeftMatrix& tile, Span tileKeys, int64_t queries,
                     const Panels& rows) const {
    for (int64_t channel = 0; channel < size; channel += kPanelWidth) {
      tile.multiply(encoding.pairs, {0, tileKeys.count}, {0, encoding.stepsFor(queries)}, rows.from(0, channel),
                    least(kPanelWidth, size - channel), false, at(tileKeys.first, channel));
    }
  }

  // Adds up the head's shares, whose sums lie `pitch` words apart.
  void finish(const HeadShare& head, int64_t pitch, float scale, const HeadRows& rows) const {
    const Array target = head.from(rows, 0);
    for (int64_t key = 0; key < keys; ++key) {
      forEachVector(size, [&](int64_t channel, auto lanes) HC_LAMBDA {
        Vec total = load(at(key, channel));
        for (int64_t share = 1; share < head.shares; ++share) total = total + load(at(key, channel) + share * pitch);
        store(target, key * rows.tokenStride + channel, total * scale, lanes);
      });
    }
  }
};

struct HeadSums {
  KeySums ofKeys, ofValues;

  HC_INLINE HeadSums(const Attention& problem, float* memory)
      : ofKeys{memory, problem.keys, problem.keySize},
        ofValues{memory != nullptr ? memory + ofKeys.words() : nullptr, problem.keys, problem.valueSize} {}

  HC_INLINE int64_t words() const { return ofKeys.words() + ofValues.words(); }

  HC_INLINE void finish(const AttentionBackwardParams& params, const HeadShare& head) const {
    ofKeys.finish(head, words(), params.problem.scale, params.gradKey);
    ofValues.finish(head, words(), 1, params.gradValue);
  }
};

// A tile's queries, or their gradients, for the products that sum over them.
struct RowPanels {
  alignas(kCacheLine) float words[(kTileQueries * kPanelWidth + 16) * (kLargestHeadSize / kPanelWidth)];

  HC_INLINE Panels pack(Encoding encoding, Runs rows) {
    const Panels panels = Panels::layOut(kTileQueries, rows.length, kPanelWidth).placedAt(words);
    packAcross(encoding, rows, panels);
    return panels;
  }
};

struct Tiles {
  ChannelTile queries, gradients, gradQueries;
  RowPanels queryRows, gradientRows;
  ScoreTile weights, gradScores;
  ScoreTile pairedWeights, pairedGradScores;  // The same two, with neighbouring queries paired.
  // For each query. `expected` is the mean of the weights' gradients, under the weights.
  alignas(kCacheLine) float references[kTileQueries], logTotals[kTileQueries], expected[kTileQueries],
      scales[kTileQueries];
};

void describeQueries(const AttentionBackwardParams& params, const HeadShare& head, Span queries, Tiles& tiles) {
  for (int64_t query = 0; query < kTileQueries; ++query) {
    // A lane past the last query gets weights of 0.
    const float* normalisers =
        query < queries.count ? params.normalisers + 2 * head.rowOf(queries.first + query) : nullptr;
    tiles.references[query] = normalisers != nullptr ? normalisers[0] : 0;
    tiles.logTotals[query] = normalisers != nullptr ? normalisers[1] : kInfinity;
    tiles.scales[query] = params.problem.scale;
    tiles.expected[query] = 0;
  }
  const Array out = head.from(params.out, queries.first);
  const Array gradient = head.from(params.gradient, queries.first);
  for (int64_t query = 0; query < queries.count; ++query) {
    Vec sum = 0.0f;
    forEachVector(params.problem.valueSize, [&](int64_t c, auto lanes) HC_LAMBDA {
      sum = fma(load(out, query * params.out.tokenStride + c, lanes),
                load(gradient, query * params.gradient.tokenStride + c, lanes), sum);
    });
    tiles.expected[query] = sumOfLanes(sum).lanes[0];
  }
}

// From products in `weights`, and the weights' gradients in `gradScores`, to what their names say.
template <bool kPairs>
void differentiateSoftmax(const AttentionBackwardParams& params, const HeadShare& head, Span keys, Span queries,
                          Tiles& tiles) {
  const Vec scale = maskScores(head, keys, queries, tiles.weights);
  float* const reported = params.gradScores;
  for (int64_t query = 0; query < queries.count; query += kLanes) {
    const Vec reference = load(tiles.references + query);
    const Vec logTotal = load(tiles.logTotals + query);
    const Vec expected = load(tiles.expected + query);
    const DropoutLanes dropout(head, queries.first + query);
    fillPanel<kPairs>(tiles.gradScores, query, keys.count, [&](int64_t key) HC_LAMBDA {
      Vec weight = exp2OfNegative((load(tiles.weights.at(key, query)) * scale - reference) - logTotal);
      const Vec gain = dropout.isOn() ? dropout.gainAt(keys.first + key) : 1.0f;
      const Vec gradScore = weight * fma(load(tiles.gradScores.at(key, query)), gain, -expected);
      weight = weight * gain;
      if constexpr (kPairs) {
        storeShorts(tiles.pairedWeights.at(key, query / 2), highHalves(roundWeights(weight)), Whole{});
        storeShorts(tiles.pairedGradScores.at(key, query / 2), highHalves(roundWeights(gradScore)), Whole{});
      } else {
        store(tiles.weights.at(key, query), weight);
      }
      for (int64_t lane = 0; reported != nullptr && lane < least(kLanes, queries.count - query); ++lane) {
        reported[head.rowOf(queries.first + query + lane) * params.problem.keys + keys.first + key] =
            gradScore.lanes[lane];
      }
      return gradScore;
    });
  }
}

void differentiate(const AttentionBackwardParams& params, const HeadShare& head, const HeadSums& sums, Tiles& tiles,
                   float* memory) {
  const Attention& problem = params.problem;
  const Encoding encoding = head.encoding;
  const bool pairs = encoding.pairs;
  const int64_t keyWords = wordsFor(problem, problem.keySize);
  const LeftMatrix allKeys = encodeByToken(head, problem.key, problem.keySize, memory);
  // Single words lie alike both ways.
  const LeftMatrix keyChannels = pairs ? encodeByChannel(head, problem.key, problem.keySize, memory + keyWords)
                                       : LeftMatrix(memory, 1, roundUp(problem.keySize, kLanes));
  const LeftMatrix values = encodeByToken(head, problem.value, problem.valueSize, memory + 2 * keyWords);
  const LeftMatrix weights((pairs ? tiles.pairedWeights : tiles.weights).words, kTileQueries, 1);
  const LeftMatrix gradScores((pairs ? tiles.pairedGradScores : tiles.gradScores).words, kTileQueries, 1);
  zeroWords(sums.ofKeys.data, sums.words());

  head.forQueryTiles([&](Span queries) HC_LAMBDA {
    const Runs queryRuns = head.runsOf(problem.query, queries, problem.keySize);
    const Runs gradientRuns = head.runsOf(params.gradient, queries, problem.valueSize);
    packAlong(encoding, queryRuns, tiles.queries.asPanel());
    packAlong(encoding, gradientRuns, tiles.gradients.asPanel());
    const Panels queryRows = tiles.queryRows.pack(encoding, queryRuns);
    const Panels gradientRows = tiles.gradientRows.pack(encoding, gradientRuns);
    describeQueries(params, head, queries, tiles);

    const int64_t end = params.gradScores != nullptr ? problem.keys : head.keysSeenBy(queries);
    const int64_t keysEach = roundUp(evenPiece(end, kTileKeys), kTileRows);
    for (int64_t first = 0; first < end; first += keysEach) {
      const Span keys{first, least(keysEach, end - first)};
      allKeys.multiply(pairs, keys, {0, encoding.stepsFor(problem.keySize)}, tiles.queries.asPanel(), queries.count,
                       true, tiles.weights.words);
      values.multiply(pairs, keys, {0, encoding.stepsFor(problem.valueSize)}, tiles.gradients.asPanel(), queries.count,
                      true, tiles.gradScores.words);
      (pairs ? differentiateSoftmax<kHasPairs> : differentiateSoftmax<false>)(params, head, keys, queries, tiles);
      sums.ofValues.add(encoding, weights, keys, queries.count, gradientRows);
      sums.ofKeys.add(encoding, gradScores, keys, queries.count, queryRows);
      keyChannels.multiply(pairs, {0, problem.keySize}, {encoding.stepsFor(first), encoding.stepsFor(keys.count)},
                           tiles.gradScores.asPanel(), queries.count, first == 0, tiles.gradQueries.words);
    }
    storeTransposed(head, tiles.gradQueries, tiles.scales, params.gradQuery, queries, problem.keySize);
  });
}

}  // namespace

void attentionBackward(const CpuContext& context, const AttentionBackwardParams& params) {
  context.host.noteKernel("attention.backward.packed");
  const Attention& problem = params.problem;
  const int64_t heads = int64_t{problem.batch} * problem.heads;
  const int64_t shares = sharesOfHead(context, problem);
  const int64_t tasks = heads * shares;
  const ThreadScratch scratch(
      context, tasks,
      sizeof(Tiles) + (2 * wordsFor(problem, problem.keySize) + wordsFor(problem, problem.valueSize)) * kWordBytes);
  // A whole head's sums are finished at once, so each thread needs room for only one.
  const int64_t words = HeadSums(problem, nullptr).words();
  const Scratch memory(context.host, (shares > 1 ? tasks : least(tasks, context.threads)) * words * kWordBytes);
  const auto runTask = [&](int64_t task, int thread) {
    const HeadShare head(context, problem, task, shares);
    const HeadSums sums(problem, memory.as<float>() + (shares > 1 ? task : thread) * words);
    auto* tiles = scratch.of<Tiles>(thread);
    differentiate(params, head, sums, *tiles, reinterpret_cast<float*>(tiles + 1));
    if (shares == 1) sums.finish(params, head);
  };
  parallelTasks(context, tasks, runTask, costOf(problem));
  if (shares == 1) return;
  parallelTasks(context, heads, [&](int64_t head, int) {
    HeadSums(problem, memory.as<float>() + head * shares * words)
        .finish(params, {context, problem, head * shares, shares});
  });
}

}  // namespace halfcore::HC_ISA
