// Graphs, which only stream capture can make here.
#include <queue>
#include <utility>

#include "runtime/runtime.h"

using namespace halfcore::sim;

namespace {

using Actions = std::vector<std::function<void()>>;

struct Graph {
  std::vector<GraphNode> nodes;
};

struct ExecutableGraph {
  Actions whenQueued;
  // Shared with the launches that are still queued, which outlive it.
  std::shared_ptr<Actions> whenReached = std::make_shared<Actions>();
  Marker lastLaunch;
  int device = 0;
  uint64_t bytes = 0;
  bool isUploaded = false;
};

// As on a card, a graph takes device memory when it is first needed there. How much is a guess.
constexpr uint64_t kNodeBytes = 4096;

void upload(Runtime& state, ExecutableGraph& graph) {
  if (graph.isUploaded) return;
  uint64_t& allocated = state.devices[graph.device].allocatedBytes;
  if (graph.bytes > state.settings.memoryBytes - allocated) reject(cudaErrorMemoryAllocation, "no room for the graph");
  allocated += graph.bytes;
  graph.isUploaded = true;
  state.log.allocation("cudaGraphUpload", graph.bytes);
}

template <class Object>
class Handles {
 public:
  static void* add(Object object) {
    auto owned = std::make_unique<Object>(std::move(object));
    void* handle = owned.get();
    all()[handle] = std::move(owned);
    return handle;
  }

  static Object& find(const void* handle) {
    const auto found = all().find(handle);
    require(found != all().end(), "this is not a graph of that kind, or it has been destroyed");
    return *found->second;
  }

  static void remove(const void* handle) { all().erase(&find(handle)); }

 private:
  static std::map<const void*, std::unique_ptr<Object>>& all() {
    static auto& objects = *new std::map<const void*, std::unique_ptr<Object>>;
    return objects;
  }
};

// Of the nodes that are ready, the one that was captured last goes first, so that a missing dependency shows.
std::vector<size_t> runningOrder(const std::vector<GraphNode>& nodes) {
  std::vector<size_t> awaited(nodes.size());
  std::vector<std::vector<size_t>> dependants(nodes.size());
  std::priority_queue<size_t> ready;
  for (size_t node = 0; node < nodes.size(); ++node) {
    awaited[node] = nodes[node].after.size();
    for (const size_t earlier : nodes[node].after) dependants[earlier].push_back(node);
    if (awaited[node] == 0) ready.push(node);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t later : dependants[order.back()]) {
      if (--awaited[later] == 0) ready.push(later);
    }
  }
  return order;
}

// A launch keeps its counters and race checks in itself, so each run takes a fresh copy.
void runEach(const Actions& actions) {
  for (const std::function<void()>& action : actions) std::function{action}();
}

bool isCaptureMode(cudaStreamCaptureMode mode) {
  return mode == cudaStreamCaptureModeGlobal || mode == cudaStreamCaptureModeThreadLocal ||
         mode == cudaStreamCaptureModeRelaxed;
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call([&](Runtime& state) {
    require(isCaptureMode(mode), "there is no such capture mode");
    state.captures.begin(state.stream(stream), mode);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return call([&](Runtime& state) {
    *graph = static_cast<cudaGraph_t>(Handles<Graph>::add({state.captures.end(*state.stream(stream))}));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call([&](Runtime& state) {
    // Unlike any other use of the legacy stream, this leaves the capture valid.
    if (isLegacy(stream) && state.captures.blocksLegacyStream(currentDevice()))
      reject(cudaErrorStreamCaptureImplicit, "the legacy stream while a blocking stream is capturing");
    const std::shared_ptr<Capture> capture = state.stream(stream)->captured.capture;
    *status = cudaStreamCaptureStatusNone;
    if (capture) *status = capture->isInvalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return call([&](Runtime&) {
    require(isCaptureMode(*mode), "there is no such capture mode");
    std::swap(*mode, Captures::modeOfThread());
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* handle, cudaGraph_t graph, unsigned long long flags) {
  return call([&](Runtime&) {
    if (flags != 0) reject(cudaErrorNotSupported, "flags of a graph's instantiation");
    const std::vector<GraphNode>& nodes = Handles<Graph>::find(graph).nodes;
    ExecutableGraph executable{.device = currentDevice(), .bytes = nodes.size() * kNodeBytes};
    for (const size_t node : runningOrder(nodes)) {
      const auto& [whenQueued, whenReached] = nodes[node].operation;
      if (whenQueued) executable.whenQueued.push_back(whenQueued);
      if (whenReached) executable.whenReached->push_back(whenReached);
    }
    *handle = static_cast<cudaGraphExec_t>(Handles<ExecutableGraph>::add(std::move(executable)));
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t handle, cudaStream_t stream) {
  return call([&](Runtime& state) {
    Captures::forbidOnStream("cudaGraphUpload", *state.stream(stream));
    upload(state, Handles<ExecutableGraph>::find(handle));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t streamHandle) {
  return call([&](Runtime& state) {
    ExecutableGraph& graph = Handles<ExecutableGraph>::find(handle);
    const std::shared_ptr<Stream> stream = state.stream(streamHandle);
    Captures::forbidOnStream("cudaGraphLaunch", *stream);
    upload(state, graph);
    if (state.settings.launchOnly) state.log.graph();
    runEach(graph.whenQueued);
    const auto run = [&state, actions = graph.whenReached] {
      if (!state.settings.launchOnly) state.log.graph();
      runEach(*actions);
    };
    graph.lastLaunch = state.streams.submit(stream, run, graph.lastLaunch);
    if (state.settings.blockingLaunches) graph.lastLaunch.reach();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&](Runtime&) { Handles<Graph>::remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return call([&](Runtime& state) {
    const ExecutableGraph& graph = Handles<ExecutableGraph>::find(handle);
    if (graph.isUploaded) state.devices[graph.device].allocatedBytes -= graph.bytes;
    Handles<ExecutableGraph>::remove(handle);
  });
}
