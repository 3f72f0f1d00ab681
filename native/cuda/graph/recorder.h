#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "cuda/context.h"

namespace halfcore::cuda {

// Work for a stream, with all that it needs to be queued again.
struct Command {
  const char* action;  // For `check`.
  StreamCall call;
  std::string kernelName;  // Empty for a copy or a fill, which profiles leave out.
  std::optional<Helper> helper;
};

// A helper kernel's work for one product, which can share a launch with others of its kind. See common/jobs.cuh.
struct RecordedJob {
  using Launcher = void (*)(CudaContext& context, std::span<const RecordedJob* const> jobs);
  enum class Role { Fixed, CopiesFirstOperand, CopiesSecondOperand, WritesResult };

  Launcher launcher = nullptr;  // One for each kind of job.
  std::shared_ptr<const void> arguments;
  Role role = Role::Fixed;
  int block = -1;           // The scratch memory that it copies to, or makes the result from.
  WeightCopies::Key key{};  // Of a copy.
};

// What a sequence of launches asks of the stream, and of scratch memory.
struct Recording {
  struct Step {
    int launch;
    // It is one of these two.
    Command command;
    RecordedJob job;

    bool isJob() const { return job.launcher != nullptr; }
  };
  struct Block {
    size_t bytes;
    int first, end;  // The steps during which it is held.
  };

  std::vector<Step> steps;
  std::vector<Block> blocks;  // Of a dry run.
  bool watchesRanges = false;
};

// Takes a context's work for as long as it lives, and runs none of it.
class Recorder final : public Host {
 public:
  // Where each block of scratch memory is, in the order that they are asked for. A dry run, which finds out what those
  // are, has no list, and makes addresses up.
  Recorder(CudaContext& context, std::optional<std::vector<void*>> addresses);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  void beginLaunch(int launch) { launch_ = launch; }
  // Everything since the last call.
  Recording take() { return std::exchange(recording_, {}); }

  void addKernel(const char* action, StreamCall call, const Helper* helper);
  void addTransfer(const char* action, StreamCall call);
  void addJob(RecordedJob::Launcher launcher, std::shared_ptr<const void> arguments);
  void watchRanges() { recording_.watchesRanges = true; }

  // These two say what the last job does, which lets a graph move it. It touches no memory but what they name.
  void lastJobCopies(bool secondOperand, const WeightCopies::Key& key, const void* scratch);
  void lastJobWritesResult(const void* scratch);

  void* acquire(size_t bytes) override;
  void recycle(void* data) override;
  void noteKernel(const char* name) override { lastName_ = name; }
  // A graph times its commands when it runs them.
  void beginKernel() override {}
  void endKernel(const Helper*) override {}
  void releaseCachedMemory() override { host_.releaseCachedMemory(); }
  void warn(const char* text) override { host_.warn(text); }
  PlanRequest planRequest() const override { return host_.planRequest(); }
  TunedPlans& tunedPlans() override { return host_.tunedPlans(); }
  UserKernel& userKernel(int number) override { return host_.userKernel(number); }

 private:
  int blockAt(const void* data) const;

  CudaContext& context_;
  Host& host_;
  std::optional<std::vector<void*>> addresses_;
  size_t addressesUsed_ = 0;
  bool wasTuning_;
  Recording recording_;
  int launch_ = 0;
  std::string lastName_;
};

}  // namespace halfcore::cuda
