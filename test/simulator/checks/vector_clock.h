#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace halfcore::sim {

// Whatever touches shared memory on its own schedule. Agents are numbered within a cluster.
enum class AgentKind : uint8_t { Warp, AsyncCopies, BulkLoads, BulkStores, Wgmma };

struct Agent {
  AgentKind kind;
  int block;  // rank in the cluster
  int index;  // of the warp or warpgroup; for bulk loads, their mbarrier's address
};

// For each agent, how much of its work is known to have happened before now.
class VectorClock {
 public:
  uint32_t ordered(int agent) const { return entry(agent).ordered; }
  // The part of that which a fence.proxy.async has also shown to wgmma and TMA.
  uint32_t fenced(int agent) const { return entry(agent).fenced; }

  void advance(int agent, uint32_t time);
  void fence();
  void join(const VectorClock& other);
  // Keeps only what both know.
  void meet(const VectorClock& other);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    uint32_t ordered = 0;
    uint32_t fenced = 0;
  };

  Entry entry(int agent) const { return static_cast<size_t>(agent) < entries_.size() ? entries_[agent] : Entry{}; }

  std::vector<Entry> entries_;
};

}  // namespace halfcore::sim
