#pragma once

#include "cuda/graph/recorder.h"
#include "cuda/kernels/common/threads.cuh"

namespace halfcore::cuda {

// A job is a kernel's arguments, with the kernel as its method `run(int block)`, so that one launch can do many.
template <class Job>
struct SizedJob {
  Job job;
  int64_t blocks;
  int64_t bytes;  // See Helper.
};

// The jobs travel in the kernel's parameters, so that no list is uploaded.
template <class Job, int kCapacity>
struct JobGroup {
  int count;
  int firstBlocks[kCapacity];
  union {  // Those past `count` are never made.
    Job jobs[kCapacity];
  };

  JobGroup() : count(0), firstBlocks{} {}
};

constexpr int kMostParameterBytes = 32764;

template <class Job>
constexpr int kMostJobs = (kMostParameterBytes - 2 * alignof(Job)) / (sizeof(Job) + sizeof(int));

template <class Job>
__global__ void __launch_bounds__(kBlockThreads) runJob(const Job job) {
  job.run(blockIdx.x);
}

template <class Job>
__global__ void __launch_bounds__(kBlockThreads) runJobs(const __grid_constant__ JobGroup<Job, kMostJobs<Job>> group) {
  const auto block = static_cast<int>(blockIdx.x);
  int low = 0;
  for (int high = group.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (group.firstBlocks[middle] <= block ? low : high) = middle;
  }
  const Job job = group.jobs[low];
  job.run(block - group.firstBlocks[low]);
}

// Calls launch(group, shape, bytes) for as few groups as hold the jobs.
template <class Job, class Launch>
void forEachJobGroup(const std::vector<SizedJob<Job>>& jobs, Launch launch) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    JobGroup<Job, kMostJobs<Job>> group;
    int64_t blocks = 0;
    int64_t bytes = 0;
    do {
      group.firstBlocks[group.count] = static_cast<int>(blocks);
      group.jobs[group.count++] = next->job;
      blocks += next->blocks;
      bytes += next->bytes;
    } while (++next != jobs.end() && group.count < kMostJobs<Job> && blocks + next->blocks <= INT32_MAX);
    if (blocks > 0) launch(group, LaunchShape{blocks}, bytes);
  }
}

template <class Job>
void launchHelperJob(CudaContext& context, const SizedJob<Job>& sized) {
  context.launch({Job::kName, sized.bytes}, runJob<Job>, {sized.blocks}, sized.job);
}

template <class Job>
void launchHelperJobs(CudaContext& context, std::span<const RecordedJob* const> recorded) {
  std::vector<SizedJob<Job>> jobs;
  for (const RecordedJob* each : recorded) jobs.push_back(*static_cast<const SizedJob<Job>*>(each->arguments.get()));
  if (jobs.size() == 1) return launchHelperJob(context, jobs[0]);
  forEachJobGroup(jobs, [&](const auto& group, const LaunchShape& shape, int64_t bytes) {
    context.launch({Job::kName, bytes}, runJobs<Job>, shape, group);
  });
}

// Launches the helper `Job::kName`. A graph may put it in one launch with others of its kind.
template <class Job>
void submitHelperJob(CudaContext& context, const SizedJob<Job>& job) {
  if (context.recorder() == nullptr) return launchHelperJob(context, job);
  context.recorder()->addJob(launchHelperJobs<Job>, std::make_shared<SizedJob<Job>>(job));
}

}  // namespace halfcore::cuda
