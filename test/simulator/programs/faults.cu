// Planted faults that any card can have. With `planted` false, each kernel is its own correct twin.
#include <cuda_pipeline.h>

#include <cassert>

#include "harness.cuh"

namespace {

constexpr int kThreads = 64;

std::vector<int> ramp() {
  std::vector<int> values(kThreads);
  for (int i = 0; i < kThreads; ++i) values[i] = i;
  return values;
}

// Runs a kernel that should reverse its input.
template <void (*kKernel)(const int*, int*, bool)>
void reverses() {
  int* out = allocate<int>(kThreads);
  const std::vector<int> in = ramp();
  kKernel<<<1, kThreads, kThreads * sizeof(int)>>>(upload(in), out, planted);
  EXPECT(download(out, kThreads) == std::vector<int>(in.rbegin(), in.rend()));
}

__device__ int mirror() { return kThreads - 1 - threadIdx.x; }

extern __shared__ int tile[];

__global__ void readPastEnd(const int* in, int* out, bool faulty) { out[threadIdx.x] = in[mirror() + faulty]; }
__global__ void writeBeforeStart(const int* in, int* out, bool faulty) { out[mirror() - faulty] = in[threadIdx.x]; }

__global__ void misalignedGlobal(const int* in, int* out, bool faulty) {
  out[threadIdx.x] = in[mirror()];
  if (threadIdx.x == 5 && *reinterpret_cast<const volatile int64_t*>(in + faulty) == -1) out[5] = 0;
}

__global__ void sharedPastEnd(const int* in, int* out, bool faulty) {
  tile[threadIdx.x + faulty] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[mirror()];
}

__global__ void misalignedShared(const int* in, int* out, bool faulty) {
  if (threadIdx.x == 5) *reinterpret_cast<int*>(reinterpret_cast<char*>(tile) + 2 * faulty) = 0;
  out[threadIdx.x] = in[mirror()];
}

__global__ void localPastEnd(const int* in, int* out, bool faulty) {
  int copy[kThreads];
  for (int i = 0; i < kThreads; ++i) copy[i] = in[i];
  out[threadIdx.x] = copy[mirror() + faulty];
}

__global__ void readAfterWrite(const int* in, int* out, bool faulty) {
  tile[threadIdx.x] = in[threadIdx.x];
  if (!faulty) __syncthreads();
  out[threadIdx.x] = tile[mirror()];
}

__global__ void writeAfterRead(const int* in, int* out, bool faulty) {
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[mirror()];
  if (!faulty) __syncthreads();
  tile[threadIdx.x] = -1;
}

// In the twin the warps write different bytes of the same words.
__global__ void writeAfterWrite(const int* in, int* out, bool faulty) {
  const int warp = threadIdx.x / 32;
  reinterpret_cast<char*>(tile)[threadIdx.x % 32 * 2 + (faulty ? 0 : warp)] = warp;
  out[threadIdx.x] = in[mirror()];
}

__global__ void laneRace(const int* in, int* out, bool faulty) {
  tile[threadIdx.x] = in[threadIdx.x ^ 32];
  if (!faulty) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 31];
}

__global__ void globalRace(const int* in, int* out, bool faulty) {
  out[threadIdx.x] = in[threadIdx.x];
  if (!faulty) __syncthreads();
  const int value = out[mirror()];
  __syncthreads();
  out[threadIdx.x] = value;
}

// The last block overwrites what the first has read. With few blocks resident, the answer is right all the same.
__global__ void overwriteInput(int* in, int* out, bool faulty) {
  out[blockIdx.x] = in[kThreads - 1 - blockIdx.x];
  if (blockIdx.x == kThreads - 1) in[faulty ? kThreads - 1 : 0] = 0;
}

void blockRace() {
  int* out = allocate<int>(kThreads);
  overwriteInput<<<kThreads, 1>>>(upload(ramp()), out, planted);
  EXPECT(download(out, 1)[0] == kThreads - 1);
}

// A barrier that each warp passes alone orders nothing.
__global__ void narrowBarrier(const int* in, int* out, bool faulty) {
  tile[threadIdx.x] = in[threadIdx.x];
  asm volatile("bar.sync %0, %1;" ::"r"(faulty ? 1 + threadIdx.x / 32 : 1), "r"(faulty ? 32 : 64) : "memory");
  out[threadIdx.x] = tile[mirror()];
}

__global__ void asyncCopyWait(const int* in, int* out, bool faulty) {
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(int));
  __pipeline_commit();
  if (!faulty) __pipeline_commit();
  __pipeline_wait_prior(1);
  __syncthreads();
  out[threadIdx.x] = tile[mirror()];
}

// A wait completes only the waiting thread's copies, so the barrier must come after it.
__global__ void asyncCopyBarrier(const int* in, int* out, bool faulty) {
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(int));
  __pipeline_commit();
  if (faulty) __syncthreads();
  __pipeline_wait_prior(0);
  if (!faulty) __syncthreads();
  out[threadIdx.x] = tile[mirror()];
}

__global__ void barrierDeadlock(const int* in, int* out, bool faulty) {
  asm volatile("bar.sync %0, 64;" ::"r"(faulty ? 1 + threadIdx.x / 32 : 1));
  out[threadIdx.x] = in[mirror()];
}

__global__ void divergentBarrier(const int* in, int* out, bool faulty) {
  int value = in[threadIdx.x ^ 32];
  if (faulty && threadIdx.x % 2) __syncthreads();
  out[threadIdx.x] = __shfl_xor_sync(0xffffffff, value, 31);
}

__global__ void endlessSpin(const int* in, int* out, bool faulty) {
  if (threadIdx.x == 33 && !faulty) atomicExch(out, kThreads - 1);
  while (threadIdx.x == 32 && *static_cast<volatile int*>(out) != kThreads - 1) continue;
  __syncthreads();
  out[threadIdx.x] = in[mirror()];
}

__global__ void trap(const int* in, int* out, bool faulty) {
  if (faulty && threadIdx.x == 5) __trap();
  out[threadIdx.x] = in[mirror()];
}

__global__ void assertion(const int* in, int* out, bool faulty) {
  assert(!faulty || threadIdx.x != 5);
  out[threadIdx.x] = in[mirror()];
}

__global__ void unknownInstruction(int* out) { asm volatile("pmevent 1;"); }

void unknown() {
  if (planted) unknownInstruction<<<1, 1>>>(nullptr);
  reverses<trap>();
}

void useAfterFree() {
  int* in = upload(ramp());
  if (planted) checkCuda(cudaFree(in));
  readPastEnd<<<1, kThreads>>>(in, allocate<int>(kThreads), false);
}

void hostTouch() {
  int* values = upload(ramp());
  const volatile int first = planted ? values[0] : download(values, 1)[0];
  EXPECT(first == 0);
}

void hostPointer() {
  std::vector<int> in = ramp();
  readPastEnd<<<1, kThreads>>>(planted ? in.data() : upload(in), allocate<int>(kThreads), false);
  finish();
}

void otherDevice() {
  const int* in = upload(ramp());
  finish();
  checkCuda(cudaSetDevice(1));
  if (!planted) checkCuda(cudaDeviceEnablePeerAccess(0, 0));
  int* out = allocate<int>(kThreads);
  readPastEnd<<<1, kThreads>>>(in, out, false);
  EXPECT(download(out, 1)[0] == kThreads - 1);
}

// These three raise no error. The stream's work runs so late that the answer is wrong.
void streamWait() {
  int* pinned = nullptr;
  checkCuda(cudaMallocHost(&pinned, kThreads * sizeof(int)));
  readPastEnd<<<1, kThreads>>>(upload(ramp()), pinned, false);
  if (!planted) checkCuda(cudaStreamSynchronize(nullptr));
  EXPECT(pinned[0] == kThreads - 1);
}

void stagingReuse() {
  int* staging = nullptr;
  checkCuda(cudaMallocHost(&staging, sizeof(int)));
  int* value = allocate<int>(1);
  *staging = 1;
  checkCuda(cudaMemcpyAsync(value, staging, sizeof(int), cudaMemcpyHostToDevice));
  if (!planted) checkCuda(cudaStreamSynchronize(nullptr));
  *staging = 2;
  EXPECT(download(value, 1)[0] == 1);
}

void eventWait() {
  cudaStream_t first, second;
  cudaEvent_t done;
  checkCuda(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  checkCuda(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  checkCuda(cudaEventCreate(&done));
  int *in = upload(ramp()), *middle = allocate<int>(kThreads), *out = allocate<int>(kThreads);
  finish();
  readPastEnd<<<1, kThreads, 0, first>>>(in, middle, false);
  checkCuda(cudaEventRecord(done, first));
  if (!planted) checkCuda(cudaStreamWaitEvent(second, done));
  readPastEnd<<<1, kThreads, 0, second>>>(middle, out, false);
  EXPECT(download(out, kThreads) == ramp());
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"read-past-end", reverses<readPastEnd>},
                  {"write-before-start", reverses<writeBeforeStart>},
                  {"misaligned-global", reverses<misalignedGlobal>},
                  {"shared-past-end", reverses<sharedPastEnd>},
                  {"misaligned-shared", reverses<misalignedShared>},
                  {"local-past-end", reverses<localPastEnd>},
                  {"read-after-write", reverses<readAfterWrite>},
                  {"write-after-read", reverses<writeAfterRead>},
                  {"write-after-write", reverses<writeAfterWrite>},
                  {"lane-race", reverses<laneRace>},
                  {"global-race", reverses<globalRace>},
                  {"block-race", blockRace},
                  {"narrow-barrier", reverses<narrowBarrier>},
                  {"async-copy-wait", reverses<asyncCopyWait>},
                  {"async-copy-barrier", reverses<asyncCopyBarrier>},
                  {"barrier-deadlock", reverses<barrierDeadlock>},
                  {"divergent-barrier", reverses<divergentBarrier>},
                  {"endless-spin", reverses<endlessSpin>},
                  {"trap", reverses<trap>},
                  {"assertion", reverses<assertion>},
                  {"unknown-instruction", unknown},
                  {"use-after-free", useAfterFree},
                  {"host-touch", hostTouch},
                  {"host-pointer", hostPointer},
                  {"other-device", otherDevice},
                  {"stream-wait", streamWait},
                  {"staging-reuse", stagingReuse},
                  {"event-wait", eventWait}});
}
