// Work waits on its stream until the host, or other work, needs it done. So code that leans on timing goes wrong here.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <vector>

namespace halfcore::sim {

struct Capture;
struct Stream;

// A place in a capture, if there is one: just after these of its nodes.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<size_t> after;
};

// Everything that a stream had been given at some moment.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  bool isReached() const;
  void reach() const;
};

struct Stream {
  struct Work {
    std::vector<Marker> after;
    std::function<void()> run;
  };

  int device = 0;
  bool isDefault = false;
  bool syncsWithDefault = true;
  bool destroyed = false;
  uint64_t completed = 0;
  uint64_t lastSubmission = 0;
  uint64_t queriedAt = 0;
  std::deque<Work> queue;
  CapturePoint captured;
};

struct Event {
  Marker marker;
  CapturePoint captured;
  bool keepsTime = true;
  bool queried = false;
  std::shared_ptr<double> milliseconds;  // on the host's clock; set when the stream gets there
};

class Streams {
 public:
  std::shared_ptr<Stream> create(int device, bool syncsWithDefault);
  std::shared_ptr<Stream> defaultOf(int device);
  // Null unless `handle` is a live stream.
  std::shared_ptr<Stream> find(const void* handle) const;

  Marker submit(const std::shared_ptr<Stream>& stream, std::function<void()> run, const Marker& after = {});
  // With a device of -1, of every device.
  void drain(int device);

 private:
  std::vector<std::shared_ptr<Stream>> streams_;
  uint64_t submissions_ = 0;
};

Marker endOf(const std::shared_ptr<Stream>& stream);

}  // namespace halfcore::sim
