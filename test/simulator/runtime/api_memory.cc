#include <cstring>

#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

uint64_t addressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

void* pointerTo(const Allocation* allocation, size_t bytes) {
  if (!allocation) reject(cudaErrorMemoryAllocation, format("%zu bytes", bytes));
  return reinterpret_cast<void*>(allocation->address);  // NOLINT(performance-no-int-to-ptr)
}

// One end of a copy: device, pinned or ordinary host memory.
struct Place {
  Place(Runtime& state, const void* pointer, size_t bytes)
      : pointer_(const_cast<void*>(pointer)), allocation_(state.memory.find(addressOf(pointer), bytes)) {
    if (allocation_) return;
    require(pointer, "a null pointer");
    if (state.memory.isDeviceAddress(addressOf(pointer))) {
      reject(cudaErrorInvalidValue, state.memory.explainMiss(addressOf(pointer), bytes));
    }
  }

  bool isPageable() const { return !allocation_; }
  bool isOnDevice() const { return allocation_ && allocation_->device != Allocation::kHost; }
  void* host() const { return allocation_ ? allocation_->host(addressOf(pointer_)) : pointer_; }

 private:
  void* pointer_;
  Allocation* allocation_;
};

void checkDirection(const Place& to, const Place& from, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return;
  const bool toDevice = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool fromDevice = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  require(to.isOnDevice() == toDevice && from.isOnDevice() == fromDevice,
          "the copy's kind does not match its pointers");
}

// In launch-only mode device memory has no storage: it drops what is written, and reads as zeros.
void transfer(const Place& to, const Place& from, size_t bytes, const Settings& settings) {
  if (!settings.launchOnly || (!to.isOnDevice() && !from.isOnDevice())) {
    std::memmove(to.host(), from.host(), bytes);
  } else if (!to.isOnDevice()) {
    std::memset(to.host(), 0, bytes);
  }
}

// The host waits where the runtime's documentation says that it does or may: for any copy that involves ordinary host
// memory, and for a synchronous one that involves pinned memory.
cudaError_t copy(const char* name, void* destination, const void* source, size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t handle, bool isAsync) {
  return call([&](Runtime& state) {
    const std::shared_ptr<Stream> stream = state.stream(handle);
    if (bytes == 0) return;
    const Place to(state, destination, bytes);
    const Place from(state, source, bytes);
    checkDirection(to, from, kind);
    const bool withinDevices = to.isOnDevice() && from.isOnDevice();
    const bool isPageable = to.isPageable() || from.isPageable();
    if (isPageable) Captures::forbidOnStream("a copy of ordinary host memory", *stream);
    if (from.isPageable() && to.isOnDevice()) {
      // The call returns once the bytes are staged, which may be before they arrive.
      const auto* first = static_cast<const std::byte*>(source);
      state.log.wait(name);
      if (!isAsync) state.streams.submit(stream, nullptr).reach();
      if (state.settings.launchOnly) return;
      state.streams.submit(stream, [to, staged = std::vector(first, first + bytes)] {
        std::memcpy(to.host(), staged.data(), staged.size());
      });
      return;
    }
    // A graph may run after the memory has been freed, so it is looked up again.
    const auto run = [=, &state] {
      transfer({state, destination, bytes}, {state, source, bytes}, bytes, state.settings);
    };
    state.submit(stream, {.whenReached = run});
    if (withinDevices || (isAsync && !isPageable)) return;
    endOf(stream).reach();
    state.log.wait(name);
  });
}

cudaError_t release(const char* name, void* pointer, bool isPinned) {
  return call([&](Runtime& state) {
    if (!pointer) return;
    state.captures.forbidUnsafeCall(name);
    Allocation* allocation = state.memory.find(addressOf(pointer), 1);
    require(allocation && allocation->address == addressOf(pointer) &&
                (allocation->device == Allocation::kHost) == isPinned,
            "this is not the start of a live allocation of that kind");
    state.streams.drain(-1);
    state.log.wait(name);
    if (!isPinned) state.devices[allocation->device].allocatedBytes -= allocation->bytes;
    state.memory.release(*allocation);
  });
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return call([&](Runtime& state) {
    *pointer = nullptr;
    state.captures.forbidUnsafeCall("cudaMalloc");
    if (bytes == 0) return;
    uint64_t& allocated = state.devices[currentDevice()].allocatedBytes;
    const bool fits = bytes <= state.settings.memoryBytes - allocated;
    *pointer = pointerTo(fits ? state.memory.allocate(bytes, currentDevice()) : nullptr, bytes);
    allocated += bytes;
    state.log.allocation("cudaMalloc", bytes);
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return call([&](Runtime& state) {
    *pointer = nullptr;
    state.captures.forbidUnsafeCall("cudaHostAlloc");
    if (bytes == 0) return;
    *pointer = pointerTo(state.memory.allocate(bytes, Allocation::kHost), bytes);
    state.log.allocation("cudaHostAlloc", bytes);
  });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault); }
cudaError_t cudaFree(void* pointer) { return release("cudaFree", pointer, false); }
cudaError_t cudaFreeHost(void* pointer) { return release("cudaFreeHost", pointer, true); }

cudaError_t cudaHostGetDevicePointer(void** devicePointer, void* hostPointer, unsigned) {
  return call([&](Runtime& state) {
    const Place place(state, hostPointer, 1);
    require(!place.isPageable() && !place.isOnDevice(), "this is not pinned memory");
    *devicePointer = hostPointer;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call([&](Runtime& state) {
    *attributes = {};
    const Allocation* allocation = state.memory.find(addressOf(pointer), 1);
    if (!allocation) return;
    const bool isPinned = allocation->device == Allocation::kHost;
    attributes->type = isPinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = isPinned ? currentDevice() : allocation->device;
    attributes->devicePointer = const_cast<void*>(pointer);
    attributes->hostPointer = isPinned ? attributes->devicePointer : nullptr;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&](Runtime& state) {
    *total = state.settings.memoryBytes;
    *free = *total - state.devices[currentDevice()].allocatedBytes;
  });
}

cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return copy("cudaMemcpy", destination, source, bytes, kind, nullptr, false);
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy("cudaMemcpyAsync", destination, source, bytes, kind, stream, true);
}

cudaError_t cudaMemcpyPeerAsync(void* destination, int, const void* source, int, size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t stream) {
  return call([&](Runtime& state) {
    if (bytes == 0) return;
    const Place place(state, pointer, bytes);
    require(!place.isPageable(), "cudaMemset of ordinary host memory");
    Operation fill;
    if (!state.settings.launchOnly || !place.isOnDevice())
      fill.whenReached = [=, &state] { std::memset(Place(state, pointer, bytes).host(), value, bytes); };
    state.submit(state.stream(stream), std::move(fill));
  });
}

cudaError_t cudaMemset(void* pointer, int value, size_t bytes) {
  return cudaMemsetAsync(pointer, value, bytes, nullptr);
}
