#include "replay/program.h"

#include "core/error.h"

namespace halfcore {
namespace {

class DescriptionReader {
 public:
  explicit DescriptionReader(std::span<const double> numbers) : numbers_(numbers) {}

  int64_t integer(int64_t low, int64_t high) { return checkInteger(take(1).front(), low, high); }
  int index(int64_t count) { return static_cast<int>(integer(0, count - 1)); }
  // Each entry of a list takes at least one number.
  int64_t length() { return integer(0, std::ssize(numbers_)); }

  std::span<const double> take(size_t count) {
    require(count <= numbers_.size(), "the program's description is cut short");
    const std::span<const double> taken = numbers_.first(count);
    numbers_ = numbers_.subspan(count);
    return taken;
  }

 private:
  std::span<const double> numbers_;
};

class SlotOperands final : public OperandSource {
 public:
  SlotOperands(Program& program, std::span<const int> slots, bool usesCopies)
      : program_(program), slots_(slots), usesCopies_(usesCopies) {}

  Memory next(bool isWritten, bool keepsCopies) override {
    require(!slots_.empty(), "the launch has fewer slots than its family reads");
    const Program::Slot& slot = program_.slots()[slots_.front()];
    slots_ = slots_.subspan(1);
    if (!slot.isBound) return {program_.arena().memory()->data() + slot.arenaOffset, slot.bytes, nullptr};
    auto [found, offset] = program_.locate(slot);
    Buffer& buffer = pins_.add(std::move(found));
    if (isWritten) buffer.noteWrite();
    return {buffer.data() + offset, slot.bytes, keepsCopies && usesCopies_ ? &copies_.of(buffer) : nullptr};
  }

  bool isExhausted() const override { return slots_.empty(); }
  Backend& backend() override { return program_.device().backend(); }

 private:
  Program& program_;
  std::span<const int> slots_;
  bool usesCopies_;
  Pins pins_;
  LaunchCopies copies_;
};

}  // namespace

Program::Program(Device& device, Arena& arena, std::span<const double> description) : device_(device), arena_(arena) {
  auto code = std::make_shared<Code>();
  code->numbers.assign(description.begin(), description.end());
  DescriptionReader reader(code->numbers);
  const int64_t arenaBytes = reader.integer(0, kLargestInteger);
  arenaBytes_ = arenaBytes;
  slots_.resize(reader.length());
  for (Slot& slot : slots_) {
    slot.arenaOffset = reader.integer(-1, arenaBytes);
    slot.isBound = slot.arenaOffset < 0;
    slot.bytes = reader.integer(1, slot.isBound ? kLargestInteger : arenaBytes - slot.arenaOffset);
    slot.isWritten = reader.integer(0, 1) != 0;
  }
  const int64_t count = reader.length();
  code->launches.resize(count);
  for (Launch& launch : code->launches) {
    launch.slack.inputReadyAt = reader.index(count);
    launch.slack.weightsReadyAt = reader.index(count);
    launch.slack.resultNeededAt = reader.index(count + 1);
    launch.slots.resize(reader.length());
    for (int& slot : launch.slots) slot = reader.index(std::ssize(slots_));
    launch.numbers = reader.take(reader.length());
  }
  code_ = std::move(code);
}

void Program::bind(int index, const std::shared_ptr<Buffer>& buffer, size_t offset) {
  Slot& slot = slots_[index];
  const bool fits =
      buffer && &buffer->device() == &device_ && offset <= buffer->bytes() && slot.bytes <= buffer->bytes() - offset;
  require(buffer ? fits : slot.arenaOffset >= 0, "the buffer does not suit its slot");
  slot.isBound = buffer != nullptr;
  slot.binding = buffer;
  slot.bindingOffset = offset;
  slot.backgroundCopies.reset();
}

std::pair<std::shared_ptr<Buffer>, size_t> Program::locate(const Slot& slot) const {
  if (!slot.isBound) return {arena_.memory(), slot.arenaOffset};
  std::shared_ptr<Buffer> buffer = slot.binding.lock();
  if (!buffer) throw Error(Error::Code::Disposed, "the buffer has been freed");
  return {std::move(buffer), slot.bindingOffset};
}

void Program::dispatch(int index, bool usesCopies) {
  const Launch& launch = code_->launches[index];
  lastDispatched_ = index;
  SlotOperands operands(*this, launch.slots, usesCopies);
  runLaunch(launch.numbers, operands);
}

}  // namespace halfcore
