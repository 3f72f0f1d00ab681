// Stream capture: work that is put on a capturing stream becomes a node of a graph, and does not run.
#pragma once

#include <cuda_runtime_api.h>

#include <set>
#include <string>
#include <thread>

#include "runtime/streams.h"

namespace halfcore::sim {

// A launch, a copy, a fill or a host function. Either part may be empty.
struct Operation {
  std::function<void()> whenQueued;  // for launch-only mode, which logs a launch at once
  std::function<void()> whenReached;
};

struct GraphNode {
  Operation operation;
  std::set<size_t> after;
};

struct Capture {
  std::shared_ptr<Stream> origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  std::vector<std::shared_ptr<Stream>> streams;  // the origin, and those that have waited for it
  std::vector<GraphNode> nodes;
  bool isInvalidated = false;
  bool hasEnded = false;
};

// The captures that are under way, and the rules that they impose. A call that breaks one invalidates the capture.
class Captures {
 public:
  static cudaStreamCaptureMode& modeOfThread();

  void begin(const std::shared_ptr<Stream>& stream, cudaStreamCaptureMode mode);
  std::vector<GraphNode> end(Stream& stream);

  // Each is for a capturing stream, or an event that was last recorded in one.
  static void add(Stream& stream, Operation operation);
  static void record(Event& event, const Stream& stream);
  static void wait(const std::shared_ptr<Stream>& stream, const Event& event);

  // Whether the legacy stream, which is ordered with every blocking stream, would depend on a capture.
  bool blocksLegacyStream(int device) const;

  void forbidLegacyStream(int device) const;
  static void forbidOnStream(const char* call, const Stream& stream);
  static void forbidOnEvent(const char* call, const Event& event);
  void forbidOnDevice(const char* call, int device) const;
  // For the calls that a graph would not repeat, such as cudaMalloc. The capture modes say when they are allowed.
  void forbidUnsafeCall(const char* call) const;

 private:
  std::vector<std::shared_ptr<Capture>> active_;
};

[[noreturn]] void invalidate(Capture& capture, cudaError_t error, const std::string& message);

}  // namespace halfcore::sim
