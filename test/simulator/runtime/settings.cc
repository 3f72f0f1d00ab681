#include "runtime/settings.h"

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <cstring>

#include "checks/fault.h"
#include "decode/program.h"

namespace halfcore::sim {
namespace {

constexpr int kKiB = 1024;

// A T4, an A100, an RTX 3090, an H100 and an RTX 5090.
constexpr Profile kProfiles[] = {
    {"sm_75", 75, 64 * kKiB, 64 * kKiB, 1024, 16, 16, 4},     {"sm_80", 80, 163 * kKiB, 164 * kKiB, 2048, 32, 40, 40},
    {"sm_86", 86, 99 * kKiB, 100 * kKiB, 1536, 16, 24, 6},    {"sm_90", 90, 227 * kKiB, 228 * kKiB, 2048, 32, 80, 50},
    {"sm_120", 120, 99 * kKiB, 100 * kKiB, 1536, 24, 32, 96},
};

uint64_t readNumber(const char* variable, uint64_t fallback, uint64_t least, uint64_t most, std::string& problem) {
  const char* text = std::getenv(variable);
  if (!text || !*text) return fallback;
  char* end = nullptr;
  const uint64_t value = std::strtoull(text, &end, 10);
  if (*end == '\0' && value >= least && value <= most) return value;
  problem = format("%s is '%s', not a whole number from %" PRIu64 " to %" PRIu64, variable, text, least, most);
  return fallback;
}

}  // namespace

// Registers go to a warp in units of 256, from one of the multiprocessor's four partitions.
int Profile::residentBlocks(int threads, int registersPerThread, int sharedBytes) const {
  if (threads <= 0 || threads > kMaxThreadsPerBlock || sharedBytes > sharedPerBlock) return 0;
  const int warps = (threads + kLanes - 1) / kLanes;
  const int warpRegisters = static_cast<int>(roundUp(std::max(registersPerThread, 1) * kLanes, 256));
  const int blockShared =
      static_cast<int>(roundUp(sharedBytes + reservedSharedPerBlock(), capability < 80 ? 256 : 128));
  return std::min({blocksPerMultiprocessor, threadsPerMultiprocessor / kLanes / warps,
                   kRegistersPerMultiprocessor / 4 / warpRegisters * 4 / warps,
                   sharedPerMultiprocessor / std::max(blockShared, 1)});
}

Settings readSettings() {
  Settings settings;
  std::string& problem = settings.problem;
  const char* name = std::getenv("HALFCORE_SIM");
  for (const Profile& profile : kProfiles) {
    if (name && std::strcmp(name, profile.name) == 0) settings.profile = &profile;
  }
  if (!settings.profile) {
    problem = format("HALFCORE_SIM is '%s', not one of sm_75, sm_80, sm_86, sm_90 and sm_120", name ? name : "");
    return settings;
  }
  settings.devices = static_cast<int>(readNumber("HALFCORE_SIM_DEVICES", settings.devices, 1, 16, problem));
  settings.multiprocessors =
      static_cast<int>(readNumber("HALFCORE_SIM_SMS", settings.multiprocessors, 1, 1024, problem));
  settings.seed = readNumber("HALFCORE_SIM_SEED", settings.seed, 0, INT64_MAX, problem);
  settings.memoryBytes = readNumber("HALFCORE_SIM_MEMORY_MIB", settings.profile->memoryGiB * kKiB, 1, 1 << 20, problem)
                         << 20;
  settings.launchOnly = readNumber("HALFCORE_SIM_LAUNCH_ONLY", 0, 0, 1, problem);
  settings.blockingLaunches = readNumber("CUDA_LAUNCH_BLOCKING", 0, 0, 1, problem);
  settings.refusesPtxText = readNumber("CUDA_DISABLE_PTX_JIT", 0, 0, 1, problem);
  settings.checksAllRaces = readNumber("HALFCORE_SIM_ALL_RACES", 0, 0, 1, problem);
  settings.truncates = readNumber("HALFCORE_SIM_TRUNCATE", 0, 0, 1, problem);
  settings.logsInstructions = readNumber("HALFCORE_SIM_LOG_INSTRUCTIONS", 0, 0, 1, problem);
  if (const char* path = std::getenv("HALFCORE_SIM_LOG")) settings.logPath = path;
  return settings;
}

}  // namespace halfcore::sim
