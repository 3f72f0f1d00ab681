#include "runtime/runtime.h"

#include <cinttypes>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <utility>

namespace halfcore::sim {
namespace {

struct Rejection : std::runtime_error {
  Rejection(cudaError_t code, const std::string& message) : std::runtime_error(message), error(code) {}
  cudaError_t error;
};

thread_local cudaError_t lastError = cudaSuccess;
// For cudaGetErrorString. Plain data, since calls still come after a thread's destructors have run.
thread_local cudaError_t explainedError = cudaSuccess;
thread_local char explanation[1024];

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

#define HALFCORE_ERROR(error, description) {error, #error, description}
constexpr ErrorText kErrors[] = {
    HALFCORE_ERROR(cudaSuccess, "no error"),
    HALFCORE_ERROR(cudaErrorInvalidValue, "invalid argument"),
    HALFCORE_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    HALFCORE_ERROR(cudaErrorInvalidConfiguration, "invalid launch configuration"),
    HALFCORE_ERROR(cudaErrorInvalidSymbol, "invalid device symbol"),
    HALFCORE_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    HALFCORE_ERROR(cudaErrorNoDevice, "no device"),
    HALFCORE_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    HALFCORE_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image for the device"),
    HALFCORE_ERROR(cudaErrorInvalidPtx, "a PTX JIT compilation failed"),
    HALFCORE_ERROR(cudaErrorJitCompilationDisabled, "PTX JIT compilation was disabled"),
    HALFCORE_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    HALFCORE_ERROR(cudaErrorSymbolNotFound, "symbol not found"),
    HALFCORE_ERROR(cudaErrorNotReady, "not ready"),
    HALFCORE_ERROR(cudaErrorIllegalAddress, "illegal memory access"),
    HALFCORE_ERROR(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    HALFCORE_ERROR(cudaErrorLaunchTimeout, "the launch hung"),
    HALFCORE_ERROR(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
    HALFCORE_ERROR(cudaErrorAssert, "device-side assert"),
    HALFCORE_ERROR(cudaErrorIllegalInstruction, "illegal instruction"),
    HALFCORE_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    HALFCORE_ERROR(cudaErrorLaunchFailure, "launch failure"),
    HALFCORE_ERROR(cudaErrorNotSupported, "not supported by the simulator"),
    HALFCORE_ERROR(cudaErrorInvalidClusterSize, "invalid cluster size"),
    HALFCORE_ERROR(cudaErrorIllegalState, "not possible in this state"),
    HALFCORE_ERROR(cudaErrorStreamCaptureUnsupported, "not permitted while capturing"),
    HALFCORE_ERROR(cudaErrorStreamCaptureInvalidated, "the capture is invalid"),
    HALFCORE_ERROR(cudaErrorStreamCaptureMerge, "two captures would merge"),
    HALFCORE_ERROR(cudaErrorStreamCaptureUnmatched, "not the capture's first stream"),
    HALFCORE_ERROR(cudaErrorStreamCaptureUnjoined, "the capture has unjoined work"),
    HALFCORE_ERROR(cudaErrorStreamCaptureIsolation, "a dependency would cross the capture's boundary"),
    HALFCORE_ERROR(cudaErrorStreamCaptureImplicit, "an implicit dependency on a capture"),
    HALFCORE_ERROR(cudaErrorCapturedEvent, "not permitted on a captured event"),
    HALFCORE_ERROR(cudaErrorStreamCaptureWrongThread, "not the capture's thread"),
};
#undef HALFCORE_ERROR

ErrorText textOf(cudaError_t error) {
  for (const ErrorText& text : kErrors) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

cudaError_t errorOf(FaultKind kind) {
  switch (kind) {
    case FaultKind::IllegalAddress:
      return cudaErrorIllegalAddress;
    case FaultKind::Misaligned:
      return cudaErrorMisalignedAddress;
    case FaultKind::IllegalInstruction:
      return cudaErrorIllegalInstruction;
    case FaultKind::Deadlock:
      return cudaErrorLaunchTimeout;
    case FaultKind::Assert:
      return cudaErrorAssert;
    case FaultKind::Unsupported:
      return cudaErrorNotSupported;
    default:
      return cudaErrorLaunchFailure;
  }
}

void poison(Runtime& state, cudaError_t error, const std::string& message) {
  state.stickyError = error;
  state.stickyMessage = message;
  std::fprintf(stderr, "halfcore simulator: %s: %s\n", textOf(error).name, message.c_str());
}

void noticeHostAccess(Runtime& state) {
  const uint64_t address = DeviceMemory::touchedByHost();
  if (address == 0 || state.stickyError != cudaSuccess) return;
  poison(state, cudaErrorIllegalAddress, format("host code touched device memory at 0x%" PRIx64, address));
}

cudaError_t pendingError() {
  Runtime& state = runtime();
  const std::lock_guard lock(state.mutex);
  noticeHostAccess(state);
  return state.stickyError != cudaSuccess ? state.stickyError : lastError;
}

}  // namespace

Runtime::Runtime() : settings(readSettings()), devices(settings.devices) {
  if (!settings.logPath.empty() && !log.open(settings.logPath)) {
    settings.problem = "HALFCORE_SIM_LOG names a file that cannot be written: " + settings.logPath;
  }
}

std::shared_ptr<Stream> Runtime::stream(cudaStream_t handle) {
  if (isLegacy(handle)) {
    captures.forbidLegacyStream(currentDevice());
    return streams.defaultOf(currentDevice());
  }
  std::shared_ptr<Stream> found = streams.find(handle);
  if (!found) reject(cudaErrorInvalidResourceHandle, "this is not a stream, or it has been destroyed");
  return found;
}

void Runtime::submit(const std::shared_ptr<Stream>& stream, Operation operation) {
  if (stream->captured.capture) return Captures::add(*stream, std::move(operation));
  if (operation.whenQueued) operation.whenQueued();
  if (operation.whenReached) streams.submit(stream, std::move(operation.whenReached));
}

void Runtime::checkDevice(int device) const {
  if (device < 0 || device >= settings.devices) reject(cudaErrorInvalidDevice, format("there is no device %d", device));
}

Runtime& runtime() {
  static Runtime& state = *new Runtime;  // outlives the static destructors that still call it
  return state;
}

int& currentDevice() {
  thread_local int device = 0;
  return device;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the header defines this handle as a number
bool isLegacy(cudaStream_t handle) { return !handle || handle == cudaStreamLegacy; }

void reject(cudaError_t error, const std::string& message) { throw Rejection(error, message); }

void require(bool condition, const char* message) {
  if (!condition) reject(cudaErrorInvalidValue, message);
}

cudaError_t call(const std::function<void(Runtime&)>& body) {
  Runtime& state = runtime();
  const std::lock_guard lock(state.mutex);
  noticeHostAccess(state);
  try {
    if (!state.settings.problem.empty()) reject(cudaErrorNoDevice, state.settings.problem);
    if (state.stickyError == cudaSuccess) body(state);
  } catch (const Rejection& rejection) {
    if (rejection.error == cudaErrorNotReady) return rejection.error;
    std::snprintf(explanation, sizeof explanation, "%s: %s", textOf(rejection.error).description, rejection.what());
    return lastError = explainedError = rejection.error;
  } catch (const Fault& fault) {
    poison(state, errorOf(fault.kind), fault.message);
  } catch (const std::exception& exception) {
    poison(state, cudaErrorNotSupported, exception.what());
  }
  return state.stickyError;
}

void finishQueuedWork() {
  call([](Runtime& state) { state.streams.drain(-1); });
}

}  // namespace halfcore::sim

using namespace halfcore::sim;

cudaError_t cudaPeekAtLastError() { return pendingError(); }

cudaError_t cudaGetLastError() {
  const cudaError_t error = pendingError();
  lastError = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return textOf(error).name; }

// Says more than a card's runtime does: the whole message of the fault or refusal that gave this error.
const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return textOf(error).description;
  if (error == runtime().stickyError) return runtime().stickyMessage.c_str();
  return error == explainedError ? explanation : textOf(error).description;
}
