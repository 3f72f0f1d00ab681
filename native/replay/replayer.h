#pragma once

#include <map>
#include <memory>
#include <vector>

#include "replay/program.h"

namespace halfcore {

// Runs one device's programs, as captured graphs where the backend has them.
class Replayer {
 public:
  explicit Replayer(Device& device) : device_(device), arena_(device) {}

  void add(int64_t id, std::span<const double> description);
  void remove(int64_t id);
  Program& program(int64_t id) { return entry(id).program; }

  // Readies the arena for a program, and keeps it in place until `end`. The last windows of the `refilled` slots lose
  // their contents, and will show the run's. Returns false, and leaves them all alone, if one of them is pinned.
  bool begin(int64_t id, std::span<const int32_t> refilled);
  void end() {
    graphOfRun_ = nullptr;
    running_.reset();
  }
  // Makes the first graph of launches [first, end) ahead of their run.
  void prepare(int64_t id, int first, int end);
  // Runs launches [first, end), which no host step may divide. With `only`, it runs that one of them.
  void run(int64_t id, int first, int end, int only = -1);

  // Plans have changed.
  void dropGraphs();
  // Does nothing while the arena is in use.
  void releaseMemory();

 private:
  // A graph holds addresses, and serves only while they stay the same.
  struct Capture {
    std::vector<const void*> addresses;
    std::shared_ptr<Buffer> scratch;
    std::unique_ptr<Graph> graph;
  };

  struct Segment {
    std::vector<int> boundSlots;
    std::vector<Capture> captures;  // Most recently used last.
    std::vector<const void*> lastAddresses;
    int credit = 0;  // How many more captures may be spent on addresses that have not come twice in a row.
  };

  struct Entry {
    Program program;
    std::map<int, Segment> segments;  // By their first launch.
  };

  Entry& entry(int64_t id);
  Entry& begunEntry(int64_t id);
  static Segment& segmentOf(Entry& entry, int first, int end);
  // Null if the launches should be dispatched one by one.
  Graph* graphFor(Entry& entry, int first, int end);

  Device& device_;
  Arena arena_;
  std::map<int64_t, Entry> entries_;
  std::unique_ptr<Pins> running_;
  Graph* graphOfRun_ = nullptr;  // Chosen at a segment's first launch, when they are run one at a time.
  bool hasGraphs_ = true;        // Until the backend declines the first capture.
  bool hasCaptured_ = false;
};

}  // namespace halfcore
