// The state behind the runtime API, and the frame that every call runs in.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "checks/fault.h"
#include "counters/log.h"
#include "memory/device_memory.h"
#include "runtime/capture.h"
#include "runtime/settings.h"
#include "runtime/streams.h"

namespace halfcore::sim {

struct DeviceState {
  uint64_t allocatedBytes = 0;
  uint32_t peers = 0;  // one bit for each device whose memory this one may touch
};

struct Runtime {
  Runtime();

  const Profile& profile() const { return *settings.profile; }
  std::shared_ptr<Stream> stream(cudaStream_t handle);
  // Queues it, or adds it to the graph that the stream is capturing.
  void submit(const std::shared_ptr<Stream>& stream, Operation operation);
  void checkDevice(int device) const;

  std::recursive_mutex mutex;
  Settings settings;
  Log log;
  DeviceMemory memory;
  Streams streams;
  Captures captures;
  std::vector<DeviceState> devices;
  uint64_t launches = 0;

  // A fault poisons the process for good, as on a card.
  cudaError_t stickyError = cudaSuccess;
  std::string stickyMessage;
};

Runtime& runtime();
int& currentDevice();
bool isLegacy(cudaStream_t handle);

// Ends a call with an error that does not poison the process.
[[noreturn]] void reject(cudaError_t error, const std::string& message);
void require(bool condition, const char* message);

// Runs a call's body under the lock, and turns what it throws into the call's result.
cudaError_t call(const std::function<void(Runtime&)>& body);

// Runs whatever is still queued, so that its faults and counters are not lost when a module goes away.
void finishQueuedWork();

}  // namespace halfcore::sim
