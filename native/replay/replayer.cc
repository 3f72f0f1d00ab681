#include "replay/replayer.h"

#include <algorithm>
#include <set>

#include "core/error.h"

namespace halfcore {
namespace {

constexpr size_t kMostCaptures = 4;

class SegmentLaunches final : public LaunchSequence {
 public:
  SegmentLaunches(Program& program, int first, int end, std::shared_ptr<Buffer>& scratch)
      : program_(program), first_(first), end_(end), scratch_(scratch) {}

  int count() const override { return end_ - first_; }
  void dispatch(int launch) override { program_.dispatch(first_ + launch, false); }

  Slack slack(int launch) const override {
    const Slack whole = program_.code()->launches[first_ + launch].slack;
    const auto inside = [&](int at) { return std::clamp(at, first_, end_) - first_; };
    return {inside(whole.inputReadyAt), inside(whole.weightsReadyAt), inside(whole.resultNeededAt)};
  }

  void* scratch(size_t bytes) override {
    scratch_ = program_.arena().scratch(bytes);
    return scratch_->data();
  }

 private:
  Program& program_;
  int first_, end_;
  std::shared_ptr<Buffer>& scratch_;
};

}  // namespace

void Replayer::add(int64_t id, std::span<const double> description) {
  entries_.emplace(id, Entry{Program(device_, arena_, description), {}});
}

void Replayer::remove(int64_t id) { entries_.erase(id); }

Replayer::Entry& Replayer::entry(int64_t id) {
  const auto found = entries_.find(id);
  require(found != entries_.end(), "there is no such program");
  return found->second;
}

bool Replayer::begin(int64_t id, std::span<const int32_t> refilled) {
  const size_t bytes = program(id).arenaBytes();
  const std::vector<Program::Slot>& slots = program(id).slots();
  std::vector<std::pair<std::shared_ptr<Buffer>, size_t>> windows;
  for (const int32_t index : refilled) {
    const Program::Slot& slot = slots[checkInteger(index, 0, std::ssize(slots) - 1)];
    require(windows.emplace_back(slot.lastWindow.lock(), slot.arenaOffset).first != nullptr, "the slot has no window");
  }
  const bool refills = std::ranges::all_of(windows, [](const auto& window) { return window.first->canMove(); });
  if (!refills) windows.clear();
  for (const auto& [window, offset] : windows) arena_.vacate(*window);
  if (bytes > arena_.bytes()) dropGraphs();
  arena_.clear(bytes);
  for (const auto& [window, offset] : windows) arena_.show(window, offset);

  const bool isShared = arena_.isInUse();  // With a background job.
  running_ = std::make_unique<Pins>();
  const Buffer& memory = running_->add(arena_.memory());
  if (device_.diagnostics().poison && bytes > 0 && !isShared) device_.backend().fillBytes(memory.data(), 0xFF, bytes);
  return refills;
}

Replayer::Segment& Replayer::segmentOf(Entry& entry, int first, int end) {
  const auto [found, isNew] = entry.segments.try_emplace(first);
  if (!isNew) return found->second;
  std::set<int> bound;
  for (int launch = first; launch < end; ++launch) {
    for (const int slot : entry.program.code()->launches[launch].slots) {
      if (entry.program.slots()[slot].isBound) bound.insert(slot);
    }
  }
  found->second.boundSlots.assign(bound.begin(), bound.end());
  found->second.credit = kMostCaptures;
  return found->second;
}

Graph* Replayer::graphFor(Entry& entry, int first, int end) {
  // Tuning times plans, and a request overrules them, both as each launch is dispatched.
  const PlanRequest request = device_.planRequest();
  if (!hasGraphs_ || device_.tunedPlans().isTuning || *request.name != 0 || request.multiprocessors != 0) {
    return nullptr;
  }
  Program& program = entry.program;
  Segment& segment = segmentOf(entry, first, end);
  std::vector<const void*> addresses = {arena_.memory()->data()};
  addresses.reserve(1 + segment.boundSlots.size());
  for (const int index : segment.boundSlots) {
    const auto [buffer, offset] = program.locate(program.slots()[index]);
    if (program.slots()[index].isWritten) buffer->noteWrite();
    addresses.push_back(buffer->data() + offset);
  }
  const bool isRepeat = addresses == segment.lastAddresses;
  if (!isRepeat) segment.lastAddresses = addresses;

  std::vector<Capture>& captures = segment.captures;
  if (const auto found = std::ranges::find(captures, addresses, &Capture::addresses); found != captures.end()) {
    std::rotate(found, found + 1, captures.end());
    return captures.back().graph.get();
  }
  // A capture costs many runs, so addresses that keep changing are served launch by launch.
  if (!isRepeat && segment.credit == 0) return nullptr;
  if (!isRepeat) --segment.credit;

  Pins pins;
  for (const int index : segment.boundSlots) pins.add(program.locate(program.slots()[index]).first);
  Capture capture{std::move(addresses), nullptr, nullptr};
  SegmentLaunches launches(program, first, end, capture.scratch);
  capture.graph = device_.backend().capture(launches);
  if (!capture.graph && !hasCaptured_) {
    hasGraphs_ = false;
    return nullptr;
  }
  hasCaptured_ = true;
  arena_.keepAddresses();
  if (captures.size() == kMostCaptures) captures.erase(captures.begin());
  return captures.emplace_back(std::move(capture)).graph.get();
}

Replayer::Entry& Replayer::begunEntry(int64_t id) {
  Entry& found = entry(id);
  require(running_ && found.program.arenaBytes() <= arena_.bytes(), "the replay has not begun");
  return found;
}

void Replayer::prepare(int64_t id, int first, int end) {
  Entry& found = begunEntry(id);
  if (segmentOf(found, first, end).captures.empty()) graphFor(found, first, end);
}

void Replayer::run(int64_t id, int first, int end, int only) {
  Entry& found = begunEntry(id);
  if (only <= first) graphOfRun_ = graphFor(found, first, end);
  Graph* graph = graphOfRun_;
  if (graph != nullptr && only < 0) {
    if (device_.diagnostics().tracing) graph->noteKernels();
    return graph->run();
  }
  for (int launch = only < 0 ? first : only; launch < (only < 0 ? end : only + 1); ++launch) {
    if (graph != nullptr) {
      graph->runLaunch(launch - first);
    } else {
      found.program.dispatch(launch, true);
    }
  }
}

void Replayer::dropGraphs() {
  graphOfRun_ = nullptr;
  for (auto& [id, entry] : entries_) entry.segments.clear();
}

void Replayer::releaseMemory() {
  if (arena_.bytes() == 0 || arena_.isInUse()) return;
  dropGraphs();
  arena_.release();
}

}  // namespace halfcore
