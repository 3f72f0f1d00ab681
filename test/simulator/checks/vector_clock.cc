#include "checks/vector_clock.h"

#include <algorithm>

namespace halfcore::sim {

void VectorClock::advance(int agent, uint32_t time) {
  if (entries_.size() <= static_cast<size_t>(agent)) entries_.resize(agent + 1);
  entries_[agent].ordered = std::max(entries_[agent].ordered, time);
}

void VectorClock::fence() {
  for (Entry& entry : entries_) entry.fenced = entry.ordered;
}

void VectorClock::join(const VectorClock& other) {
  if (entries_.size() < other.entries_.size()) entries_.resize(other.entries_.size());
  for (size_t agent = 0; agent < other.entries_.size(); ++agent) {
    entries_[agent].ordered = std::max(entries_[agent].ordered, other.entries_[agent].ordered);
    entries_[agent].fenced = std::max(entries_[agent].fenced, other.entries_[agent].fenced);
  }
}

void VectorClock::meet(const VectorClock& other) {
  if (entries_.size() > other.entries_.size()) entries_.resize(other.entries_.size());
  for (size_t agent = 0; agent < entries_.size(); ++agent) {
    entries_[agent].ordered = std::min(entries_[agent].ordered, other.entries_[agent].ordered);
    entries_[agent].fenced = std::min(entries_[agent].fenced, other.entries_[agent].fenced);
  }
}

}  // namespace halfcore::sim
