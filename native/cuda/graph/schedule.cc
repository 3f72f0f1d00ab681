#include "cuda/graph/schedule.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "cuda/kernels/common/integers.h"

namespace halfcore::cuda {
namespace {

using Role = RecordedJob::Role;

// A job that is moved holds its scratch memory for longer. Past this much, one launch more costs next to nothing.
constexpr size_t kMostBytesOfBatch = size_t{128} << 20;
constexpr size_t kBlockAlignment = 256;

// A batch runs in place of one of its jobs: copies join the first, and sums the last.
class Scheduler {
 public:
  Scheduler(const Recording& recording, std::span<const LaunchSequence::Slack> slacks)
      : steps_(recording.steps),
        slacks_(slacks),
        blocks_(recording.blocks),
        places_(steps_.size(), kUnplaced),
        owners_(blocks_.size()) {
    std::iota(owners_.begin(), owners_.end(), 0);
    schedule_.jobsAt.resize(steps_.size());
  }

  Schedule run() && {
    delayResults();
    advanceCopies();
    placeBlocks();
    return std::move(schedule_);
  }

 private:
  static constexpr int kUnplaced = -1;

  int stepCount() const { return static_cast<int>(steps_.size()); }
  const RecordedJob& jobOf(int step) const { return steps_[step].job; }
  size_t bytesOf(int step) const { return jobOf(step).block < 0 ? 0 : blocks_[jobOf(step).block].bytes; }

  bool isCopy(int step) const {
    return jobOf(step).role == Role::CopiesFirstOperand || jobOf(step).role == Role::CopiesSecondOperand;
  }

  int firstStepOf(int launch) const {
    return static_cast<int>(std::ranges::lower_bound(steps_, launch, {}, &Recording::Step::launch) - steps_.begin());
  }

  // The job must run before this step. Any later step of its own launch may read what it wrote.
  int deadlineOf(int step) const {
    const int launch = steps_[step].launch;
    const bool endsLaunch = step + 1 == firstStepOf(launch + 1);
    if (jobOf(step).role != Role::WritesResult || !endsLaunch) return step + 1;
    return std::max(step + 1, firstStepOf(slacks_[launch].resultNeededAt));
  }

  // The first step at which a copy's source is in place.
  int releaseOf(int step) const {
    const LaunchSequence::Slack& slack = slacks_[steps_[step].launch];
    const bool isSecond = jobOf(step).role == Role::CopiesSecondOperand;
    const int ready = firstStepOf(isSecond ? slack.weightsReadyAt : slack.inputReadyAt);
    int release = ready;
    for (const auto& [writer, deadline] : delayed_) {
      // The source may be an earlier product's result, and so be written later than its launch.
      if (writer < ready && deadline <= step) release = std::max(release, places_[writer] + 1);
    }
    return release;
  }

  void hold(int block, int first, int end) {
    blocks_[block].first = std::min(blocks_[block].first, first);
    blocks_[block].end = std::max(blocks_[block].end, end);
  }

  void place(int step, int at) {
    places_[step] = at;
    schedule_.jobsAt[at].push_back(step);
    if (jobOf(step).block >= 0) hold(jobOf(step).block, at, at + 1);
  }

  void delayResults() {
    struct Batch {
      std::vector<int> steps;
      int deadline = INT32_MAX;
      size_t bytes = 0;
    };
    const auto close = [&](Batch& batch) {
      for (const int step : batch.steps) {
        place(step, batch.steps.back());
        if (places_[step] != step) delayed_.emplace_back(step, deadlineOf(step));
      }
      batch = {};
    };
    std::map<RecordedJob::Launcher, Batch> open;
    for (int step = 0; step < stepCount(); ++step) {
      if (!steps_[step].isJob() || isCopy(step)) continue;
      Batch& batch = open[jobOf(step).launcher];
      if (step >= batch.deadline || batch.bytes + bytesOf(step) > kMostBytesOfBatch) close(batch);
      batch.steps.push_back(step);
      batch.deadline = std::min(batch.deadline, deadlineOf(step));
      batch.bytes += bytesOf(step);
    }
    for (auto& [launcher, batch] : open) close(batch);
  }

  // Weights are small beside a step's activations, which would double if each one's copy were kept from the forward
  // pass to the backward. That costs nothing between neighbouring products, such as a layer's two gradients.
  bool mayKeep(int block, int step) {
    if (jobOf(step).role == Role::CopiesSecondOperand) return true;
    const auto isBetween = [&](int other) { return isCopy(other) && steps_[other].launch != steps_[step].launch; };
    if (std::ranges::none_of(std::views::iota(std::min(blocks_[block].end, step), step), isBetween)) return true;
    if (keptBytes_ + bytesOf(step) > kMostBytesOfBatch) return false;
    keptBytes_ += bytesOf(step);
    return true;
  }

  void advanceCopies() {
    struct Batch {
      int place;
      size_t bytes;
    };
    std::map<RecordedJob::Launcher, Batch> latest;
    std::vector<int> made;
    for (int step = 0; step < stepCount(); ++step) {
      if (!isCopy(step)) continue;
      const RecordedJob& job = jobOf(step);
      const int release = releaseOf(step);
      const auto same = std::find_if(made.rbegin(), made.rend(), [&](int other) {
        return places_[other] >= release && std::ranges::equal(jobOf(other).key.words, job.key.words);
      });
      if (same != made.rend() && mayKeep(jobOf(*same).block, step)) {
        owners_[job.block] = jobOf(*same).block;
        hold(owners_[job.block], blocks_[job.block].first, blocks_[job.block].end);
        continue;
      }
      Batch& batch = latest.try_emplace(job.launcher, Batch{step, 0}).first->second;
      if (batch.place < release || batch.bytes + bytesOf(step) > kMostBytesOfBatch) batch = {step, 0};
      batch.bytes += bytesOf(step);
      place(step, batch.place);
      made.push_back(step);
    }
  }

  // The largest first, each at the lowest offset that is free for all of its life.
  void placeBlocks() {
    std::vector<int> order = owners_;
    std::ranges::sort(order, {}, [&](int block) { return std::pair(SIZE_MAX - blocks_[block].bytes, block); });
    order.erase(std::ranges::unique(order).begin(), order.end());
    std::vector<size_t> offsets(blocks_.size());
    std::multimap<size_t, const Recording::Block*> placed;
    for (const int index : order) {
      const Recording::Block& block = blocks_[index];
      size_t& offset = offsets[index];
      for (const auto& [start, other] : placed) {
        if (start >= offset + block.bytes) break;
        if (other->first < block.end && block.first < other->end)
          offset = std::max(offset, roundUp(start + other->bytes, kBlockAlignment));
      }
      placed.emplace(offset, &block);
      schedule_.scratchBytes = std::max(schedule_.scratchBytes, offset + block.bytes);
    }
    for (const int owner : owners_) schedule_.blockOffsets.push_back(offsets[owner]);
  }

  const std::vector<Recording::Step>& steps_;
  std::span<const LaunchSequence::Slack> slacks_;
  std::vector<Recording::Block> blocks_;
  std::vector<int> places_;                   // Where each step's job runs.
  std::vector<int> owners_;                   // For each block, itself, or the one that holds the same copy.
  std::vector<std::pair<int, int>> delayed_;  // Steps and their deadlines.
  size_t keptBytes_ = 0;                      // Of first operands' copies that wait for a later product.
  Schedule schedule_;
};

}  // namespace

Schedule schedule(const Recording& recording, std::span<const LaunchSequence::Slack> slacks) {
  return Scheduler(recording, slacks).run();
}

}  // namespace halfcore::cuda
