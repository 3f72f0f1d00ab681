// A kernel decoded for execution: calls inlined, names resolved, and a handler chosen for each instruction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/syntax.h"

namespace halfcore::sim {

constexpr int kLanes = 32;
using Mask = uint32_t;  // one bit a lane
constexpr Mask kAllLanes = ~Mask{0};

// A value for every lane: 32 words side by side, 32 double words for a 64-bit value, or one Mask for a predicate.
struct Operand {
  enum Bank : uint8_t { Registers, Constants };
  uint32_t offset = 0;       // into the bank; a register's number until layOutRegisters has run
  int32_t displacement = 0;  // added to an address
  Bank bank = Registers;
  uint8_t bytes = 0;  // 0 for a predicate
  bool negated = false;
  bool written = false;
};

struct Warp;
struct Instruction;
struct Allocation;
using Handler = void (*)(Warp&, const Instruction&, Mask);

// The lanes that must reach an instruction before any of them runs it.
enum class Convergence : uint8_t { None, Members /* the mask in the last operand */, WholeWarp };

enum class Role : uint8_t { Ordinary, Move, Branch, Exit, WarpSync, WarpgroupMatrix };

struct Instruction {
  Handler run = nullptr;
  std::vector<Operand> operands;
  Operand guard;
  bool guarded = false;
  Convergence convergence = Convergence::None;
  Role role = Role::Ordinary;
  Space space = Space::Generic;
  int rank = 0;  // of a diverged warp's paths, the one at the lowest rank runs first
  int line = 0;
  std::string_view text;
  mutable bool hasRun = false;
  mutable bool isLogged = false;

  // Modifiers, which each family of instructions gives its own meaning.
  Type type;
  Type sourceType;
  uint8_t flags = 0;
  uint8_t mode = 0;
  int count = 0;

  Handler inner = nullptr;    // what `run` wraps, where it only sets a rounding mode
  Handler checked = nullptr;  // what `run` wraps, where it first checks the use of wgmma registers
  std::vector<int> targets;
  mutable Allocation* lastAllocation = nullptr;  // most global accesses hit the same one as last time
};

enum class Special : uint8_t {
  ThreadIndex,
  BlockExtent,
  BlockIndex,
  GridExtent,
  ClusterIndex,
  ClusterCount,
  IndexInCluster,
  ClusterExtent,
  RankInCluster,
  BlocksInCluster,
  Lane,
  WarpIndex,
  LanesEqual,
  LanesBelow,
  LanesAtOrBelow,
  LanesAbove,
  LanesAtOrAbove,
  DynamicSharedBytes,
};

struct SpecialRegister {
  Special kind;
  int axis;
  Operand operand;
};

struct ParameterSlot {
  uint32_t offset;
  uint32_t bytes;
};

struct alignas(64) Row {
  uint32_t words[kLanes];
};

// Shared addresses start here, as on cards that keep the first KiB for the system.
constexpr uint32_t kSharedBase = 1024;

struct Program {
  std::string name;  // demangled
  std::vector<Instruction> code;
  std::vector<Row> constants;
  std::vector<SpecialRegister> specials;
  std::vector<ParameterSlot> parameters;
  uint32_t parameterBytes = 0;
  uint32_t registerRows = 0;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;    // with the padding that aligns the dynamic part
  bool asyncCopiesNeedFence = true;  // before wgmma or TMA reads what a cp.async wrote
};

constexpr uint64_t roundUp(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

}  // namespace halfcore::sim
