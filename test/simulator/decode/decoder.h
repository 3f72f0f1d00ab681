#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "checks/fault.h"
#include "decode/program.h"

namespace halfcore::sim {

class Builder;

// Reads one statement. An opcode's decode function takes the modifiers that it understands and lists the operands in
// the order that its handler wants. A modifier that nothing takes is an error, so none is ever ignored by accident.
class Decoder {
 public:
  Decoder(Builder& builder, const Statement& statement);
  Instruction decode();

  std::string_view opcode() const { return opcode_; }
  bool take(std::string_view modifier);
  void require(std::string_view modifier);
  // The position in `choices` of the one that is present, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  int requireOneOf(std::initializer_list<std::string_view> choices);
  std::string_view takeStartingWith(std::string_view prefix);
  Type takeType();
  Space takeSpace();
  // Takes .relaxed, .acquire, .gpu and the like. Says whether they make the access a strong one.
  bool takeMemoryOrder();

  int termCount() const { return static_cast<int>(statement_.operands.size()); }
  const Term& term(int index) const;
  int64_t literal(int index) const;
  // The members of a vector operand, or a scalar operand alone.
  std::vector<Term> elements(int index) const;

  void write(const Term& term, int sinkBytes = 8);
  void writePaired(const Term& term);
  void read(const Term& term, Type type);
  void readConstant(uint64_t bits, Type type);
  void readAddress(const Term& term);
  // Operand 0 is written and operands 1 to `sources` are read as `type`.
  void writeAndRead(int sources, Type type);
  void branchTo(const Term& label);
  bool branchToCaller();
  // The state space of the variable that a term names; Space::Register for anything else.
  Space spaceOf(const Term& term);
  bool insideCall() const;

  Instruction instruction;

 private:
  Builder& builder_;
  const Statement& statement_;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
};

struct Opcode {
  enum Domain : uint8_t { Any, Integers, Floats, Approximate };  // by .approx or .full, else by the last type
  std::string_view name;
  void (*decode)(Decoder&);
  Domain domain = Any;
};

using Opcodes = std::vector<Opcode>;

// One for each file under instructions/.
Opcodes approximateOpcodes();
Opcodes asyncCopyOpcodes();
Opcodes atomicOpcodes();
Opcodes barrierOpcodes();
Opcodes bitOpcodes();
Opcodes compareOpcodes();
Opcodes controlOpcodes();
Opcodes convertOpcodes();
Opcodes floatOpcodes();
Opcodes integerOpcodes();
Opcodes loadStoreOpcodes();
Opcodes matrixOpcodes();
Opcodes mbarrierOpcodes();
Opcodes moveOpcodes();
Opcodes warpOpcodes();
Opcodes wgmmaOpcodes();

}  // namespace halfcore::sim
