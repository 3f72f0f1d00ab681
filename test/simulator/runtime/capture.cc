#include "runtime/capture.h"

#include <algorithm>

#include "runtime/runtime.h"

namespace halfcore::sim {
namespace {

void requireValid(const Capture& capture) {
  if (capture.isInvalidated) reject(cudaErrorStreamCaptureInvalidated, "an earlier call broke a rule of capture");
}

bool isJoined(const Capture& capture) {
  std::set<size_t> joined = capture.origin->captured.after;
  for (size_t node = capture.nodes.size(); node-- > 0;) {
    if (!joined.contains(node)) return false;
    joined.insert(capture.nodes[node].after.begin(), capture.nodes[node].after.end());
  }
  return true;
}

bool hasBlockingStream(const Capture& capture, int device) {
  return std::ranges::any_of(capture.streams,
                             [&](const auto& stream) { return stream->syncsWithDefault && stream->device == device; });
}

template <class Conflicts>
void invalidateEach(const std::vector<std::shared_ptr<Capture>>& captures, cudaError_t error, const char* call,
                    const char* circumstance, Conflicts conflicts) {
  bool found = false;
  for (const auto& capture : captures) {
    if (conflicts(*capture)) found = capture->isInvalidated = true;
  }
  if (found) reject(error, format("%s %s", call, circumstance));
}

}  // namespace

void invalidate(Capture& capture, cudaError_t error, const std::string& message) {
  capture.isInvalidated = true;
  reject(error, message);
}

cudaStreamCaptureMode& Captures::modeOfThread() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void Captures::begin(const std::shared_ptr<Stream>& stream, cudaStreamCaptureMode mode) {
  if (stream->isDefault) reject(cudaErrorStreamCaptureUnsupported, "the legacy stream cannot be captured");
  if (stream->captured.capture) reject(cudaErrorIllegalState, "the stream is already capturing");
  stream->captured.capture =
      active_.emplace_back(std::make_shared<Capture>(Capture{stream, mode, std::this_thread::get_id(), {stream}}));
}

std::vector<GraphNode> Captures::end(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.captured.capture;
  if (!capture) reject(cudaErrorIllegalState, "the stream is not capturing");
  if (capture->origin.get() != &stream)
    invalidate(*capture, cudaErrorStreamCaptureUnmatched, "the capture began on another stream");
  if (capture->mode != cudaStreamCaptureModeRelaxed && capture->thread != std::this_thread::get_id())
    invalidate(*capture, cudaErrorStreamCaptureWrongThread, "the capture began on another thread");

  const bool wasJoined = isJoined(*capture);
  for (const auto& each : capture->streams) each->captured = {};
  capture->hasEnded = true;
  std::erase(active_, capture);
  requireValid(*capture);
  if (!wasJoined) reject(cudaErrorStreamCaptureUnjoined, "the stream has not waited for work that was forked from it");
  return std::move(capture->nodes);
}

void Captures::add(Stream& stream, Operation operation) {
  auto& [capture, after] = stream.captured;
  requireValid(*capture);
  capture->nodes.push_back({std::move(operation), after});
  after = {capture->nodes.size() - 1};
}

void Captures::record(Event& event, const Stream& stream) {
  requireValid(*stream.captured.capture);
  event.captured = stream.captured;
  event.marker = {};
}

void Captures::wait(const std::shared_ptr<Stream>& stream, const Event& event) {
  const std::shared_ptr<Capture> own = stream->captured.capture;
  const std::shared_ptr<Capture>& other = event.captured.capture;
  if (own) requireValid(*own);
  if (!other) {
    if (event.marker.stream) invalidate(*own, cudaErrorStreamCaptureIsolation, "the event is outside the capture");
    return;
  }
  if (own && own != other) {
    other->isInvalidated = true;
    invalidate(*own, cudaErrorStreamCaptureMerge, "the event is of another capture");
  }
  if (other->hasEnded) reject(cudaErrorCapturedEvent, "the event's capture has ended");
  requireValid(*other);
  if (stream->isDefault) invalidate(*other, cudaErrorStreamCaptureImplicit, "the legacy stream cannot join a capture");
  if (!own) other->streams.push_back(stream);
  stream->captured.capture = other;
  stream->captured.after.insert(event.captured.after.begin(), event.captured.after.end());
}

bool Captures::blocksLegacyStream(int device) const {
  return std::ranges::any_of(active_, [&](const auto& capture) { return hasBlockingStream(*capture, device); });
}

void Captures::forbidLegacyStream(int device) const {
  invalidateEach(active_, cudaErrorStreamCaptureImplicit, "the legacy stream", "while a blocking stream is capturing",
                 [&](const Capture& capture) { return hasBlockingStream(capture, device); });
}

void Captures::forbidOnStream(const char* call, const Stream& stream) {
  if (stream.captured.capture)
    invalidate(*stream.captured.capture, cudaErrorStreamCaptureUnsupported, format("%s on a capturing stream", call));
}

void Captures::forbidOnEvent(const char* call, const Event& event) {
  if (event.captured.capture)
    invalidate(*event.captured.capture, cudaErrorCapturedEvent, format("%s of an event that was captured", call));
}

void Captures::forbidOnDevice(const char* call, int device) const {
  invalidateEach(active_, cudaErrorStreamCaptureUnsupported, call, "while a stream of the device is capturing",
                 [&](const Capture& capture) { return capture.origin->device == device; });
}

void Captures::forbidUnsafeCall(const char* call) const {
  if (modeOfThread() == cudaStreamCaptureModeRelaxed) return;
  invalidateEach(active_, cudaErrorStreamCaptureUnsupported, call, "during a capture", [](const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) return capture.mode != cudaStreamCaptureModeRelaxed;
    return capture.mode == cudaStreamCaptureModeGlobal && modeOfThread() == cudaStreamCaptureModeGlobal;
  });
}

}  // namespace halfcore::sim
