#include "replay/background.h"

#include <chrono>

namespace halfcore {
namespace {

// A slot's memory, as it was when the job began.
struct FixedSlot {
  char* data;
  size_t bytes;
  std::shared_ptr<HostCopies> copies;
};

class FixedOperands final : public OperandSource {
 public:
  FixedOperands(Backend& backend, const std::vector<FixedSlot>& memory, std::span<const int> slots)
      : backend_(backend), memory_(memory), slots_(slots) {}

  Memory next(bool /*isWritten*/, bool keepsCopies) override {
    require(!slots_.empty(), "the launch has fewer slots than its family reads");
    const FixedSlot& slot = memory_[slots_.front()];
    slots_ = slots_.subspan(1);
    return {slot.data, slot.bytes, keepsCopies ? slot.copies.get() : nullptr};
  }

  bool isExhausted() const override { return slots_.empty(); }
  Backend& backend() override { return backend_; }

 private:
  Backend& backend_;
  const std::vector<FixedSlot>& memory_;
  std::span<const int> slots_;
};

void runAll(Backend& backend, const Program::Code& code, const std::vector<FixedSlot>& memory) {
  try {
    for (const Program::Launch& launch : code.launches) {
      FixedOperands operands(backend, memory, launch.slots);
      runLaunch(launch.numbers, operands);
    }
  } catch (...) {
    // A copy may have been made and not filled.
    for (const FixedSlot& slot : memory) {
      if (slot.copies) slot.copies->clear();
    }
    throw;
  }
}

std::shared_ptr<HostCopies> copiesFor(Program::Slot& slot, const Buffer& buffer) {
  if (!slot.isBound || slot.isWritten) return nullptr;
  if (!slot.backgroundCopies || slot.backgroundCopies->writes() != buffer.writes()) {
    slot.backgroundCopies = std::make_shared<HostCopies>(buffer.writes());
  }
  return slot.backgroundCopies;
}

}  // namespace

std::shared_future<void> BackgroundReplays::start(Program& program, const Device::BackendFactory& createBackend,
                                                  std::function<void(Backend&)> prepare) {
  if (!device_) {
    diagnostics_.poison = program.device().diagnostics().poison;
    device_ = std::make_unique<Device>(createBackend, static_cast<Reclaimer&>(*this), diagnostics_);
    thread_ = std::thread([this] { work(); });
  }
  auto job = std::make_unique<Job>();
  job->number = lastJob_ + 1;
  job->pins.add(program.arena().memory());
  std::vector<FixedSlot> memory;
  memory.reserve(program.slots().size());
  for (Program::Slot& slot : program.slots()) {
    const auto [buffer, offset] = program.locate(slot);
    memory.push_back({buffer->data() + offset, slot.bytes, copiesFor(slot, *buffer)});
    if (!slot.isBound) continue;
    job->pins.add(buffer).noteJob(job->number, slot.isWritten);
    if (slot.isWritten) buffer->noteWrite();
  }
  std::packaged_task<void()> task(
      [this, code = program.code(), memory = std::move(memory), prepare = std::move(prepare)] {
        prepare(device_->backend());
        runAll(device_->backend(), *code, memory);
      });
  job->done = task.get_future().share();
  lastJob_ = job->number;
  jobs_.push_back(std::move(job));
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  posted_.notify_one();
  return jobs_.back()->done;
}

void BackgroundReplays::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return isStopping_ || !tasks_.empty(); });
    if (isStopping_) return;
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

void BackgroundReplays::waitFor(uint64_t job) {
  for (; !jobs_.empty(); jobs_.pop_front()) {
    const Job& oldest = *jobs_.front();
    if (oldest.number <= job) oldest.done.wait();
    if (oldest.done.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  }
}

void BackgroundReplays::emptyCache() {
  if (device_) device_->allocator().emptyCache();
}

void BackgroundReplays::stop() {
  {
    const std::scoped_lock lock(mutex_);
    isStopping_ = true;
    tasks_.clear();
  }
  posted_.notify_one();
  if (thread_.joinable()) thread_.join();
  jobs_.clear();
}

}  // namespace halfcore
