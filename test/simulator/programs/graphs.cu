// What a graph does, and what a capture refuses.
#include <functional>
#include <thread>

#include "harness.cuh"

namespace {

__global__ void appendDigit(int* number, int digit) { *number = *number * 10 + digit; }

// The tests' streams are not ordered with the legacy one.
int* uploaded(const std::vector<int>& values) {
  int* data = upload(values);
  finish();
  return data;
}

cudaStream_t createStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  checkCuda(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaEvent_t recordedIn(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  checkCuda(cudaEventCreate(&event));
  checkCuda(cudaEventRecord(event, stream));
  return event;
}

cudaStream_t capturingStream(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal,
                             unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = createStream(flags);
  checkCuda(cudaStreamBeginCapture(stream, mode));
  return stream;
}

cudaStream_t forkOf(cudaStream_t stream) {
  cudaStream_t side = createStream();
  checkCuda(cudaStreamWaitEvent(side, recordedIn(stream)));
  return side;
}

cudaStreamCaptureStatus statusOf(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  checkCuda(cudaStreamIsCapturing(stream, &status));
  return status;
}

cudaError_t endCapture(cudaStream_t stream) {
  auto graph = reinterpret_cast<cudaGraph_t>(stream);
  const cudaError_t error = cudaStreamEndCapture(stream, &graph);
  EXPECT((graph != nullptr) == (error == cudaSuccess));
  cudaGetLastError();
  return error;
}

cudaGraphExec_t instantiate(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  checkCuda(cudaStreamEndCapture(stream, &graph));
  checkCuda(cudaGraphInstantiate(&executable, graph, 0));
  checkCuda(cudaGraphDestroy(graph));
  return executable;
}

cudaError_t onOtherThread(const std::function<cudaError_t()>& call) {
  cudaError_t error;
  std::thread([&] { error = call(); }).join();
  return error;
}

cudaError_t tryMalloc() {
  void* memory = nullptr;
  return cudaMalloc(&memory, 4);
}

// The call's error, once it is clear that the capture survives it if and only if there is none.
cudaError_t duringCapture(const std::function<cudaError_t(cudaStream_t)>& call,
                          cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal,
                          unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = capturingStream(mode, flags);
  const cudaError_t error = call(stream);
  EXPECT(endCapture(stream) == (error == cudaSuccess ? cudaSuccess : cudaErrorStreamCaptureInvalidated));
  EXPECT(statusOf(stream) == cudaStreamCaptureStatusNone);
  return error;
}

void launchTwice() {
  int* number = allocate<int>(1);
  cudaStream_t stream = capturingStream();
  for (const int digit : {1, 2, 3}) appendDigit<<<1, 1, 0, stream>>>(number, digit);
  cudaGraphExec_t graph = instantiate(stream);
  for (int turn = 0; turn < 2; ++turn) checkCuda(cudaGraphLaunch(graph, stream));
}

void replay() {
  int* numbers = uploaded({0, 7, 7});
  cudaStream_t stream = capturingStream();
  EXPECT(statusOf(stream) == cudaStreamCaptureStatusActive);
  int digit = 0;
  void* arguments[] = {&numbers, &digit};
  for (digit = 1; digit <= 2; ++digit) checkCuda(cudaLaunchKernel(appendDigit, 1, 1, arguments, 0, stream));
  checkCuda(cudaMemcpyAsync(numbers + 1, numbers, sizeof(int), cudaMemcpyDeviceToDevice, stream));
  checkCuda(cudaMemsetAsync(numbers + 2, 0, sizeof(int), stream));
  cudaGraphExec_t graph = instantiate(stream);
  EXPECT(download(numbers, 3) == std::vector{0, 7, 7});

  checkCuda(cudaGraphLaunch(graph, stream));
  appendDigit<<<1, 1, 0, stream>>>(numbers, 9);
  checkCuda(cudaGraphLaunch(graph, createStream()));
  checkCuda(cudaGraphExecDestroy(graph));
  // The second launch waits for the first, but not for the kernel behind it.
  EXPECT(download(numbers, 3) == std::vector{12129, 1212, 0});
  EXPECT(cudaGraphLaunch(graph, stream) == cudaErrorInvalidValue && cudaGetLastError() == cudaErrorInvalidValue);
}

void forks() {
  int* number = uploaded({0});
  cudaStream_t stream = capturingStream();
  appendDigit<<<1, 1, 0, stream>>>(number, 1);
  cudaStream_t side = forkOf(stream);
  appendDigit<<<1, 1, 0, stream>>>(number, 2);
  appendDigit<<<1, 1, 0, side>>>(number, 3);
  checkCuda(cudaStreamWaitEvent(stream, recordedIn(side)));
  appendDigit<<<1, 1, 0, stream>>>(number, 4);
  checkCuda(cudaGraphLaunch(instantiate(stream), stream));
  EXPECT(statusOf(side) == cudaStreamCaptureStatusNone);
  // Nothing orders the two branches, so they run against the order of the code.
  EXPECT(download(number, 1)[0] == 1324);

  stream = capturingStream();
  appendDigit<<<1, 1, 0, forkOf(stream)>>>(number, 5);
  EXPECT(endCapture(stream) == cudaErrorStreamCaptureUnjoined);
  EXPECT(duringCapture([](cudaStream_t own) { return endCapture(forkOf(own)); }) == cudaErrorStreamCaptureUnmatched);
}

void waits() {
  constexpr cudaError_t kRefused = cudaErrorStreamCaptureUnsupported;
  for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
    EXPECT(duringCapture(cudaStreamSynchronize, mode) == kRefused);
    EXPECT(duringCapture(cudaStreamQuery, mode) == kRefused);
    EXPECT(duringCapture([](cudaStream_t) { return cudaDeviceSynchronize(); }, mode) == kRefused);
    for (const auto observe : {cudaEventQuery, cudaEventSynchronize}) {
      EXPECT(duringCapture([&](cudaStream_t own) { return observe(recordedIn(own)); }, mode) == cudaErrorCapturedEvent);
    }
  }
}

void dependencies() {
  cudaEvent_t outside = recordedIn(createStream());
  EXPECT(duringCapture([&](cudaStream_t own) { return cudaStreamWaitEvent(own, outside); }) ==
         cudaErrorStreamCaptureIsolation);

  cudaStream_t other = capturingStream();
  cudaEvent_t captured = recordedIn(other);
  EXPECT(duringCapture([&](cudaStream_t own) { return cudaStreamWaitEvent(own, captured); }) ==
         cudaErrorStreamCaptureMerge);
  EXPECT(endCapture(other) == cudaErrorStreamCaptureInvalidated);

  EXPECT(cudaEventSynchronize(captured) == cudaErrorCapturedEvent && cudaGetLastError() == cudaErrorCapturedEvent);
  checkCuda(cudaEventRecord(captured, other));
  checkCuda(cudaEventSynchronize(captured));
}

void modes() {
  constexpr cudaError_t kRefused = cudaErrorStreamCaptureUnsupported;
  void* memory = allocate<int>(1);
  void* pinned = nullptr;
  cudaEvent_t earlier = recordedIn(createStream());
  const auto loadLibrary = [] {
    cudaLibrary_t library = nullptr;
    const char* ptx = ".version 8.0\n.target sm_80\n.address_size 64\n";
    return cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  };
  const std::function<cudaError_t()> unsafeCalls[] = {tryMalloc, [&] { return cudaMallocHost(&pinned, 4); },
                                                      [&] { return cudaEventSynchronize(earlier); }, loadLibrary};
  for (const auto& call : unsafeCalls) {
    const auto here = [&](cudaStream_t) { return call(); };
    const auto elsewhere = [&](cudaStream_t) { return onOtherThread(call); };
    EXPECT(duringCapture(here, cudaStreamCaptureModeGlobal) == kRefused);
    EXPECT(duringCapture(elsewhere, cudaStreamCaptureModeGlobal) == kRefused);
    EXPECT(duringCapture(here, cudaStreamCaptureModeThreadLocal) == kRefused);
    EXPECT(duringCapture(elsewhere, cudaStreamCaptureModeThreadLocal) == cudaSuccess);
    EXPECT(duringCapture(here, cudaStreamCaptureModeRelaxed) == cudaSuccess);
  }
  EXPECT(duringCapture([&](cudaStream_t) { return cudaFree(memory); }) == kRefused);
  EXPECT(duringCapture([&](cudaStream_t) { return cudaFreeHost(pinned); }) == kRefused);

  const auto mallocIn = [](cudaStreamCaptureMode mode) {
    checkCuda(cudaThreadExchangeStreamCaptureMode(&mode));
    const cudaError_t error = tryMalloc();
    checkCuda(cudaThreadExchangeStreamCaptureMode(&mode));
    return error;
  };
  const auto threadLocal = [&] { return mallocIn(cudaStreamCaptureModeThreadLocal); };
  EXPECT(duringCapture([&](cudaStream_t) { return mallocIn(cudaStreamCaptureModeRelaxed); }) == cudaSuccess);
  EXPECT(duringCapture([&](cudaStream_t) { return threadLocal(); }) == kRefused);
  EXPECT(duringCapture([&](cudaStream_t) { return onOtherThread(threadLocal); }) == cudaSuccess);

  const auto endElsewhere = [](cudaStream_t own) { return onOtherThread([&] { return endCapture(own); }); };
  EXPECT(duringCapture(endElsewhere) == cudaErrorStreamCaptureWrongThread);
  EXPECT(endElsewhere(capturingStream(cudaStreamCaptureModeRelaxed)) == cudaSuccess);
}

void copies() {
  int* onDevice = allocate<int>(1);
  int ordinary = 0;
  int* pinned = nullptr;
  checkCuda(cudaMallocHost(&pinned, sizeof(int)));
  const auto tryCopy = [](int* to, int* from) {
    return duringCapture(
        [&](cudaStream_t own) { return cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault, own); });
  };
  EXPECT(tryCopy(onDevice, &ordinary) == cudaErrorStreamCaptureUnsupported);
  EXPECT(tryCopy(&ordinary, onDevice) == cudaErrorStreamCaptureUnsupported);

  cudaStream_t stream = capturingStream();
  checkCuda(cudaMemcpyAsync(onDevice, pinned, sizeof(int), cudaMemcpyDefault, stream));
  cudaGraphExec_t graph = instantiate(stream);
  *pinned = 5;
  checkCuda(cudaGraphLaunch(graph, stream));
  EXPECT(download(onDevice, 1)[0] == 5);
}

void legacyStream() {
  int* number = allocate<int>(1);
  EXPECT(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal) == cudaErrorStreamCaptureUnsupported);
  const auto fill = [&](cudaStream_t) { return cudaMemsetAsync(number, 0, sizeof(int)); };
  EXPECT(duringCapture(fill, cudaStreamCaptureModeRelaxed, cudaStreamDefault) == cudaErrorStreamCaptureImplicit);
  EXPECT(duringCapture(fill, cudaStreamCaptureModeRelaxed, cudaStreamNonBlocking) == cudaSuccess);

  cudaStream_t blocking = capturingStream(cudaStreamCaptureModeGlobal, cudaStreamDefault);
  cudaStreamCaptureStatus status;
  EXPECT(cudaStreamIsCapturing(nullptr, &status) == cudaErrorStreamCaptureImplicit);
  EXPECT(endCapture(blocking) == cudaSuccess);
}

void invalidation() {
  int* number = uploaded({0});
  cudaStream_t stream = capturingStream();
  EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaErrorIllegalState);
  appendDigit<<<0, 1, 0, stream>>>(number, 1);
  EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration && statusOf(stream) == cudaStreamCaptureStatusInvalidated);
  appendDigit<<<1, 1, 0, stream>>>(number, 2);
  EXPECT(cudaGetLastError() == cudaErrorStreamCaptureInvalidated);
  EXPECT(endCapture(stream) == cudaErrorStreamCaptureInvalidated);
  EXPECT(endCapture(stream) == cudaErrorIllegalState);
  appendDigit<<<1, 1, 0, stream>>>(number, 3);
  EXPECT(download(number, 1)[0] == 3);

  cudaGraphExec_t empty = instantiate(capturingStream());
  EXPECT(duringCapture([&](cudaStream_t own) { return cudaGraphLaunch(empty, own); }) ==
         cudaErrorStreamCaptureUnsupported);
}

size_t freeBytes() {
  size_t free = 0;
  size_t total = 0;
  checkCuda(cudaMemGetInfo(&free, &total));
  return free;
}

void ownMemory() {
  int* number = allocate<int>(1);
  cudaStream_t stream = capturingStream();
  appendDigit<<<1, 1, 0, stream>>>(number, 1);
  cudaGraphExec_t graph = instantiate(stream);
  const size_t before = freeBytes();
  void* rest = nullptr;
  checkCuda(cudaMalloc(&rest, before));
  for (const auto use : {cudaGraphUpload, cudaGraphLaunch})
    EXPECT(use(graph, stream) == cudaErrorMemoryAllocation && cudaGetLastError() == cudaErrorMemoryAllocation);
  checkCuda(cudaFree(rest));
  checkCuda(cudaGraphUpload(graph, stream));
  EXPECT(freeBytes() < before);
  checkCuda(cudaGraphExecDestroy(graph));
  EXPECT(freeBytes() == before);
}

void freedMemory() {
  int* number = allocate<int>(1);
  cudaStream_t stream = capturingStream();
  appendDigit<<<1, 1, 0, stream>>>(number, 1);
  cudaGraphExec_t graph = instantiate(stream);
  if (planted) checkCuda(cudaFree(number));
  checkCuda(cudaGraphLaunch(graph, stream));
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments,
                 {{"launch-twice", launchTwice},
                  {"replay", replay},
                  {"forks", forks},
                  {"waits", waits},
                  {"dependencies", dependencies},
                  {"modes", modes},
                  {"copies", copies},
                  {"legacy-stream", legacyStream},
                  {"invalidation", invalidation},
                  {"own-memory", ownMemory},
                  {"freed-memory", freedMemory}});
}
