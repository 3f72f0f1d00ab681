#include "cpu/thread_count.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "core/error.h"

namespace halfcore {
namespace {

int parseThreads(const std::string& text) {
  int threads = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 || threads > kMaxThreads) {
    throw Error(Error::Code::Argument, "HALFCORE_THREADS must be a whole number from 1 to " +
                                           std::to_string(kMaxThreads) + ", got '" + text + "'");
  }
  return threads;
}

int allowedCpus() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

// No limit is written as "max" in version 2, which reads as 0, and as -1 in version 1.
int quotaOf(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream unified{folder + "/cpu.max"}) {
    unified >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kMaxThreads));
}

}  // namespace

int cgroupQuota(const std::string& membership, const std::string& root) {
  int tightest = kMaxThreads;
  std::ifstream lines(membership);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string hierarchy = controllers.empty() ? root : root + "/cpu";
    // A container may see its own group at the root, under a path that names it from outside.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      tightest = std::min(tightest, quotaOf(hierarchy + path));
    }
  }
  return tightest;
}

int defaultThreadCount() {
  const char* chosen = std::getenv("HALFCORE_THREADS");
  if (chosen != nullptr && *chosen != '\0') return parseThreads(chosen);
  return std::min(allowedCpus(), cgroupQuota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

}  // namespace halfcore
