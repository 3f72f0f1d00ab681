#include <chrono>
#include <utility>

#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

struct DeviceEvent : Event {
  int device = 0;
};

std::map<const void*, std::unique_ptr<DeviceEvent>>& events() {
  static auto& all = *new std::map<const void*, std::unique_ptr<DeviceEvent>>;
  return all;
}

DeviceEvent& eventOf(cudaEvent_t handle) {
  const auto found = events().find(handle);
  if (found == events().end()) reject(cudaErrorInvalidResourceHandle, "this is not an event, or it has been destroyed");
  return *found->second;
}

// For a call that asks whether work is done, or waits until it is.
std::shared_ptr<Stream> observedStream(Runtime& state, const char* call, cudaStream_t handle) {
  std::shared_ptr<Stream> stream = state.stream(handle);
  Captures::forbidOnStream(call, *stream);
  state.captures.forbidUnsafeCall(call);
  return stream;
}

Event& observedEvent(Runtime& state, const char* call, cudaEvent_t handle) {
  Event& event = eventOf(handle);
  Captures::forbidOnEvent(call, event);
  state.captures.forbidUnsafeCall(call);
  return event;
}

// The first query finds the work unfinished, and the second finds it done, so that a polling loop ends.
void query(const Marker& marker, bool askedBefore) {
  if (askedBefore) marker.reach();
  if (!marker.isReached()) reject(cudaErrorNotReady, {});
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call([&](Runtime& state) {
    *stream =
        reinterpret_cast<cudaStream_t>(state.streams.create(currentDevice(), flags != cudaStreamNonBlocking).get());
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return call([&](Runtime& state) {
    const std::shared_ptr<Stream> stream = state.stream(handle);
    if (stream->isDefault) reject(cudaErrorInvalidResourceHandle, "the default stream cannot be destroyed");
    Captures::forbidOnStream("cudaStreamDestroy", *stream);
    stream->destroyed = true;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&](Runtime& state) {
    state.streams.submit(observedStream(state, "cudaStreamSynchronize", stream), nullptr).reach();
    state.log.wait("cudaStreamSynchronize");
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([](Runtime& state) {
    state.captures.forbidOnDevice("cudaDeviceSynchronize", currentDevice());
    state.streams.drain(currentDevice());
    state.log.wait("cudaDeviceSynchronize");
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call([&](Runtime& state) {
    const Marker end = endOf(observedStream(state, "cudaStreamQuery", stream));
    query(end, std::exchange(end.stream->queriedAt, end.position) == end.position);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t streamHandle, cudaEvent_t handle, unsigned flags) {
  return call([&](Runtime& state) {
    if (flags != cudaEventWaitDefault) reject(cudaErrorNotSupported, "a wait that is a node of a graph");
    const std::shared_ptr<Stream> stream = state.stream(streamHandle);
    const Event& event = eventOf(handle);
    if (stream->captured.capture || event.captured.capture) return Captures::wait(stream, event);
    state.streams.submit(stream, nullptr, event.marker);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return call(
      [&](Runtime& state) { state.submit(state.stream(stream), {.whenReached = [=] { function(argument); }}); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return call([&](Runtime&) {
    auto event = std::make_unique<DeviceEvent>();
    event->device = currentDevice();
    event->keepsTime = !(flags & cudaEventDisableTiming);
    *handle = reinterpret_cast<cudaEvent_t>(event.get());
    events()[*handle] = std::move(event);
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](Runtime&) { events().erase(&eventOf(event)); });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t streamHandle) {
  return call([&](Runtime& state) {
    DeviceEvent& event = eventOf(handle);
    const std::shared_ptr<Stream> stream = state.stream(streamHandle);
    if (stream->device != event.device)
      reject(cudaErrorInvalidResourceHandle, "the event and stream are of different devices");
    if (stream->captured.capture) return Captures::record(event, *stream);
    event.captured = {};
    event.queried = false;
    event.milliseconds = std::make_shared<double>();
    event.marker = state.streams.submit(stream, [time = event.milliseconds] {
      *time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
    });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return call([&](Runtime& state) {
    Event& event = observedEvent(state, "cudaEventQuery", handle);
    query(event.marker, std::exchange(event.queried, true));
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](Runtime& state) {
    observedEvent(state, "cudaEventSynchronize", event).marker.reach();
    state.log.wait("cudaEventSynchronize");
  });
}

// The time that the simulator took, which says nothing about a card.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](Runtime&) {
    for (const Event* event : {&eventOf(start), &eventOf(end)}) {
      Captures::forbidOnEvent("cudaEventElapsedTime", *event);
      if (!event->keepsTime || !event->milliseconds) reject(cudaErrorInvalidResourceHandle, "the event holds no time");
      query(event->marker, false);
    }
    *milliseconds = static_cast<float>(*eventOf(end).milliseconds - *eventOf(start).milliseconds);
  });
}
