#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/context.h"

namespace halfcore {

// Runs tasks on the calling thread and `threads - 1` workers, which start at the first job that has several tasks.
//
// Each thread is dealt a run of neighbouring tasks, so that it tends to meet the same data from one op to the next, and
// steals from the far end of the others' runs. The caller waits for tasks, not for workers: one that is slow to wake
// costs nothing. An idle worker spins for about the gap between two ops, and then sleeps.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : runs_(threads) {}
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(runs_.size()); }
  void run(int64_t count, TaskFunction function, const void* closure);

 private:
  // The unclaimed tasks [begin, end) as end << 32 | begin.
  struct alignas(2 * kCacheLine) Run {
    std::atomic<uint64_t> tasks{0};
  };

  void startWorkers();
  void keepWorkersOffThisCpu();
  void work(int thread);
  void drain(int thread);

  std::vector<Run> runs_;
  std::vector<std::thread> workers_;
  bool started_ = false;
  int callerCpu_ = -1;

  // Read only by a thread that holds an unfinished task, which keeps the job from changing.
  TaskFunction function_ = nullptr;
  const void* closure_ = nullptr;
  bool threadIsTask_ = false;

  alignas(2 * kCacheLine) std::atomic<int64_t> unfinished_{0};
  alignas(2 * kCacheLine) std::atomic<uint64_t> job_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> callerSleeps_{false};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable jobPosted_, jobFinished_;
};

}  // namespace halfcore
