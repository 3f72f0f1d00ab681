// One kernel sums the queries' gradients and another the keys' and the values', each in registers. Both work out the
// weights again, which costs two more products than adding atomically would, and makes the bits repeatable.
#include "cuda/kernels/attention/block.cuh"

namespace halfcore::cuda {
namespace {

// What the first kernel tells the second of each query. A head's are padded to whole blocks, with weights of 0.
struct alignas(16) QueryNotes {
  float reference, logTotal;
  float expected;  // The mean of the weights' gradients, under the weights.
  uint32_t salt;

  HC_DEVICE float weightOf(float score) const { return ptx::exp2Quickly((score - reference) - logTotal); }
};

template <class Engine>
HC_INLINE int64_t notesBefore(const Attention& problem, int64_t head) {
  return head * roundUp(problem.queries, Engine::kRows);
}

// The four lanes of a row share the work.
template <class Block>
HC_DEVICE QueryNotes notesOf(const AttentionBackwardParams& params, const Block& block, int query) {
  const Attention& problem = params.problem;
  QueryNotes notes{0, INFINITY, 0, math::AttentionDropout::saltOf(problem, block.rowOf(query))};
  if (query < problem.queries) {
    notes.reference = params.normalisers[2 * block.rowOf(query)];
    notes.logTotal = params.normalisers[2 * block.rowOf(query) + 1];
    const TokenRows out = block.rowsOf(params.out, problem.queries, problem.valueSize);
    const TokenRows gradient = block.rowsOf(params.gradient, problem.queries, problem.valueSize);
#pragma unroll 1
    for (int channel = laneIndex() % 4 * kVectorWidth; channel < problem.valueSize; channel += 4 * kVectorWidth) {
      notes.expected += dot(loadPack<kVectorWidth>(out.array, query * out.stride + channel),
                            loadPack<kVectorWidth>(gradient.array, query * gradient.stride + channel));
    }
  }
  notes.expected = sumOfLanes(notes.expected, 4);
  return notes;
}

template <class Engine>
__global__ void __launch_bounds__(Engine::kThreads, 2)
    differentiateQueries(const AttentionGrid grid, const __grid_constant__ AttentionBackwardParams params,
                         QueryNotes* allNotes) {
  if constexpr (Engine::kIsBuilt) {
    const Attention& problem = params.problem;
    const AttentionBlock<Engine, 2> block(problem, grid);
    const char* queries = block.fetchOwn(0, block.rowsOf(problem.query, problem.queries, problem.keySize));
    const char* gradients = block.fetchOwn(1, block.rowsOf(params.gradient, problem.queries, problem.valueSize));
    const math::AttentionDropout dropout(problem);
    const QueryNotes notes[] = {notesOf(params, block, block.tokenOfLane(0)),
                                notesOf(params, block, block.tokenOfLane(1))};
    if (laneIndex() % 4 == 0) {
      QueryNotes* ofHead = allNotes + notesBefore<Engine>(problem, block.number);
      ofHead[block.tokenOfLane(0)] = notes[0];
      ofHead[block.tokenOfLane(1)] = notes[1];
    }

    Fragments<Engine::kSize> sums;
    const auto addKeys = [&](int firstKey, const char* keys, const char* values) {
      Fragments<Engine::kColumns> scores = Engine::dotRows(queries, keys, problem.keySize);
      block.template score<false>(scores, firstKey);
      Fragments<Engine::kColumns> slopes = Engine::dotRows(gradients, values, problem.valueSize);
      if (dropout.isOn)
        slopes.forEach(
            [&](float& slope, int half, int column) { slope *= gainAt(dropout, notes[half].salt, firstKey + column); });
      slopes.forEachWith(scores, [&](float& slope, float score, int half, int) {
        slope = notes[half].weightOf(score) * (slope - notes[half].expected);
      });
      if (params.gradScores != nullptr) {
        slopes.forEach([&](float slope, int half, int column) {
          const int query = block.tokenOfLane(half);
          if (query < problem.queries && firstKey + column < problem.keys)
            params.gradScores[block.rowOf(query) * problem.keys + firstKey + column] = slope;
        });
      }
      Engine::addRows(sums, slopes, keys, problem.keySize);
    };
    block.stream(block.rowsOf(problem.key, problem.keys, problem.keySize),
                 block.rowsOf(problem.value, problem.keys, problem.valueSize), 0,
                 params.gradScores != nullptr ? problem.keys : block.keysSeen(), addKeys);
    block.store(block.rowsOf(params.gradQuery, problem.queries, problem.keySize), sums, {problem.scale, problem.scale});
  } else {
    __trap();
  }
}

// The block's own tokens are keys, so its tiles of scores are transposed.
template <class Engine>
__global__ void __launch_bounds__(Engine::kThreads, 2)
    differentiateKeys(const AttentionGrid grid, const __grid_constant__ AttentionBackwardParams params,
                      const QueryNotes* allNotes) {
  if constexpr (Engine::kIsBuilt) {
    const Attention& problem = params.problem;
    const AttentionBlock<Engine, 2> block(problem, grid);
    const char* keys = block.fetchOwn(0, block.rowsOf(problem.key, problem.keys, problem.keySize));
    const char* values = block.fetchOwn(1, block.rowsOf(problem.value, problem.keys, problem.valueSize));
    const math::AttentionDropout dropout(problem);

    Fragments<Engine::kSize> keySums, valueSums;
    const auto addQueries = [&](int firstQuery, const char* queries, const char* gradients) {
      Fragments<Engine::kColumns> weights = Engine::dotRows(keys, queries, problem.keySize);
      block.template score<true>(weights, firstQuery);
      Fragments<Engine::kColumns> slopes = Engine::dotRows(values, gradients, problem.valueSize);
      const QueryNotes* notes = allNotes + notesBefore<Engine>(problem, block.number) + firstQuery;
      const auto differentiate = [&](auto gainOf) {
        weights.forEachWith(slopes, [&](float& weight, float& slope, int half, int column) {
          const QueryNotes query = notes[column];
          const float gain = gainOf(query.salt, block.tokenOfLane(half));
          weight = query.weightOf(weight);
          slope = weight * (slope * gain - query.expected);
          weight *= gain;
        });
      };
      if (dropout.isOn) {
        differentiate([&](uint32_t salt, int key) { return gainAt(dropout, salt, key); });
      } else {
        differentiate([](uint32_t, int) { return 1.0f; });
      }
      Engine::addRows(valueSums, weights, gradients, problem.valueSize);
      Engine::addRows(keySums, slopes, queries, problem.keySize);
    };
    // Keys past the last query of causal attention still take one tile, all of it hidden.
    const int begin =
        problem.isCausal ? min(block.first, (problem.queries - 1) / Engine::kColumns * Engine::kColumns) : 0;
    block.stream(block.rowsOf(problem.query, problem.queries, problem.keySize),
                 block.rowsOf(params.gradient, problem.queries, problem.valueSize), begin, problem.queries, addQueries);
    block.store(block.rowsOf(params.gradKey, problem.keys, problem.keySize), keySums, {problem.scale, problem.scale});
    block.store(block.rowsOf(params.gradValue, problem.keys, problem.valueSize), valueSums, {1, 1});
  } else {
    __trap();
  }
}

}  // namespace

void attentionBackward(CudaContext& context, const AttentionBackwardParams& params) {
  const Attention& problem = params.problem;
  withEngine(context.traits(), problem, [&]<class Engine>(Engine) {
    using Block = AttentionBlock<Engine, 2>;
    const Scratch notes(context.host(),
                        notesBefore<Engine>(problem, int64_t{problem.batch} * problem.heads) * sizeof(QueryNotes));
    noteAttention<Engine>(context, "queries");
    Block::launch(context, differentiateQueries<Engine>, problem, problem.queries, params, notes.as<QueryNotes>());
    noteAttention<Engine>(context, "keys");
    Block::launch(context, differentiateKeys<Engine>, problem, problem.keys, params, notes.as<QueryNotes>());
  });
}

}  // namespace halfcore::cuda
