// A card's limits, and kernels whose counters can be worked out by hand.
#include "harness.cuh"

namespace {

__global__ void reportArchitecture(int* out) {
#ifdef __CUDA_ARCH__
  if (out) *out = __CUDA_ARCH__;
#endif
}

// Keeps so many values live that a block of 1024 threads cannot have the registers.
__global__ void hungry(volatile float* values) {
  float live[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) live[i] = values[i];
#pragma unroll
  for (int i = 0; i < 100; ++i) values[i] = live[99 - i];
}

__global__ void __launch_bounds__(64) bounded() {}

void describe() {
  cudaDeviceProp properties;
  checkCuda(cudaGetDeviceProperties(&properties, 0));
  int devices = 0, blocks = 0;
  checkCuda(cudaGetDeviceCount(&devices));
  checkCuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reportArchitecture, 256, 0));
  int* architecture = allocate<int>(1);
  reportArchitecture<<<1, 1>>>(architecture);
  std::printf(R"({"capability":%d,"ptx":%d,"sharedKiB":%zu,"blocksOf256":%d,"multiprocessors":%d,"devices":%d})"
              "\n",
              10 * properties.major + properties.minor, download(architecture, 1)[0] / 10,
              properties.sharedMemPerBlockOptin / 1024, blocks, properties.multiProcessorCount, devices);
}

cudaError_t tryLaunch(dim3 grid, dim3 block, size_t sharedBytes = 0, unsigned cluster = 1) {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {cluster, 1, 1};
  const cudaLaunchConfig_t config{grid, block, sharedBytes, nullptr, &attribute, 1};
  cudaLaunchKernelEx(&config, reportArchitecture, nullptr);
  return cudaGetLastError();
}

void limits() {
  cudaDeviceProp properties;
  checkCuda(cudaGetDeviceProperties(&properties, 0));
  const int most = properties.sharedMemPerBlockOptin;
  const auto optIn = [](int bytes) {
    cudaFuncSetAttribute(reportArchitecture, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    return cudaGetLastError();
  };
  EXPECT(tryLaunch(1, 1024, 48 * 1024) == cudaSuccess);
  EXPECT(tryLaunch(1, 32, 48 * 1024 + 1) == cudaErrorInvalidValue);
  EXPECT(optIn(most + 1) == cudaErrorInvalidValue);
  EXPECT(optIn(most) == cudaSuccess && tryLaunch(1, 32, most) == cudaSuccess);
  EXPECT(tryLaunch(0, 32) == cudaErrorInvalidConfiguration);
  EXPECT(tryLaunch({1, 65536}, 32) == cudaErrorInvalidConfiguration);
  EXPECT(tryLaunch(1, {33, 32}) == cudaErrorInvalidConfiguration);
  EXPECT(tryLaunch(4, 32, 0, 2) == (properties.major >= 9 ? cudaSuccess : cudaErrorInvalidClusterSize));
  EXPECT(tryLaunch(3, 32, 0, 2) == cudaErrorInvalidClusterSize);
  EXPECT(tryLaunch(16, 32, 0, 16) == cudaErrorInvalidClusterSize);
  bounded<<<1, 96>>>();
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
  float* values = allocate<float>(100);
  hungry<<<1, 1024>>>(values);
  EXPECT(cudaGetLastError() == cudaErrorLaunchOutOfResources);
  hungry<<<1, 256>>>(values);
  void* tooMuch = nullptr;
  EXPECT(cudaMalloc(&tooMuch, properties.totalGlobalMem) == cudaErrorMemoryAllocation);
  EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation);
}

// Reads with a stride, from global memory and then from shared memory.
__global__ void strided(const float* in, float* out, int stride) {
  __shared__ float tile[32 * 32];
  tile[threadIdx.x] = in[threadIdx.x * stride];
  __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x * stride];
}

// Loads a matrix whose rows are `pitch` bytes apart, and multiplies it three times.
__global__ void matrices(float* out, int pitch) {
  __shared__ alignas(16) char tile[8 * 128];
  uint32_t fragment;
  float sums[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(fragment)
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(tile + threadIdx.x % 8 * pitch))));
  for (int i = 0; i < 3; ++i) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(fragment));
  }
  reinterpret_cast<float4*>(out)[threadIdx.x] = {sums[0], sums[1], sums[2], sums[3]};
}

void counted() {
  float *in = allocate<float>(1024), *out = allocate<float>(128);
  for (const int stride : {0, 1, 2, 32}) strided<<<1, 32>>>(in, out, stride);
  for (const int pitch : {16, 128}) matrices<<<1, 32>>>(out, pitch);
  bounded<<<5, 64>>>();
}

// Far more work and memory than could be simulated.
void huge() {
  float* values = allocate<float>(size_t{2} << 30);
  strided<<<{1 << 30, 100}, 32>>>(values, values, 1);
  EXPECT(download(values, 2) == std::vector<float>{0, 0});
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments, {{"describe", describe}, {"limits", limits}, {"counted", counted}, {"huge", huge}});
}
