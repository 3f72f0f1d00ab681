#pragma once

#include "core/families/map.h"
#include "cuda/context.h"

namespace halfcore::cuda {

// Runs a map as a fused program of one instruction. Returns false, and queues nothing, if there can be no such kernel.
bool tryMapGenerated(CudaContext& context, const MapParams& map);

}  // namespace halfcore::cuda
