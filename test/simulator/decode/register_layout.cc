#include "decode/passes.h"

namespace halfcore::sim {
namespace {

constexpr uint32_t kUnplaced = ~uint32_t{0};

struct Lifetime {
  int block = -1;
  int lastUse = -1;
  bool temporary = false;  // set unconditionally, and then used, within one basic block
  uint32_t offset = kUnplaced;
};

template <class Visit>
void forEachRegister(Instruction& instruction, Visit visit) {
  if (instruction.guarded && instruction.guard.bank == Operand::Registers) visit(instruction.guard);
  // Sources first: an instruction may read the register that it writes.
  for (const bool written : {false, true}) {
    for (Operand& operand : instruction.operands) {
      if (operand.bank == Operand::Registers && operand.written == written) visit(operand);
    }
  }
}

class RowAllocator {
 public:
  uint32_t allocate(int bytes, bool mayReuse) {
    std::vector<uint32_t>& free = freeList(bytes);
    if (mayReuse && !free.empty()) {
      const uint32_t offset = free.back();
      free.pop_back();
      return offset;
    }
    if (bytes != 0) return newRows(bytes == 8 ? 2 : 1);
    if (nextPredicate_ % sizeof(Row) == 0) nextPredicate_ = newRows(1);
    nextPredicate_ += sizeof(Mask);
    return nextPredicate_ - sizeof(Mask);
  }

  void release(int bytes, uint32_t offset) { freeList(bytes).push_back(offset); }
  uint32_t rows() const { return rows_; }

 private:
  // Widths never share rows: each lane must keep to its own bytes while a warp is diverged.
  std::vector<uint32_t>& freeList(int bytes) { return free_[bytes == 0 ? 0 : bytes == 8 ? 2 : 1]; }

  uint32_t newRows(uint32_t count) {
    rows_ += count;
    return (rows_ - count) * sizeof(Row);
  }

  std::vector<uint32_t> free_[3];
  uint32_t rows_ = 0;
  uint32_t nextPredicate_ = 0;
};

}  // namespace

void layOutRegisters(Program& program, uint32_t registerCount, const std::vector<bool>& pinned) {
  const std::vector<int> blockOf = findBasicBlocks(program);
  const int size = static_cast<int>(program.code.size());
  std::vector<Lifetime> lifetimes(registerCount);
  for (int pc = 0; pc < size; ++pc) {
    forEachRegister(program.code[pc], [&](const Operand& operand) {
      Lifetime& lifetime = lifetimes[operand.offset];
      if (lifetime.block < 0) {
        lifetime.block = blockOf[pc];
        lifetime.temporary = operand.written && !program.code[pc].guarded && !pinned[operand.offset];
      }
      lifetime.temporary = lifetime.temporary && lifetime.block == blockOf[pc];
      lifetime.lastUse = pc;
    });
  }

  RowAllocator allocator;
  const auto place = [&](Operand& operand) {
    Lifetime& lifetime = lifetimes[operand.offset];
    if (lifetime.offset == kUnplaced) lifetime.offset = allocator.allocate(operand.bytes, lifetime.temporary);
    operand.offset = lifetime.offset;
  };
  for (SpecialRegister& special : program.specials) place(special.operand);
  std::vector<Operand> dying;
  for (int pc = 0; pc < size; ++pc) {
    forEachRegister(program.code[pc], [&](Operand& operand) {
      Lifetime& lifetime = lifetimes[operand.offset];
      place(operand);
      if (!lifetime.temporary || lifetime.lastUse != pc) return;
      lifetime.temporary = false;
      dying.push_back(operand);
    });
    for (const Operand& operand : dying) allocator.release(operand.bytes, operand.offset);
    dying.clear();
  }
  program.registerRows = allocator.rows();
}

}  // namespace halfcore::sim
