// Pure decisions about a recording: which jobs share a launch, and where its scratch memory lies.
#pragma once

#include "core/graph.h"
#include "cuda/graph/recorder.h"

namespace halfcore::cuda {

struct Schedule {
  // For each step, the steps whose jobs are launched in its place. Empty if its own job runs elsewhere, or need not.
  std::vector<std::vector<int>> jobsAt;
  std::vector<size_t> blockOffsets;
  size_t scratchBytes = 0;
};

// `slacks` has an entry for each launch.
Schedule schedule(const Recording& recording, std::span<const LaunchSequence::Slack> slacks);

}  // namespace halfcore::cuda
