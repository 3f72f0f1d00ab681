#pragma once

#include <string>

namespace halfcore {

constexpr int kMaxThreads = 1024;

// HALFCORE_THREADS if it is set, else the CPUs that this thread may run on, held to the process's cgroup quota.
int defaultThreadCount();

// The tightest CPU quota, rounded up, of the cgroups that `membership` lists (as /proc/self/cgroup does) and of their
// ancestors, in the hierarchies under `root`. kMaxThreads if there is none.
int cgroupQuota(const std::string& membership, const std::string& root);

}  // namespace halfcore
