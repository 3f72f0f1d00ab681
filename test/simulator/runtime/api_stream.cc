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
    stream->destroyed = true;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&](Runtime& state) {
    state.streams.submit(state.stream(stream), nullptr).reach();
    state.log.wait("cudaStreamSynchronize");
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([](Runtime& state) {
    state.streams.drain(currentDevice());
    state.log.wait("cudaDeviceSynchronize");
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call([&](Runtime& state) {
    const Marker end = endOf(state.stream(stream));
    query(end, std::exchange(end.stream->queriedAt, end.position) == end.position);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return call([&](Runtime& state) { state.streams.submit(state.stream(stream), nullptr, eventOf(event).marker); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return call([&](Runtime& state) { state.streams.submit(state.stream(stream), [=] { function(argument); }); });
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
    event.queried = false;
    event.milliseconds = std::make_shared<double>();
    event.marker = state.streams.submit(stream, [time = event.milliseconds] {
      *time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
    });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return call([&](Runtime&) {
    Event& event = eventOf(handle);
    query(event.marker, std::exchange(event.queried, true));
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](Runtime& state) {
    eventOf(event).marker.reach();
    state.log.wait("cudaEventSynchronize");
  });
}

// The time that the simulator took, which says nothing about a card.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](Runtime&) {
    for (const Event* event : {&eventOf(start), &eventOf(end)}) {
      if (!event->keepsTime || !event->milliseconds) reject(cudaErrorInvalidResourceHandle, "the event holds no time");
      query(event->marker, false);
    }
    *milliseconds = static_cast<float>(*eventOf(end).milliseconds - *eventOf(start).milliseconds);
  });
}
