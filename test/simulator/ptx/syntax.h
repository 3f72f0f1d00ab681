// PTX as written. Every string_view points into the module's text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace halfcore::sim {

enum class Space : uint8_t { Generic, Global, Shared, SharedCluster, Local, Param, Const, Register };

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat, Predicate };
  Kind kind = Bits;
  uint8_t bytes = 0;
  bool packed = false;  // two 16-bit values in 32 bits

  bool isFloating() const { return kind == Float || kind == BFloat; }
  bool isHalf() const { return isFloating() && (bytes == 2 || packed); }
  bool operator==(const Type&) const = default;
};

constexpr Type kB32{Type::Bits, 4};
constexpr Type kB64{Type::Bits, 8};
constexpr Type kF32{Type::Float, 4};
constexpr Type kF64{Type::Float, 8};
constexpr Type kPredicate{Type::Predicate, 0};

std::optional<Type> typeNamed(std::string_view name);

// An operand or an initial value.
struct Term {
  enum Kind : uint8_t { Name, Integer, Single, Double, List, Address };
  Kind kind = Integer;
  bool negated = false;
  std::string_view name;
  std::string_view pairedName;  // the p of "d|p"
  int64_t value = 0;            // a literal's bits, or the offset added to a name
  std::vector<Term> items;
};

struct Variable {
  Space space = Space::Register;
  Type type;
  std::string_view name;
  int alignment = 1;
  int64_t elements = 1;  // 0 for an array of unstated size
  int range = 0;         // the N of "%r<N>"
  std::vector<Term> initialValues;

  int64_t bytes() const { return elements * type.bytes; }
};

struct Statement {
  enum Kind : uint8_t { Instruction, Label, BranchTargets, Declaration, OpenScope, CloseScope };
  Kind kind = Instruction;
  int line = 0;
  std::string_view name;  // the opcode with its modifiers, or the label
  std::string_view text;  // an instruction from its opcode on
  std::optional<Term> guard;
  std::vector<Term> operands;
  std::vector<Variable> variables;
};

using Extent = std::array<uint32_t, 3>;

inline uint64_t volume(const Extent& extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

// A kernel or device function. Its body is parsed only when it is first needed.
struct Function {
  std::string_view name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<Extent> maxThreads;
  std::optional<Extent> requiredThreads;
  std::optional<Extent> requiredCluster;
  std::string_view body;  // empty for a prototype
  int bodyLine = 0;
};

struct ModuleSyntax {
  std::vector<Variable> variables;
  std::vector<Function> functions;

  const Function* findFunction(std::string_view name) const;
  const Variable* findVariable(std::string_view name) const;
};

ModuleSyntax parseModule(std::string_view text);
std::vector<Statement> parseBody(const Function& function);

}  // namespace halfcore::sim
