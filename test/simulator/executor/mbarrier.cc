#include "executor/mbarrier.h"

#include <cinttypes>
#include <cstring>

#include "checks/fault.h"
#include "executor/block.h"

namespace halfcore::sim {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;

}  // namespace

Mbarrier::Mbarrier(Block& block, uint32_t address, uint32_t count)
    : block_(&block), address_(address), expected_(count), pending_(count) {
  if (count == 0 || count > kMaxCount) fail(FaultKind::IllegalInstruction, "mbarrier count %u is out of range", count);
}

int Mbarrier::loadAgent() {
  if (loadAgent_ < 0) loadAgent_ = block_->cluster->addAgent(AgentKind::BulkLoads, *block_, static_cast<int>(address_));
  return loadAgent_;
}

void Mbarrier::expectBytes(int64_t bytes) {
  pendingBytes_ += bytes;
  if (pendingBytes_ > kMaxCount) fail(FaultKind::IllegalInstruction, "too many bytes expected: %s", describe().c_str());
}

void Mbarrier::arrive(Warp& warp, uint32_t count) {
  warp.release(arrivals_);
  countDown(count);
}

void Mbarrier::arriveAfterAsyncCopies(Warp& warp, uint32_t count, bool countsAsArrival) {
  if (!countsAsArrival) pending_ += count;
  warp.release(arrivals_);
  deferredArrivals_.push_back({&warp, warp.asyncCopies.groups.issued(), count});
  onChange();
}

void Mbarrier::addLoad(BulkCopy load) {
  loads_.push_back(std::move(load));
  onChange();
}

bool Mbarrier::test(Warp& warp, uint32_t parity) {
  if (phase_ % 2 == parity) completeCopies();
  if (phase_ % 2 == parity) return false;
  warp.clock.join(release_);
  return true;
}

void Mbarrier::countDown(uint32_t count) {
  if (count > pending_) {
    fail(FaultKind::Hazard, "more arrivals than the phase expects: %s", describe().c_str());
  }
  pending_ -= count;
  onChange();
  if (pending_ != 0 || pendingBytes_ != 0) return;
  if (!loads_.empty()) {
    fail(FaultKind::Hazard, "missing wait: a phase ends without expecting the bytes in flight: %s", describe().c_str());
  }
  ++phase_;
  pending_ = expected_;
  if (loadAgent_ >= 0) arrivals_.advance(loadAgent_, phase_);
  release_ = arrivals_;
}

void Mbarrier::completeCopies() {
  const uint32_t phase = phase_;
  while (!deferredArrivals_.empty() && phase == phase_) {
    const DeferredArrival arrival = deferredArrivals_.front();
    deferredArrivals_.erase(deferredArrivals_.begin());
    AsyncQueue<LaneCopies>& queue = arrival.warp->asyncCopies;
    queue.completeThrough(arrival.lastCopy, [](const LaneCopies& copies) { copies.complete(); });
    if (queue.agent >= 0) arrivals_.advance(queue.agent, arrival.lastCopy);
    countDown(arrival.count);
  }
  if (phase != phase_ || pending_ != 0 || loads_.empty()) return;
  for (const BulkCopy& load : loads_) {
    for (const BulkCopy::Piece& piece : load.pieces) {
      std::byte* destination = &block_->shared[piece.sharedAddress];
      std::memset(destination, 0, RaceDetector::kGranule);
      if (piece.global) std::memcpy(destination, piece.global, piece.bytes);
    }
    pendingBytes_ -= static_cast<int64_t>(load.pieces.size() * RaceDetector::kGranule);
  }
  loads_.clear();
  if (pendingBytes_ < 0) {
    fail(FaultKind::Hazard, "missing wait: more bytes arrive than the phase expects: %s", describe().c_str());
  }
  countDown(0);
}

void Mbarrier::onChange() {
  block_->cluster->timeouts = 0;
  block_->cluster->launch->idlePolls = 0;
  block_->wake(WarpState::AtMbarrier);
}

std::string Mbarrier::describe() const {
  return format("the mbarrier at 0x%x of cluster rank %d is in phase %u, and awaits %u of %u arrivals and %" PRId64
                " bytes",
                address_, block_->rank, phase_, pending_, expected_, pendingBytes_);
}

}  // namespace halfcore::sim
