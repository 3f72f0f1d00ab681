// The card being simulated, and the other choices that the environment makes.
#pragma once

#include <cstdint>
#include <string>

namespace halfcore::sim {

constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kRegistersPerMultiprocessor = 65536;
constexpr int kDefaultSharedLimit = 48 * 1024;  // more must be dynamic and opted into
constexpr uint32_t kMaxBlockExtent[3] = {1024, 1024, 64};
constexpr uint32_t kMaxGridExtent[3] = {0x7fffffff, 65535, 65535};

struct Profile {
  const char* name;
  int capability;  // 86 for sm_86
  int sharedPerBlock;
  int sharedPerMultiprocessor;
  int threadsPerMultiprocessor;
  int blocksPerMultiprocessor;
  int memoryGiB;
  int cacheMiB;

  bool hasClusters() const { return capability >= 90; }
  int reservedSharedPerBlock() const { return sharedPerMultiprocessor - sharedPerBlock; }
  // How many such blocks fit on one multiprocessor; 0 if one does not.
  int residentBlocks(int threads, int registersPerThread, int sharedBytes) const;
};

struct Settings {
  const Profile* profile = nullptr;
  std::string problem;  // why there is no device, if there is none
  int devices = 1;
  int multiprocessors = 4;
  uint64_t seed = 1;
  uint64_t memoryBytes = 0;
  bool launchOnly = false;
  bool blockingLaunches = false;
  bool refusesPtxText = false;
  bool checksAllRaces = false;
  bool truncates = false;
  bool logsInstructions = false;
  std::string logPath;
};

Settings readSettings();

}  // namespace halfcore::sim
