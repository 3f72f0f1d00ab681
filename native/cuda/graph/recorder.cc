#include "cuda/graph/recorder.h"

#include "core/tuned_plans.h"

namespace halfcore::cuda {

// Tuning runs and times kernels, so a recording takes the plans as they stand.
Recorder::Recorder(CudaContext& context, std::optional<std::vector<void*>> addresses)
    : context_(context),
      host_(context.host()),
      addresses_(std::move(addresses)),
      wasTuning_(std::exchange(host_.tunedPlans().isTuning, false)) {
  context_.setRecorder(this);
}

Recorder::~Recorder() {
  context_.setRecorder(nullptr);
  host_.tunedPlans().isTuning = wasTuning_;
}

void Recorder::addKernel(const char* action, StreamCall call, const Helper* helper) {
  Command command{action, std::move(call), helper != nullptr ? helper->name : lastName_};
  if (helper != nullptr) command.helper = *helper;
  recording_.steps.push_back({launch_, std::move(command)});
}

void Recorder::addTransfer(const char* action, StreamCall call) {
  recording_.steps.push_back({launch_, {action, std::move(call)}});
}

void Recorder::addJob(RecordedJob::Launcher launcher, std::shared_ptr<const void> arguments) {
  recording_.steps.push_back({launch_, {}, RecordedJob{launcher, std::move(arguments)}});
}

void Recorder::lastJobCopies(bool secondOperand, const WeightCopies::Key& key, const void* scratch) {
  RecordedJob& job = recording_.steps.back().job.value();
  job.role = secondOperand ? RecordedJob::Role::CopiesSecondOperand : RecordedJob::Role::CopiesFirstOperand;
  job.block = heldBlocks_.at(scratch);
  job.key = key;
}

void Recorder::lastJobWritesResult(const void* scratch) {
  RecordedJob& job = recording_.steps.back().job.value();
  job.role = RecordedJob::Role::WritesResult;
  job.block = heldBlocks_.at(scratch);
}

void* Recorder::acquire(size_t bytes) {
  constexpr uintptr_t kMadeUpSpacing = 4096;
  const size_t index = recording_.blocks.size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is ever run with it
  void* data = addresses_ ? addresses_->at(index) : reinterpret_cast<void*>((index + 1) * kMadeUpSpacing);
  const auto now = static_cast<int>(recording_.steps.size());
  recording_.blocks.push_back({bytes, now, now});
  heldBlocks_[data] = static_cast<int>(index);
  return data;
}

void Recorder::recycle(void* data) {
  const auto held = heldBlocks_.extract(data);
  if (held) recording_.blocks[held.mapped()].end = static_cast<int>(recording_.steps.size());
}

}  // namespace halfcore::cuda
