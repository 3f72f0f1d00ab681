#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "decode/program.h"

namespace halfcore::sim {

using GlobalAddresses = std::unordered_map<std::string_view, uint64_t>;

struct Symbol {
  enum Kind : uint8_t { Register, Memory, DynamicShared, Label, LabelList };
  Kind kind = Register;
  Space space = Space::Register;
  uint8_t bytes = 0;
  int range = 0;
  uint64_t value = 0;  // a register's or label's number, or an address
  const Statement* list = nullptr;
};

// Turns one kernel into a Program. It keeps the scopes; Decoder reads single instructions.
class Builder {
 public:
  Builder(const ModuleSyntax& module, const GlobalAddresses& globals) : module_(module), globals_(globals) {}

  Program build(const Function& kernel);

  Symbol resolve(std::string_view name);
  Operand constant(uint64_t bits, int bytes);
  Operand addressOf(const Symbol& symbol, int64_t offset, int bytes);
  Operand scratchRegister(int bytes);
  bool insideCall() const { return !returnLabels_.empty(); }
  int returnLabel() const { return returnLabels_.back(); }

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, Symbol> ranges;
    uint32_t localBytesOutside = 0;
  };
  struct DynamicSharedUse {
    Operand operand;
    int64_t offset;
  };

  void addBody(const Function& function);
  void openScope(const std::vector<Statement>& statements, size_t opening);
  void declare(const Variable& variable);
  Symbol placeShared(const Variable& variable);
  Symbol resolveOutsideFunctions(std::string_view name);
  void addInstruction(const Statement& statement);
  void inlineCall(const Statement& call, const Function& callee);
  int newLabel();
  Operand newConstant(int bytes);
  void fillConstant(const Operand& operand, uint64_t bits);
  void placeDynamicShared();

  const ModuleSyntax& module_;
  const GlobalAddresses& globals_;
  Program program_;
  std::vector<Scope> scopes_;
  std::unordered_map<std::string_view, Symbol> moduleNames_;
  std::map<std::pair<uint64_t, int>, Operand> constants_;
  std::vector<DynamicSharedUse> dynamicSharedUses_;
  std::vector<int> labelPositions_;
  std::vector<int> returnLabels_;
  uint32_t registerCount_ = 0;
  uint32_t localBytes_ = 0;
  int dynamicSharedAlignment_ = 1;
};

// The bits of a literal, read as `type`.
uint64_t literalBits(const Term& literal, Type type);

}  // namespace halfcore::sim
