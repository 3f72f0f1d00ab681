// Control flow, exchanges within a warp, state spaces, and the order in which things run.
#include <algorithm>
#include <numeric>

#include "harness.cuh"

namespace {

constexpr int kThreads = 96;
constexpr unsigned kEveryLane = 0xffffffff;

template <class Expected>
void expectEach(void (*kernel)(int*), Expected expected) {
  int* out = allocate<int>(kThreads);
  kernel<<<1, kThreads>>>(out);
  const std::vector<int> actual = download(out, kThreads);
  for (int thread = 0; thread < kThreads; ++thread) EXPECT(actual[thread] == static_cast<int>(expected(thread)));
}

struct Pair {
  int steps;
  int64_t peak;
};

__noinline__ __host__ __device__ Pair collatz(int64_t n) {
  Pair result{0, n};
  for (; n != 1; ++result.steps) {
    if (result.steps == 100) return {-1, 0};
    n = n % 2 ? 3 * n + 1 : n / 2;
    if (n > result.peak) result.peak = n;
  }
  return result;
}

__global__ void diverge(int* out) {
  const Pair pair = threadIdx.x % 3 ? collatz(threadIdx.x) : collatz(threadIdx.x + 7);
  out[threadIdx.x] = __activemask() == kEveryLane ? pair.steps + pair.peak : -2;
}

void divergence() {
  expectEach(diverge, [](int thread) {
    const Pair pair = collatz(thread % 3 ? thread : thread + 7);
    return pair.steps + pair.peak;
  });
}

__global__ void branchByIndex(int* out) {
  asm("{\n targets: .branchtargets A, B, C;\n brx.idx %1, targets;\n A: mov.u32 %0, 5; bra D;\n B: mov.u32 %0, 6; bra "
      "D;\n"
      "C: mov.u32 %0, 7;\n D:\n}"
      : "=r"(out[threadIdx.x])
      : "r"(threadIdx.x % 3));
}

void indexedBranch() {
  expectEach(branchByIndex, [](int thread) { return 5 + thread % 3; });
}

// Lanes take a lock in turn, which needs each to make progress while its neighbours spin.
__global__ void takeTurns(int* out) {
  static __device__ int lock, counter;
  while (atomicCAS(&lock, 0, 1) != 0) continue;
  out[atomicAdd(&counter, 1)] = 1;
  atomicExch(&lock, 0);
}

void spinLock() {
  expectEach(takeTurns, [](int) { return 1; });
}

__global__ void shuffle(int* out) {
  const int t = threadIdx.x;
  out[t] = __shfl_up_sync(kEveryLane, t, 3, 8) | __shfl_down_sync(kEveryLane, t, 5, 16) << 8 |
           __shfl_xor_sync(kEveryLane, t, 9) << 16 | __shfl_sync(kEveryLane, t, t + 1, 4) << 24;
}

void shuffles() {
  expectEach(shuffle, [](int t) {
    return (t % 8 >= 3 ? t - 3 : t) | (t % 16 < 11 ? t + 5 : t) << 8 | (t ^ 9) << 16 | (t / 4 * 4 + (t + 1) % 4) << 24;
  });
}

__global__ void vote(int* out) {
  const int lane = threadIdx.x % 32;
  const unsigned half = lane < 16 ? 0xffff : 0xffff0000;
  bool right = __ballot_sync(half, lane % 2) == (half & 0xaaaaaaaa) && __any_sync(kEveryLane, lane == 7) &&
               !__all_sync(kEveryLane, lane != 7) && __match_any_sync(kEveryLane, lane / 16) == half;
#if __CUDA_ARCH__ >= 800
  right = right && __reduce_add_sync(kEveryLane, lane) == 496 &&
          __reduce_min_sync(half, 3 - lane) == (lane < 16 ? -12 : -28);
#endif
  out[threadIdx.x] =
      __syncthreads_count(right && lane < 5) + 100 * __syncthreads_and(right) + 1000 * __syncthreads_or(!right);
}

void votes() {
  expectEach(vote, [](int) { return 115; });
}

__constant__ int constants[4] = {1, 2, 3, 4};
__device__ int globals[4] = {10, 20, 30, 40};
__device__ int* pointerToGlobal = globals + 2;

struct Table {
  int values[900];
};

__noinline__ __device__ int readAnywhere(const int* pointer) { return *pointer; }

__global__ void readSpaces(const __grid_constant__ Table table, int* out) {
  __shared__ int shared[kThreads];
  const int t = threadIdx.x;
  int local[2] = {t, -t};
  shared[t] = 7 * t;
  const int* places[] = {&table.values[9 * t], &shared[t], &local[t / 5 % 2], pointerToGlobal, &constants[t % 4]};
  out[t] = readAnywhere(places[t % 5]) + table.values[t];
}

void stateSpaces() {
  Table table;
  std::iota(table.values, table.values + 900, 0);
  const int replacement = 33;
  checkCuda(cudaMemcpyToSymbol(globals, &replacement, sizeof replacement, 2 * sizeof(int)));
  int* out = allocate<int>(kThreads);
  readSpaces<<<1, kThreads>>>(table, out);
  const std::vector<int> actual = download(out, kThreads);
  for (int t = 0; t < kThreads; ++t) {
    const int expected[] = {9 * t, 7 * t, t / 5 % 2 ? -t : t, replacement, t % 4 + 1};
    EXPECT(actual[t] == expected[t % 5] + t);
  }
}

__global__ void readFresh(int* out) {
  extern __shared__ int fresh[];
  out[0] = fresh[0];
}

void poison() {
  int* out = allocate<int>(2);
  readFresh<<<1, 1, sizeof(int)>>>(out);
  EXPECT(download(out, 2) == std::vector<int>{-1, -1});
}

__global__ void recordOrder(int* count, int* order) {
  if (threadIdx.x % 32 == 0) order[atomicAdd(count, 1)] = 2 * blockIdx.x + threadIdx.x / 32;
}

void printOrder() {
  int* order = allocate<int>(32);
  recordOrder<<<16, 64>>>(upload(std::vector<int>{0}), order);
  for (const int warp : download(order, 32)) std::printf("%d ", warp);
}

__global__ void addAtomically(float* sum) { atomicAdd(sum, 1.0F / (1 + blockIdx.x * blockDim.x + threadIdx.x)); }

void printAtomicSum() {
  float* sum = upload(std::vector<float>{0});
  addAtomically<<<16, 64>>>(sum);
  std::printf("%a ", download(sum, 1)[0]);
}

__global__ void print() { printf("%s %d %.1f %llx%%\n", "thread", threadIdx.x, 2.5, 1ULL << 40); }

void printing() { print<<<1, 2>>>(); }

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"divergence", divergence},
                  {"indexed-branch", indexedBranch},
                  {"spin-lock", spinLock},
                  {"shuffles", shuffles},
                  {"votes", votes},
                  {"state-spaces", stateSpaces},
                  {"poison", poison},
                  {"order", printOrder},
                  {"atomic-sum", printAtomicSum},
                  {"printf", printing}});
}
