#include "cuda/graph/recorder.h"

#include "core/tuned_plans.h"

namespace halfcore::cuda {
namespace {

constexpr uintptr_t kMadeUpSpacing = 4096;

}  // namespace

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
  Command command{action, std::move(call), helper != nullptr && helper->name != nullptr ? helper->name : lastName_};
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
  RecordedJob& job = recording_.steps.back().job;
  job.role = secondOperand ? RecordedJob::Role::CopiesSecondOperand : RecordedJob::Role::CopiesFirstOperand;
  job.block = blockAt(scratch);
  job.key = key;
}

void Recorder::lastJobWritesResult(const void* scratch) {
  RecordedJob& job = recording_.steps.back().job;
  job.role = RecordedJob::Role::WritesResult;
  job.block = blockAt(scratch);
}

int Recorder::blockAt(const void* data) const {
  return addresses_ ? -1 : static_cast<int>(reinterpret_cast<uintptr_t>(data) / kMadeUpSpacing) - 1;
}

void* Recorder::acquire(size_t bytes) {
  if (addresses_) return addresses_->at(addressesUsed_++);
  const auto now = static_cast<int>(recording_.steps.size());
  recording_.blocks.push_back({bytes, now, now});
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is ever run with it
  return reinterpret_cast<void*>(recording_.blocks.size() * kMadeUpSpacing);
}

void Recorder::recycle(void* data) {
  if (!addresses_) recording_.blocks[blockAt(data)].end = static_cast<int>(recording_.steps.size());
}

}  // namespace halfcore::cuda
