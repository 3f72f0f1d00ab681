// Planted faults in Hopper's asynchronous machinery. One kernel loads two tiles, multiplies them and stores the
// product; each fault is one step of it left out or done wrong.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cuda/ptx>

#include "tensor_map.cuh"

namespace {

namespace ptx = cuda::ptx;

enum Slip {
  kNone,
  kBarrierInit,
  kLoadWait,
  kTooFewBytes,
  kTooManyBytes,
  kWrongParity,
  kWgmmaFence,
  kAccumulatorWait,
  kStageRelease,
  kOperandFence,
  kAsyncCopyFence,
  kStoreFence,
  kStagingReuse,
  kExitDuringStore,
  kExitDuringLoad,
  kPeerExited,
  kPeerRace,
  kRelaxedArrival,
};

enum Source { kTma, kPlainStores, kAsyncCopies };

constexpr int kM = 64, kN = 8, kK = 64, kThreads = 128;

struct Operands {
  CUtensorMap a, b, d;
  const __half* rawB;
};

struct Tiles {
  __half a[kM * kK];
  __half b[kN * kK];
  __half d[kM * kN];
  uint64_t loaded;
};

__device__ void load(void* tile, const CUtensorMap& map, uint64_t* barrier) {
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, {0, 0}, barrier);
}

// Rows of 128 bytes, swizzled, in groups of eight.
__device__ uint64_t describe(const __half* tile) {
  return __cvta_generic_to_shared(tile) >> 4 | uint64_t{1024 >> 4} << 32 | uint64_t{1} << 62;
}

__device__ void fillB(Tiles& tiles, const __half* rawB, Source source, Slip slip) {
  const int chunk = threadIdx.x;
  if (chunk < kN * kK / 8) {
    uint4* to = reinterpret_cast<uint4*>(tiles.b) + (chunk ^ chunk / 8);
    const uint4* from = reinterpret_cast<const uint4*>(rawB) + chunk;
    if (source == kPlainStores) *to = *from;
    if (source == kAsyncCopies) __pipeline_memcpy_async(to, from, sizeof *to);
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  if (slip != kOperandFence && slip != kAsyncCopyFence) ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
}

__global__ void product(const __grid_constant__ Operands operands, Source source, Slip slip) {
  __shared__ alignas(1024) Tiles tiles;
  const bool leads = threadIdx.x == 0;
  if (leads) ptx::mbarrier_init(&tiles.loaded, 1);
  if (slip != kBarrierInit) __syncthreads();
  if (leads) {
    const uint32_t bytes =
        sizeof tiles.a + (source == kTma && slip != kTooFewBytes ? sizeof tiles.b : 0) + 16 * (slip == kTooManyBytes);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &tiles.loaded, bytes);
    load(tiles.a, operands.a, &tiles.loaded);
    if (source == kTma) load(tiles.b, operands.b, &tiles.loaded);
  }
  if (slip == kExitDuringLoad) return;
  if (source != kTma) fillB(tiles, operands.rawB, source, slip);
  while (slip != kLoadWait && !ptx::mbarrier_try_wait_parity(&tiles.loaded, slip == kWrongParity)) continue;

  float sums[4] = {};
  if (slip != kWgmmaFence) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  for (int k = 0; k < kK; k += 16) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "l"(describe(tiles.a + k)), "l"(describe(tiles.b + k)));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  if (slip == kStageRelease && leads) load(tiles.a, operands.a, &tiles.loaded);
  if (slip != kAccumulatorWait) {
    asm volatile("wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])::"memory");
  }

  __half2* pairs = reinterpret_cast<__half2*>(tiles.d) + threadIdx.x / 32 * 64 + threadIdx.x % 32;
  pairs[0] = __floats2half2_rn(sums[0], sums[1]);
  pairs[32] = __floats2half2_rn(sums[2], sums[3]);
  if (slip != kStoreFence) ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  if (!leads) return;
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &operands.d, {0, 0}, tiles.d);
  ptx::cp_async_bulk_commit_group();
  if (slip == kExitDuringStore) return;
  if (slip != kStagingReuse) ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>{});
  tiles.d[0] = 1000.0F;
}

template <Slip kSlip, Source kSource = kTma>
void multiplies() {
  const std::vector<__half> a = smallIntegers<__half>(kM * kK), b = smallIntegers<__half>(kN * kK);
  __half *deviceB = upload(b), *d = allocate<__half>(kM * kN);
  Operands operands{.rawB = deviceB};
  EXPECT(encodeTiled(&operands.a, upload(a), {kK, kM}, {2 * kK}, {kK, kM}) == CUDA_SUCCESS);
  EXPECT(encodeTiled(&operands.b, deviceB, {kK, kN}, {2 * kK}, {kK, kN}) == CUDA_SUCCESS);
  EXPECT(encodeTiled(&operands.d, d, {kN, kM}, {2 * kN}, {kN, kM}, CU_TENSOR_MAP_SWIZZLE_NONE) == CUDA_SUCCESS);
  product<<<1, kThreads>>>(operands, kSource, planted ? kSlip : kNone);
  const std::vector<__half> actual = download(d, kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    float sum = 0;
    for (int k = 0; k < kK; ++k) sum += static_cast<float>(a[i / kN * kK + k]) * static_cast<float>(b[i % kN * kK + k]);
    EXPECT(static_cast<float>(actual[i]) == sum);
  }
}

// 384 threads start with 168 registers each, so the three warpgroups can hold 504 between them.
template <int kProducerRegisters>
__global__ void __launch_bounds__(384, 1) shareRegisters(int* out) {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    atomicAdd(out, 1);
  }
}

void registerPool() {
  int* out = upload(std::vector<int>{0});
  (planted ? shareRegisters<48> : shareRegisters<40>)<<<1, 384>>>(out);
  EXPECT(download(out, 1)[0] == 256);
}

__global__ void __cluster_dims__(2) readPeer(int* out, Slip slip) {
  __shared__ int value;
  const auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  if (threadIdx.x == 0) value = 10 + blockIdx.x;
  if (slip != kRelaxedArrival) __threadfence();
  if (slip != kPeerRace)
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  out[blockIdx.x] = *cluster.map_shared_rank(&value, cluster.block_rank() ^ 1);
  if (slip != kPeerExited) cluster.sync();
}

template <Slip kSlip>
void readsPeer() {
  int* out = allocate<int>(2);
  readPeer<<<2, 32>>>(out, planted ? kSlip : kNone);
  EXPECT(download(out, 2) == std::vector<int>{11, 10});
}

void tensorMapLimits() {
  CUtensorMap map;
  __half* data = allocate<__half>(4096);
  const auto accepts = [&](auto... arguments) { return encodeTiled(&map, arguments...) == CUDA_SUCCESS; };
  using Sizes = std::vector<cuuint64_t>;
  using Box = std::vector<cuuint32_t>;
  EXPECT(accepts(data, Sizes{64, 64}, Sizes{128}, Box{64, 256}));
  EXPECT(!accepts(data + 4, Sizes{64, 64}, Sizes{128}, Box{64, 64}));
  EXPECT(!accepts(data, Sizes{64, 0}, Sizes{128}, Box{64, 64}));
  EXPECT(!accepts(data, Sizes{64, 64}, Sizes{136}, Box{64, 64}));
  EXPECT(!accepts(data, Sizes{64, 64}, Sizes{128}, Box{64, 257}));
  EXPECT(!accepts(data, Sizes{128, 32}, Sizes{256}, Box{128, 8}));
  EXPECT(!accepts(data, Sizes{64, 64}, Sizes{128}, Box{4, 8}, CU_TENSOR_MAP_SWIZZLE_NONE));
  EXPECT(!accepts(data, Sizes(6, 64), Sizes(5, 128), Box(6, 64)));
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"barrier-init", multiplies<kBarrierInit>},
                  {"load-wait", multiplies<kLoadWait>},
                  {"too-few-bytes", multiplies<kTooFewBytes>},
                  {"too-many-bytes", multiplies<kTooManyBytes>},
                  {"wrong-parity", multiplies<kWrongParity>},
                  {"wgmma-fence", multiplies<kWgmmaFence>},
                  {"accumulator-wait", multiplies<kAccumulatorWait>},
                  {"stage-release", multiplies<kStageRelease>},
                  {"operand-fence", multiplies<kOperandFence, kPlainStores>},
                  {"async-copy-fence", multiplies<kAsyncCopyFence, kAsyncCopies>},
                  {"store-fence", multiplies<kStoreFence>},
                  {"staging-reuse", multiplies<kStagingReuse>},
                  {"exit-during-store", multiplies<kExitDuringStore>},
                  {"exit-during-load", multiplies<kExitDuringLoad>},
                  {"register-pool", registerPool},
                  {"peer-exited", readsPeer<kPeerExited>},
                  {"peer-race", readsPeer<kPeerRace>},
                  {"relaxed-arrival", readsPeer<kRelaxedArrival>},
                  {"tensor-map-limits", tensorMapLimits}});
}
