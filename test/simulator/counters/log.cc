#include "counters/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <utility>

#include "checks/fault.h"

namespace halfcore::sim {
namespace {

std::string member(const char* name, uint64_t value) { return format(R"(,"%s":%)" PRIu64, name, value); }
std::string member(const char* name, const Extent& sides) {
  return format(R"(,"%s":[%u,%u,%u])", name, sides[0], sides[1], sides[2]);
}

std::string describe(const Counters& counters) {
  const std::string members =
      member("instructions", counters.instructions) + member("matrixInstructions", counters.matrixInstructions) +
      member("matrixFlops", counters.matrixFlops) + member("globalLoadBytes", counters.globalLoads.bytes) +
      member("globalLoadSectors", counters.globalLoads.sectors) +
      member("globalStoreBytes", counters.globalStores.bytes) +
      member("globalStoreSectors", counters.globalStores.sectors) + member("loadConflicts", counters.loadConflicts) +
      member("storeConflicts", counters.storeConflicts) + member("matrixLoadConflicts", counters.matrixLoadConflicts) +
      member("asyncCopyConflicts", counters.asyncCopyConflicts);
  return R"(,"counters":{)" + members.substr(1) + "}";
}

}  // namespace

bool Log::open(const std::string& path) {
  file_ = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  return isOpen();
}

void Log::launch(const Launch& launch, const KernelFacts& facts, bool ran) const {
  if (!isOpen()) return;
  const Program& program = *launch.program;
  writeLine(format(R"("event":"launch","kernel":"%s","symbol":"%s","occupancy":%g)", program.name.c_str(),
                   facts.symbol.c_str(), facts.occupancy) +
            member("device", launch.device) + member("architecture", facts.architecture) + member("grid", launch.grid) +
            member("block", launch.block) + member("cluster", launch.cluster) +
            member("registers", launch.registersPerThread) + member("stackBytes", facts.stackBytes) +
            member("sharedBytes", program.staticSharedBytes + launch.dynamicSharedBytes) +
            member("blocksPerMultiprocessor", facts.blocksPerMultiprocessor) + (ran ? describe(launch.counters) : ""));
}

void Log::newlyRunInstructions(const Program& program) const {
  for (const Instruction& instruction : program.code) {
    if (!isOpen() || !instruction.hasRun || std::exchange(instruction.isLogged, true)) continue;
    std::string text(instruction.text);
    for (char& character : text) character = character < ' ' || character == '"' || character == '\\' ? ' ' : character;
    writeLine(format(R"("event":"instruction","text":"%s")", text.c_str()));
  }
}

void Log::graph() const {
  if (isOpen()) writeLine(R"("event":"graph")");
}

void Log::library(std::string_view ptx) const {
  if (!isOpen()) return;
  std::string members = R"("event":"library","ptx":")";
  for (const char character : ptx) {
    const bool isSpecial = character < ' ' || character == '"' || character == '\\';
    members += isSpecial ? format("\\u%04x", static_cast<unsigned char>(character)) : std::string(1, character);
  }
  writeLine(members + '"');
}

void Log::allocation(const char* call, uint64_t bytes) const {
  if (isOpen()) writeLine(format(R"("event":"malloc","call":"%s")", call) + member("bytes", bytes));
}

void Log::wait(const char* call) const {
  if (isOpen()) writeLine(format(R"("event":"wait","call":"%s")", call));
}

void Log::writeLine(const std::string& members) const {
  const std::string line = "{" + members + "}\n";
  if (write(file_, line.data(), line.size()) < 0) std::perror("halfcore simulator: HALFCORE_SIM_LOG");
}

}  // namespace halfcore::sim
