// Branches, exits, and the two functions that the driver supplies: assert and printf.
#include <cstdio>
#include <cstring>

#include "instructions/families.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

void runBranch(Warp& warp, const Instruction& instruction, Mask mask) { warp.branch(mask, instruction.targets[0]); }

void runIndexedBranch(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint32_t* indices = warp.values<uint32_t>(instruction.operands[0]);
  for (const int lane : Lanes(mask)) {
    if (indices[lane] >= instruction.targets.size())
      failAt(lane, FaultKind::IllegalInstruction, "brx.idx is out of range");
  }
  while (mask != 0) {
    const uint32_t index = indices[firstLane(mask)];
    Mask taken = 0;
    for (const int lane : Lanes(mask)) taken |= Mask{indices[lane] == index} << lane;
    warp.branch(taken, instruction.targets[index]);
    mask &= ~taken;
  }
}

void runExit(Warp& warp, const Instruction&, Mask mask) { warp.exit(mask); }
void runTrap(Warp&, const Instruction&, Mask mask) { failAt(firstLane(mask), FaultKind::Trap, "trap"); }
void runSleep(Warp& warp, const Instruction&, Mask) { warp.turnOver = true; }

void decodeBranch(Decoder& decoder) {
  decoder.take("uni");
  const bool indexed = decoder.take("idx");
  if (indexed) decoder.read(decoder.term(0), kB32);
  decoder.branchTo(decoder.term(indexed));
  decoder.instruction.role = Role::Branch;
  decoder.instruction.run = indexed ? runIndexedBranch : runBranch;
}

void decodeReturn(Decoder& decoder) {
  decoder.take("uni");
  const bool toCaller = decoder.opcode() == "ret" && decoder.branchToCaller();
  decoder.instruction.role = toCaller ? Role::Branch : Role::Exit;
  decoder.instruction.run = toCaller ? runBranch : runExit;
}

// Reads one thread's memory for assert and printf, whose arguments are generic addresses.
class ArgumentReader {
 public:
  ArgumentReader(Warp& warp, const Instruction& instruction, int lane)
      : warp_(warp), instruction_(instruction), lane_(lane) {}

  uint64_t argument(int index, int bytes = 8) const {
    return load(windowOf(Space::Local) + warp_.scalar(instruction_.operands[index], 0), bytes);
  }

  uint64_t load(uint64_t address, int bytes) const {
    const uint64_t localBytes = warp_.launch->program->localBytes;
    const uint64_t offset = address - windowOf(Space::Local);
    const bool isLocal = offset < localBytes && offset + bytes <= localBytes;
    uint64_t value = 0;
    std::memcpy(&value,
                isLocal ? &warp_.local[lane_ * localBytes + offset]
                        : locateGlobal(warp_, instruction_, lane_, address, bytes, 1),
                bytes);
    return value;
  }

  std::string text(uint64_t address) const {
    std::string characters;
    while (const uint64_t character = load(address++, 1)) characters += static_cast<char>(character);
    return characters;
  }

 private:
  Warp& warp_;
  const Instruction& instruction_;
  int lane_;
};

void runAssertFail(Warp& warp, const Instruction& instruction, Mask mask) {
  const ArgumentReader reader(warp, instruction, firstLane(mask));
  failAt(firstLane(mask), FaultKind::Assert, "assertion '%s' failed at %s:%d", reader.text(reader.argument(0)).c_str(),
         reader.text(reader.argument(1)).c_str(), static_cast<int>(reader.argument(2, 4)));
}

std::string expand(const ArgumentReader& reader) {
  const std::string pattern = reader.text(reader.argument(0));
  uint64_t next = reader.argument(1);
  std::string output;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t end = pattern[at] == '%' ? pattern.find_first_not_of("-+ #0123456789.hl", at + 1) : std::string::npos;
    if (end == std::string::npos || pattern[end] == '%') {
      output += pattern[at];
      if (end != std::string::npos) at = end;
      continue;
    }
    const std::string conversion = pattern.substr(at, end - at + 1);
    const bool isFloat = std::strchr("aAeEfFgG", pattern[end]);
    if (!isFloat && !std::strchr("cdiouxXps", pattern[end])) unsupported("printf conversion", conversion);
    const int bytes = isFloat || conversion.find_first_of("lps") != std::string::npos ? 8 : 4;
    next = roundUp(next, bytes) + bytes;
    const uint64_t value = reader.load(next - bytes, bytes);
    output += isFloat               ? format(conversion.c_str(), __builtin_bit_cast(double, value))
              : pattern[end] == 's' ? format(conversion.c_str(), reader.text(value).c_str())
                                    : format(conversion.c_str(), value);
    at = end;
  }
  return output;
}

void runPrint(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) std::fputs(expand(ArgumentReader(warp, instruction, lane)).c_str(), stdout);
  std::fflush(stdout);
}

// Calls of functions with a body never come here: Builder inlines them.
void decodeCall(Decoder& decoder) {
  decoder.take("uni");
  const int callee = decoder.term(0).kind == Term::List;
  const std::string_view name = decoder.term(callee).name;
  if (name != "__assertfail" && name != "vprintf") unsupported("call of", name);
  for (const Term& argument : decoder.term(callee + 1).items) decoder.read(argument, kB64);
  decoder.instruction.run = name == "vprintf" ? runPrint : runAssertFail;
}

// Launches on a stream never overlap here, so a dependent launch has nothing to wait for or allow.
void decodeGridDependency(Decoder& decoder) {
  decoder.requireOneOf({"wait", "launch_dependents"});
  decoder.instruction.run = doNothing;
}

void decodeTrap(Decoder& decoder) { decoder.instruction.run = runTrap; }

void decodeSleep(Decoder& decoder) {
  decoder.require("u32");
  decoder.instruction.run = runSleep;
}

}  // namespace

void doNothing(Warp&, const Instruction&, Mask) {}

Opcodes controlOpcodes() {
  return {{"bra", decodeBranch},  {"brx", decodeBranch},      {"ret", decodeReturn},
          {"exit", decodeReturn}, {"call", decodeCall},       {"trap", decodeTrap},
          {"brkpt", decodeTrap},  {"nanosleep", decodeSleep}, {"griddepcontrol", decodeGridDependency}};
}

}  // namespace halfcore::sim
