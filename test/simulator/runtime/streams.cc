#include "runtime/streams.h"

#include <algorithm>

namespace halfcore::sim {
namespace {

constexpr size_t kQueueCapacity = 1024;  // past which a real launch blocks too

}  // namespace

Marker endOf(const std::shared_ptr<Stream>& stream) { return {stream, stream->completed + stream->queue.size()}; }

bool Marker::isReached() const { return !stream || stream->completed >= position; }

void Marker::reach() const {
  while (!isReached()) {
    for (const Marker& earlier : stream->queue.front().after) earlier.reach();
    const std::function<void()> run = std::move(stream->queue.front().run);
    stream->queue.pop_front();
    ++stream->completed;
    if (run) run();
  }
}

std::shared_ptr<Stream> Streams::create(int device, bool syncsWithDefault) {
  std::erase_if(streams_, [](const auto& stream) { return stream->destroyed && stream->queue.empty(); });
  auto stream = streams_.emplace_back(std::make_shared<Stream>());
  stream->device = device;
  stream->syncsWithDefault = syncsWithDefault;
  return stream;
}

std::shared_ptr<Stream> Streams::defaultOf(int device) {
  for (const auto& stream : streams_) {
    if (stream->isDefault && stream->device == device) return stream;
  }
  auto stream = create(device, true);
  stream->isDefault = true;
  return stream;
}

std::shared_ptr<Stream> Streams::find(const void* handle) const {
  for (const auto& stream : streams_) {
    if (stream.get() == handle && !stream->destroyed) return stream;
  }
  return nullptr;
}

Marker Streams::submit(const std::shared_ptr<Stream>& stream, std::function<void()> run, const Marker& after) {
  Stream::Work work{{}, std::move(run)};
  if (!after.isReached()) work.after.push_back(after);
  for (const auto& other : streams_) {
    const bool tied = stream->isDefault ? other->syncsWithDefault : other->isDefault && stream->syncsWithDefault;
    if (tied && other != stream && other->device == stream->device && !other->queue.empty()) {
      work.after.push_back(endOf(other));
    }
  }
  stream->queue.push_back(std::move(work));
  stream->lastSubmission = ++submissions_;
  if (stream->queue.size() > kQueueCapacity) Marker{stream, stream->completed + 1}.reach();
  return endOf(stream);
}

// The stream that was fed last goes first, which is the order least like the one that the host wrote.
void Streams::drain(int device) {
  std::vector<std::shared_ptr<Stream>> order = streams_;
  std::sort(order.begin(), order.end(),
            [](const auto& a, const auto& b) { return a->lastSubmission > b->lastSubmission; });
  for (const auto& stream : order) {
    if (device < 0 || stream->device == device) endOf(stream).reach();
  }
}

}  // namespace halfcore::sim
