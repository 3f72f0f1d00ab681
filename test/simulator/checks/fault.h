#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace halfcore::sim {

// Each kind becomes the CUDA error that a card would report, or the nearest to it.
enum class FaultKind { IllegalAddress, Misaligned, IllegalInstruction, Hazard, Deadlock, Trap, Assert, Unsupported };

// Thrown by whatever finds the fault. The scheduler adds the kernel, PTX line and thread.
struct Fault : std::exception {
  Fault(FaultKind faultKind, std::string text, int faultyLane = -1)
      : kind(faultKind), message(std::move(text)), lane(faultyLane) {}
  const char* what() const noexcept override { return message.c_str(); }

  FaultKind kind;
  std::string message;
  int lane;  // -1: the first lane that ran the instruction
};

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);
[[noreturn, gnu::format(printf, 2, 3)]] void fail(FaultKind kind, const char* pattern, ...);
[[noreturn, gnu::format(printf, 3, 4)]] void failAt(int lane, FaultKind kind, const char* pattern, ...);
[[noreturn]] void unsupported(const char* what, std::string_view name);

}  // namespace halfcore::sim
