#pragma once

#include <cstdint>

#include "decode/program.h"

namespace halfcore::sim {

// What one warp instruction asks for counts once: a byte or sector that several of its lanes share is one.
struct Traffic {
  uint64_t bytes = 0;
  uint64_t sectors = 0;

  void addLanes(const uint64_t* addresses, Mask mask, int bytesPerLane);
  void addRange(uint64_t address, uint64_t length);
};

struct Counters {
  uint64_t instructions = 0;        // of warps, matrix instructions included
  uint64_t matrixInstructions = 0;  // an mma counts once a warp, a wgmma once a warpgroup
  uint64_t matrixFlops = 0;
  Traffic globalLoads;
  Traffic globalStores;
  // Passes through the banks beyond the fewest that the access's width allows.
  uint64_t loadConflicts = 0;
  uint64_t storeConflicts = 0;  // stmatrix and atomics included
  uint64_t matrixLoadConflicts = 0;
  uint64_t asyncCopyConflicts = 0;
};

int countBankConflicts(const uint64_t* addresses, Mask mask, int bytesPerLane);

}  // namespace halfcore::sim
