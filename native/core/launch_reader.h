#pragma once

#include <span>

#include "core/backend.h"

namespace halfcore {

constexpr int64_t kLargestInteger = int64_t{1} << 53;

[[noreturn]] void refuseInteger(double value, int64_t low, int64_t high);

inline int64_t checkInteger(double value, int64_t low, int64_t high) {
  const bool inRange = value >= static_cast<double>(low) && value <= static_cast<double>(high);
  if (!inRange || static_cast<double>(static_cast<int64_t>(value)) != value) refuseInteger(value, low, high);
  return static_cast<int64_t>(value);
}

// The memory of a launch's operands, in their order.
class OperandSource {
 public:
  struct Memory {
    char* data;
    size_t bytes;
    WeightCopies* copies;
  };

  // Throws if there is no more.
  virtual Memory next(bool isWritten, bool keepsCopies) = 0;
  virtual bool isExhausted() const = 0;
  // Asked once all the operands have been.
  virtual Backend& backend() = 0;

 protected:
  ~OperandSource() = default;
};

// Decodes what src/launch/encode.ts wrote, checks it, and runs it.
void runLaunch(std::span<const double> numbers, OperandSource& source);

}  // namespace halfcore
