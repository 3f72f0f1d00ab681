#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cuda/kernels/fused/snippets.h"

namespace halfcore::cuda {

using Register = std::string;

// Writes the text of one kernel, whose only parameter is a struct.
class PtxWriter {
 public:
  enum class Type { Predicate, Bits32, Bits64 };

  // A register, a label or a number.
  struct Operand {
    Operand(std::string name) : text(std::move(name)) {}
    Operand(const char* name) : text(name) {}
    template <std::integral Integer>
    Operand(Integer number) : text(std::to_string(number)) {}

    std::string text;
  };
  using Operands = std::vector<Operand>;

  explicit PtxWriter(const Snippets& snippets) : snippets_(snippets) {}

  const Snippets& snippets() const { return snippets_; }

  Register newRegister(Type type);
  void write(const std::string& opcode, const Operands& operands = {});
  void label(const std::string& name) { body_ += name + ":\n"; }

  // These return a register that must not be written again. Asked for the same thing twice, they write it once.
  Register compute(Type type, const std::string& opcode, const Operands& operands);
  Register compute(const std::string& opcode, const Operands& operands) {
    return compute(Type::Bits32, opcode, operands);
  }
  Register paste(Type type, const std::string& snippet, const Operands& operands);
  Register argument(Type type, size_t offset);

  // A register that starts as a copy, and may be written again.
  Register variable(const Operand& start);

  // A label after code that may be skipped, or where a variable has changed: nothing computed so far is reused.
  void join(const std::string& name) {
    label(name);
    computed_.clear();
  }

  // One float, or a multiple of 4 at an address aligned for 16 bytes. `space` is "global" or "shared".
  std::vector<Register> loadFloats(const std::string& space, const Register& base, size_t count);
  void storeFloats(const std::string& space, const Register& base, const std::vector<Register>& values);

  // Jumps if the unsigned comparison, such as "lt", holds.
  void branchIf(const std::string& comparison, const Operand& a, const Operand& b, const std::string& target);

  static std::string address(const Register& base, int64_t offset = 0);
  static std::string vectorOf(std::span<const Register> registers);

  // `directives` tune the kernel, as .maxntid does.
  std::string module(const char* kernelName, size_t argumentBytes, const std::string& directives) const;

 private:
  const Snippets& snippets_;
  std::string body_;
  std::array<int, 3> registerCounts_{};  // By type.
  std::map<std::string, Register> computed_;
};

}  // namespace halfcore::cuda
