#include "cuda/kernels/attention/block.cuh"

namespace halfcore::cuda {
namespace {

// The block's own tokens are queries.
template <class Engine>
__global__ void __launch_bounds__(Engine::kThreads, 2)
    attend(const AttentionGrid grid, const __grid_constant__ AttentionParams params) {
  if constexpr (Engine::kIsBuilt) {
    const Attention& problem = params.problem;
    const AttentionBlock<Engine, 1> block(problem, grid);
    const char* queries = block.fetchOwn(0, block.rowsOf(problem.query, problem.queries, problem.keySize));
    const math::AttentionDropout dropout(problem);
    const uint32_t salts[] = {dropout.saltOf(problem, block.rowOf(block.tokenOfLane(0))),
                              dropout.saltOf(problem, block.rowOf(block.tokenOfLane(1)))};

    Fragments<Engine::kSize> sums;
    float greatest[] = {-INFINITY, -INFINITY};
    float totals[2] = {};  // Of this lane's columns.
    const auto attendTo = [&](int firstKey, const char* keys, const char* values) {
      Fragments<Engine::kColumns> weights = Engine::dotRows(queries, keys, problem.keySize);
      block.template score<false>(weights, firstKey);

      // The online softmax. A NaN that the maximum misses still reaches the total.
      const float before[] = {greatest[0], greatest[1]};
      weights.forEach([&](float score, int half, int) { greatest[half] = fmaxf(greatest[half], score); });
      float references[2], decays[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        greatest[half] = fmaxf(greatest[half], __shfl_xor_sync(kWholeWarp, greatest[half], 1));
        greatest[half] = fmaxf(greatest[half], __shfl_xor_sync(kWholeWarp, greatest[half], 2));
        references[half] = math::referenceScore(greatest[half]);
        decays[half] = ptx::exp2Quickly(before[half] - references[half]);
        totals[half] *= decays[half];
      }
      sums.forEach([&](float& sum, int half, int) { sum *= decays[half]; });
      weights.forEach([&](float& weight, int half, int) {
        weight = ptx::exp2Quickly(weight - references[half]);
        totals[half] += weight;
      });

      if (dropout.isOn)
        weights.forEach(
            [&](float& weight, int half, int column) { weight *= gainAt(dropout, salts[half], firstKey + column); });
      Engine::addRows(sums, weights, values, problem.valueSize);
    };
    block.stream(block.rowsOf(problem.key, problem.keys, problem.keySize),
                 block.rowsOf(problem.value, problem.keys, problem.valueSize), 0, block.keysSeen(), attendTo);

    float factors[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = sumOfLanes(totals[half], 4);
      factors[half] = total == 0 ? 0.0f : 1 / total;
      if (params.normalisers == nullptr || laneIndex() % 4 > 1 || block.tokenOfLane(half) >= problem.queries) continue;
      params.normalisers[2 * block.rowOf(block.tokenOfLane(half)) + laneIndex() % 2] =
          laneIndex() % 2 == 0 ? math::referenceScore(greatest[half]) : (total == 0 ? INFINITY : log2f(total));
    }
    block.store(block.rowsOf(params.out, problem.queries, problem.valueSize), sums, factors);
  } else {
    __trap();
  }
}

}  // namespace

void attention(CudaContext& context, const AttentionParams& params) {
  withEngine(context.traits(), params.problem, [&]<class Engine>(Engine) {
    noteAttention<Engine>(context, "forward");
    AttentionBlock<Engine, 1>::launch(context, attend<Engine>, params.problem, params.problem.queries, params);
  });
}

}  // namespace halfcore::cuda
