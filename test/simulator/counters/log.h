#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "executor/launch.h"

namespace halfcore::sim {

struct KernelFacts {
  std::string symbol;
  int architecture = 0;  // of the PTX that was picked
  int stackBytes = 0;
  int blocksPerMultiprocessor = 0;
  double occupancy = 0;
};

// Appends one line of JSON for each launch, graph launch, allocation and host wait. Each line is one write, so
// processes can share a file, and a test can add lines of its own.
class Log {
 public:
  // False if the file cannot be opened.
  bool open(const std::string& path);
  bool isOpen() const { return file_ >= 0; }

  void launch(const Launch& launch, const KernelFacts& facts, bool ran) const;
  // A line for each instruction that has now run for the first time.
  void newlyRunInstructions(const Program& program) const;
  void graph() const;
  void library(std::string_view ptx) const;
  void allocation(const char* call, uint64_t bytes) const;
  void wait(const char* call) const;

 private:
  void writeLine(const std::string& members) const;

  int file_ = -1;
};

}  // namespace halfcore::sim
