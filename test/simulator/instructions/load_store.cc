// ld and st. The operands are the vector's members, then the address.
#include "instructions/families.h"
#include "instructions/lanewise.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

constexpr uint8_t kStrong = 1;

template <class T, class Word>
void gather(Word* __restrict destination, const LanePointers& pointers, size_t offset, Mask mask) {
  const auto load = [&](int lane) {
    T value;
    std::memcpy(&value, pointers[lane] + offset, sizeof value);
    destination[lane] = static_cast<Word>(value);  // NOLINT(bugprone-signed-char-misuse): ld.s8 extends the sign
  };
  if (mask == kAllLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) load(lane);
  } else {
    for (const int lane : Lanes(mask)) load(lane);
  }
}

template <class T>
void runLoad(Warp& warp, const Instruction& instruction, Mask mask) {
  const Access access{Access::Load, instruction.space, instruction.count * static_cast<int>(sizeof(T)),
                      instruction.flags == kStrong};
  LanePointers pointers;
  resolveLanes(warp, instruction, instruction.operands.back(), mask, access, pointers);
  for (int member = 0; member < instruction.count; ++member) {
    const Operand& operand = instruction.operands[member];
    if (operand.bytes == 8) {
      gather<T>(warp.values<uint64_t>(operand), pointers, member * sizeof(T), mask);
    } else {
      gather<T>(warp.values<uint32_t>(operand), pointers, member * sizeof(T), mask);
    }
  }
  if (access.strong) warp.poll();
}

// The commonest load of all: one value for every lane, at a place known when the kernel is decoded.
template <class T>
void runLoadParameter(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint64_t offset = warp.scalar(instruction.operands.back(), 0);
  const std::vector<std::byte>& parameters = warp.launch->parameters;
  if (offset >= parameters.size() || offset + instruction.count * sizeof(T) > parameters.size()) {
    return runLoad<T>(warp, instruction, mask);  // which reports the fault
  }
  for (int member = 0; member < instruction.count; ++member) {
    T value;
    std::memcpy(&value, &parameters[offset + member * sizeof(T)], sizeof value);
    alignas(64) uint64_t values[kLanes];
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    for (uint64_t& each : values) each = static_cast<uint64_t>(value);
    writeWide(warp, instruction.operands[member], values, mask);
  }
}

template <class T, int kCount>
void runStore(Warp& warp, const Instruction& instruction, Mask mask) {
  constexpr int kBytes = kCount * sizeof(T);
  alignas(64) LaneBytes staged;
  for (int member = 0; member < kCount; ++member) {
    alignas(64) uint64_t values[kLanes];
    readWide(warp, instruction.operands[member], values);
    for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&staged[lane][member * sizeof(T)], &values[lane], sizeof(T));
  }
  LanePointers pointers;
  resolveLanes(warp, instruction, instruction.operands.back(), mask,
               {Access::Store, instruction.space, kBytes, instruction.flags == kStrong, &staged}, pointers);
  for (const int lane : Lanes(mask)) std::memcpy(pointers[lane], staged[lane], kBytes);
}

template <class Choose>
Handler byMemoryType(Type type, Choose choose) {
  if (type.bytes == 1) return type.kind == Type::Signed ? choose(int8_t{}) : choose(uint8_t{});
  return byIntegerType(type, choose);
}

void takeModifiers(Decoder& decoder, const Term& address, size_t members) {
  Instruction& instruction = decoder.instruction;
  instruction.flags = decoder.takeMemoryOrder() ? kStrong : 0;
  takeCacheHints(decoder);
  decoder.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take("nc");
  instruction.count = 1 << (decoder.takeOneOf({"v2", "v4"}) + 1);
  instruction.type = decoder.takeType();
  instruction.space = decoder.takeSpace();
  // A device function's parameters are kept in local memory.
  if (instruction.space == Space::Param && (decoder.insideCall() || decoder.spaceOf(address) == Space::Local)) {
    instruction.space = Space::Local;
  }
  if (members != static_cast<size_t>(instruction.count) ||
      instruction.count * instruction.type.bytes > kMaxAccessBytes) {
    unsupported("vector in", decoder.opcode());
  }
}

void decodeLoad(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const std::vector<Term> members = decoder.elements(0);
  takeModifiers(decoder, decoder.term(1), members.size());
  for (const Term& member : members) decoder.write(member);
  decoder.readAddress(decoder.term(1));
  const bool fixed = instruction.space == Space::Param && instruction.operands.back().bank == Operand::Constants;
  instruction.run =
      byMemoryType(instruction.type, [=]<class T>(T) -> Handler { return fixed ? runLoadParameter<T> : runLoad<T>; });
}

void decodeStore(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const std::vector<Term> members = decoder.elements(1);
  takeModifiers(decoder, decoder.term(0), members.size());
  for (const Term& member : members) decoder.read(member, instruction.type);
  decoder.readAddress(decoder.term(0));
  instruction.run = byMemoryType(instruction.type, [&]<class T>(T) -> Handler {
    using Bits = std::make_unsigned_t<T>;
    if (instruction.count < 4) return instruction.count == 1 ? runStore<Bits, 1> : runStore<Bits, 2>;
    if constexpr (sizeof(T) < 8) return runStore<Bits, 4>;
    return nullptr;
  });
}

void decodePrefetch(Decoder& decoder) {
  decoder.takeSpace();
  takeCacheHints(decoder);
  decoder.takeOneOf({"L1", "L2", "tensormap"});
  decoder.instruction.run = doNothing;
}

}  // namespace

bool takeCacheHints(Decoder& decoder) {
  const bool hasPolicy = decoder.take("L2::cache_hint");
  while (!decoder.takeStartingWith("L1::").empty() || !decoder.takeStartingWith("L2::").empty()) continue;
  return hasPolicy;
}

Opcodes loadStoreOpcodes() {
  return {{"ld", decodeLoad}, {"ldu", decodeLoad}, {"st", decodeStore}, {"prefetch", decodePrefetch}};
}

}  // namespace halfcore::sim
