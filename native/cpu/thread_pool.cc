#include "cpu/thread_pool.h"

#include <chrono>
#include <system_error>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#endif

namespace halfcore {
namespace {

constexpr std::chrono::microseconds kSpinTime{200};
constexpr uint64_t kEndUnit = uint64_t{1} << 32;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool spinUntil(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int turn = 1; !condition(); ++turn) {
    relax();
    if (turn % 64 != 0) continue;
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();  // The thread that we wait for may be queued on this very core.
  }
  return true;
}

// Returns -1 when the run is empty.
int64_t claim(std::atomic<uint64_t>& run, bool fromFront) {
  uint64_t seen = run.load();
  while (seen % kEndUnit < seen / kEndUnit) {
    if (run.compare_exchange_weak(seen, fromFront ? seen + 1 : seen - kEndUnit)) {
      return static_cast<int64_t>(fromFront ? seen % kEndUnit : seen / kEndUnit - 1);
    }
  }
  return -1;
}

}  // namespace

void runTasks(ThreadPool& pool, int64_t count, TaskFunction function, const void* closure) {
  if (count == 1 || pool.threads() == 1 || count >= static_cast<int64_t>(kEndUnit)) {
    for (int64_t task = 0; task < count; ++task) function(closure, task, 0);
  } else {
    pool.run(count, function, closure);
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    ++job_;
  }
  jobPosted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::startWorkers() {
  started_ = true;
  try {
    for (int thread = 1; thread < threads(); ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
#ifdef __linux__
      pthread_setname_np(workers_.back().native_handle(), "halfcore");
#endif
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The system allows no more threads. Those that exist steal the others' runs, and the results are the same.
  }
}

// Linux likes to wake a thread on its waker's CPU, where the two would take turns instead of running side by side.
void ThreadPool::keepWorkersOffThisCpu() {
#ifdef __linux__
  const int cpu = sched_getcpu();
  if (cpu == callerCpu_) return;
  callerCpu_ = cpu;
  cpu_set_t others;
  if (cpu < 0 || sched_getaffinity(0, sizeof others, &others) != 0) return;
  if (CPU_COUNT(&others) >= threads()) CPU_CLR(cpu, &others);
  for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof others, &others);
#endif
}

void ThreadPool::run(int64_t count, TaskFunction function, const void* closure) {
  if (!started_) startWorkers();
  keepWorkersOffThisCpu();
  function_ = function;
  closure_ = closure;
  threadIsTask_ = count < threads();
  unfinished_ = count;
  const int64_t width = least(count, threads());
  for (int64_t thread = 0; thread < width; ++thread) {
    runs_[thread].tasks = count * (thread + 1) / width * kEndUnit + count * thread / width;
  }
  ++job_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    jobPosted_.notify_all();
  }

  drain(0);
  const auto finished = [this] { return unfinished_ == 0; };
  if (spinUntil(finished)) return;
  std::unique_lock lock(mutex_);
  callerSleeps_ = true;
  jobFinished_.wait(lock, finished);
  callerSleeps_ = false;
}

void ThreadPool::drain(int thread) {
  int64_t done = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    std::atomic<uint64_t>& run = runs_[(thread + distance) % threads()].tasks;
    for (int64_t task = claim(run, distance == 0); task >= 0; task = claim(run, distance == 0)) {
      function_(closure_, task, threadIsTask_ ? static_cast<int>(task) : thread);
      ++done;
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done && callerSleeps_) {
    const std::lock_guard lock(mutex_);
    jobFinished_.notify_one();
  }
}

void ThreadPool::work(int thread) {
  for (uint64_t seen = job_; !stopping_; seen = job_) {
    drain(thread);
    const auto posted = [&] { return job_ != seen; };
    if (spinUntil(posted)) continue;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    jobPosted_.wait(lock, posted);
    --sleepers_;
  }
}

}  // namespace halfcore
