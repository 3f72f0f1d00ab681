#pragma once

#include <string>

#include "cuda/kernels/attention/engines.cuh"
#include "cuda/kernels/gemm/plan.h"
#include "cuda/kernels/kernels.h"
#include "cuda/ptx/exp2.cuh"
#include "math/attention.h"

namespace halfcore::cuda {

// A block for each tile of rows of each head.
struct AttentionGrid {
  Divider tiles, heads;
};

// What one block works on. It has kOwn tiles of its own, and then a ring of stages, each two streamed tiles.
template <class Engine, int kOwn>
class AttentionBlock {
 public:
  static constexpr int kOwnBytes = Engine::kRows * Engine::kRowBytes;
  static constexpr int kStreamedBytes = Engine::kColumns * Engine::kRowBytes;
  static constexpr int kSharedBytes = kOwn * kOwnBytes + 2 * Engine::kStages * kStreamedBytes;

  int number;  // Of the head, among all.
  int first;   // Of its own tokens.

  HC_DEVICE AttentionBlock(const Attention& problem, const AttentionGrid& grid)
      : number(blockIdx.x), problem_(problem) {
    first = peel(number, grid.tiles) * Engine::kRows;
    batch_ = number;
    head_ = peel(batch_, grid.heads);
  }

  template <class... Parameters>
  static void launch(CudaContext& context, void (*kernel)(AttentionGrid, Parameters...), const Attention& problem,
                     int tokens, std::type_identity_t<Parameters>... arguments) {
    const int tiles = ceilDiv(checkedInt(tokens, "tokens"), Engine::kRows);
    const int blocks =
        checkedInt(int64_t{checkedInt(int64_t{problem.batch} * problem.heads, "heads")} * tiles, "tiles");
    context.launch(kernel, {blocks, Engine::kThreads, kSharedBytes}, {Divider(tiles), Divider(problem.heads)},
                   arguments...);
  }

  HC_DEVICE TokenRows rowsOf(const HeadRows& rows, int tokens, int size) const {
    return {rows.of(batch_, head_), rows.tokenStride, tokens, size};
  }
  HC_DEVICE int tokenOfLane(int half) const { return first + rowOfLane(half); }
  HC_DEVICE int64_t rowOf(int query) const { return int64_t{number} * problem_.queries + query; }
  HC_DEVICE int keysSeen() const {
    return problem_.isCausal ? min(problem_.keys, first + Engine::kRows) : problem_.keys;
  }

  // The tile can be read once `stream` has begun.
  HC_DEVICE const char* fetchOwn(int which, const TokenRows& rows) const {
    char* tile = shared() + which * kOwnBytes;
    Engine::template fetch<Engine::kRows>(tile, rows, first);
    return tile;
  }

  // Calls body(first token, tile of a, tile of b) for tokens [begin, end), while the next tiles load.
  template <class Body>
  HC_DEVICE void stream(const TokenRows& a, const TokenRows& b, int begin, int end, Body body) const {
    char* const ring = shared() + kOwn * kOwnBytes;
    const auto fetch = [&](int token, int stage) {
      Engine::template fetch<Engine::kColumns>(ring + stage, a, token);
      Engine::template fetch<Engine::kColumns>(ring + stage + kStreamedBytes, b, token);
    };
    fetch(begin, 0);
    int stage = 0;
#pragma unroll 1
    for (int token = begin;; token += Engine::kColumns) {
      Engine::awaitFetches();
      __syncthreads();
      const bool hasNext = token + Engine::kColumns < end;
      const int next = Engine::kStages > 1 ? stage ^ (2 * kStreamedBytes) : stage;
      if (Engine::kStages > 1 && hasNext) fetch(token + Engine::kColumns, next);
      body(token, ring + stage, ring + stage + kStreamedBytes);
      if (!hasNext) return;
      if (Engine::kStages == 1) {
        __syncthreads();
        fetch(token + Engine::kColumns, next);
      }
      stage = next;
    }
  }

  // From dot products to scores. The rows are the block's own tokens, and the columns start at `firstColumn`.
  template <bool kRowsAreKeys>
  HC_DEVICE void score(Fragments<Engine::kColumns>& products, int firstColumn) const {
    const auto forEach = [&](auto body) {
      products.forEach([&](float& value, int half, int column) {
        kRowsAreKeys ? body(value, firstColumn + column, tokenOfLane(half))
                     : body(value, tokenOfLane(half), firstColumn + column);
      });
    };
    const float scale = problem_.scale * math::kLog2OfE;
    // Unfused, so that every pass rounds alike, and the greatest score less itself is 0 however large it is.
    forEach([&](float& value, int, int) { value = __fmul_rn(value, scale); });

    if (problem_.mask.array.data != nullptr) {
      const Array mask = problem_.mask.of(batch_, head_);
      const auto addBias = [&](auto biasAt) {
        forEach([&](float& value, int query, int key) {
          if (query < problem_.queries && key < problem_.keys)
            value = math::maskedScore(value, biasAt(query * problem_.mask.tokenStride + key));
        });
      };
      if (mask.dtype == DType::Bool) {
        addBias([&](int64_t index) { return static_cast<const uint8_t*>(mask.data)[index] != 0 ? 0.0f : -INFINITY; });
      } else {
        addBias([&](int64_t index) { return loadPack<1>(mask, index)[0]; });
      }
    }

    const int firstQuery = kRowsAreKeys ? firstColumn : first;
    const int lastKey = kRowsAreKeys ? first + Engine::kRows - 1 : firstColumn + Engine::kColumns - 1;
    const auto lastSeenBy = [&](int query) {
      return problem_.isCausal ? min(query, problem_.keys - 1) : problem_.keys - 1;
    };
    if (lastKey > lastSeenBy(firstQuery))
      forEach([&](float& value, int query, int key) { value = key > lastSeenBy(query) ? -INFINITY : value; });
  }

  // Writes the block's own rows, each times its factor.
  HC_DEVICE void store(const TokenRows& rows, const Fragments<Engine::kSize>& sums, const float (&factors)[2]) const {
    const bool isOdd = laneIndex() % 2 != 0;
#pragma unroll
    for (int pair = 0; pair < Engine::kSize / 16; ++pair) {
      if (16 * pair >= rows.size) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        // Neighbouring lanes trade, so that each has four columns of one fragment, and a row's lanes fill a sector.
        Pack<4> columns;
#pragma unroll
        for (int cell = 0; cell < 2; ++cell) {
          const float left = sums.values[2 * pair][2 * half + cell] * factors[half];
          const float right = sums.values[2 * pair + 1][2 * half + cell] * factors[half];
          const float traded = __shfl_xor_sync(kWholeWarp, isOdd ? left : right, 1);
          columns[cell] = isOdd ? traded : left;
          columns[cell + 2] = isOdd ? right : traded;
        }
        const int column = 16 * pair + (isOdd ? 8 : 0) + laneIndex() / 2 % 2 * 4;
        if (tokenOfLane(half) < rows.tokens && column < rows.size)
          storePack(rows.array, tokenOfLane(half) * rows.stride + column, columns);
      }
    }
  }

 private:
  HC_DEVICE static char* shared() {
    extern __shared__ __align__(128) char attentionTiles[];
    return attentionTiles;
  }

  const Attention& problem_;
  int batch_, head_;
};

HC_DEVICE float gainAt(const math::AttentionDropout& dropout, uint32_t salt, int key) {
  return math::AttentionDropout::draw(salt, key) >= dropout.threshold ? dropout.gain : 0.0f;
}

// Calls `body` with the problem's engine.
template <class Body>
void withEngine(const DeviceTraits& device, const Attention& problem, Body body) {
  const int size = std::max(problem.keySize, problem.valueSize);
  withFloatType(arithmeticType(problem.query.array.dtype, device), [&](auto dtype) {
    if constexpr (dtype.value == DType::Float32) {
      body(SimtEngine{});
    } else {
      if (size <= 32) return body(MmaEngine<dtype.value, 32>{});
      size <= 64 ? body(MmaEngine<dtype.value, 64>{}) : body(MmaEngine<dtype.value, kLargestHeadSize>{});
    }
  });
}

template <class Engine>
void noteAttention(CudaContext& context, const char* pass) {
  context.host().noteKernel(
      (std::string("attention.") + pass + "." + Engine::kName + "." + std::to_string(Engine::kSize)).c_str());
}

}  // namespace halfcore::cuda
