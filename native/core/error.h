#pragma once

#include <stdexcept>
#include <string>

namespace halfcore {

// Reaches JavaScript as a HalfcoreError, with the op's name in front of the message.
class Error : public std::runtime_error {
 public:
  enum class Code { Argument, Device, Disposed, OutOfMemory, Cuda, Comm };

  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace halfcore
