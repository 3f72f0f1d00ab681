// The races that RaceDetector leaves out: between the lanes of a warp, and in global memory. This keeps a record of
// each word, which is slow, so it runs only under HALFCORE_SIM_ALL_RACES.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace halfcore::sim {

struct Warp;

class ThreadRaces {
 public:
  struct Use {
    int lane;
    int line;
    bool writes;
    bool strong = false;                // atomic or volatile: two such accesses do not race
    const std::byte* stored = nullptr;  // if known: threads may store one value in one place
  };

  explicit ThreadRaces(bool isGlobal) : isGlobal_(isGlobal) {}

  // `first` is where the host keeps the bytes: at most 16, aligned to their size.
  void check(const Warp& warp, const Use& use, const std::byte* first, size_t bytes);

 private:
  static constexpr size_t kWordBytes = 4;
  static constexpr size_t kPageWords = 256;

  struct Touch {
    uint32_t cluster = 0;  // its number in the launch, from 1
    uint32_t time = 0;
    uint32_t warpSyncs = 0;
    int line = 0;
    uint32_t bits = 0;  // those of the word that it covers
    uint32_t value = 0;
    int16_t agent = 0;
    uint8_t lane = 0;
    bool strong = false;
    bool hasValue = false;
  };
  // Of the earlier readers, the one least likely to be ordered before a write is kept.
  struct History {
    Touch write, read, earlierRead;
  };

  bool races(const Warp& warp, const Touch& now, const Touch& before) const;
  void checkWord(const Warp& warp, const Touch& now, bool writes, History& history) const;

  bool isGlobal_;
  std::unordered_map<uintptr_t, std::vector<History>> pages_;
};

}  // namespace halfcore::sim
