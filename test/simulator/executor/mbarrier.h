#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "checks/vector_clock.h"
#include "executor/async_queue.h"

namespace halfcore::sim {

struct Block;
struct Warp;

// An mbarrier object. Copies that signal it stay in flight until a wait on it could not succeed without them.
class Mbarrier {
 public:
  Mbarrier(Block& block, uint32_t address, uint32_t count);

  uint32_t phase() const { return phase_; }
  Block& block() const { return *block_; }
  bool hasCopiesInFlight() const { return !loads_.empty(); }
  // The agent whose time, in phases, stands for the bulk loads that signal this barrier.
  int loadAgent();

  void expectBytes(int64_t bytes);
  void arrive(Warp& warp, uint32_t count);
  void arriveAfterAsyncCopies(Warp& warp, uint32_t count, bool countsAsArrival);
  void addLoad(BulkCopy load);
  // Whether the phase with this parity is complete. If so, the warp now comes after everything that went into it.
  bool test(Warp& warp, uint32_t parity);
  std::string describe() const;

 private:
  struct DeferredArrival {
    Warp* warp;
    uint32_t lastCopy;
    uint32_t count;
  };

  void countDown(uint32_t count);
  void completeCopies();
  void onChange();

  Block* block_;
  uint32_t address_;
  uint32_t expected_;
  uint32_t pending_;
  int64_t pendingBytes_ = 0;
  uint32_t phase_ = 0;
  int loadAgent_ = -1;
  std::vector<BulkCopy> loads_;
  std::vector<DeferredArrival> deferredArrivals_;
  VectorClock arrivals_;
  VectorClock release_;
};

}  // namespace halfcore::sim
