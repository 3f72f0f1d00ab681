#pragma once

#include <memory>

#include "core/graph.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// See Backend::capture.
std::unique_ptr<Graph> captureGraph(CudaContext& context, LaunchSequence& launches);

}  // namespace halfcore::cuda
