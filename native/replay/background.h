#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "replay/program.h"

namespace halfcore {

// Runs the CPU's programs in order on a thread of its own, with a backend and scratch memory of its own. The JavaScript
// thread waits only when it wants a buffer that a job is using.
class BackgroundReplays final : Reclaimer {
 public:
  BackgroundReplays() = default;
  ~BackgroundReplays() { stop(); }
  BackgroundReplays(const BackgroundReplays&) = delete;
  BackgroundReplays& operator=(const BackgroundReplays&) = delete;

  // Starts a run on the buffers that are bound now. `prepare` runs first, on the thread.
  std::shared_future<void> start(Program& program, const Device::BackendFactory& createBackend,
                                 std::function<void(Backend&)> prepare);
  // All three let go of the buffers of the jobs that have finished.
  void waitFor(uint64_t job);
  void waitForAll() { waitFor(lastJob_); }
  void reap() { waitFor(0); }
  // Only when no job is running.
  void emptyCache();
  // Finishes the job under way, and drops the others.
  void stop();

 private:
  struct Job {
    uint64_t number = 0;
    Pins pins;
    std::shared_future<void> done;
  };

  void collect(Collection /*kind*/) override {}
  void evictCaches() override {}
  void work();

  Diagnostics diagnostics_;
  std::unique_ptr<Device> device_;
  uint64_t lastJob_ = 0;
  std::deque<std::unique_ptr<Job>> jobs_;  // Buffers are not thread-safe, so only the JavaScript thread touches these.

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::packaged_task<void()>> tasks_;
  bool isStopping_ = false;
  std::thread thread_;
};

}  // namespace halfcore
