#include <algorithm>

#include "decode/passes.h"

namespace halfcore::sim {
namespace {

bool endsBlock(const Instruction& instruction) {
  return instruction.role == Role::Branch || instruction.role == Role::Exit;
}

// Sorts the strongly connected components topologically, then sorts within each one with its entry taken out.
class BlockOrder {
 public:
  explicit BlockOrder(const std::vector<std::vector<int>>& successors)
      : successors_(successors), visitedAt_(successors.size(), kUnvisited) {
    visit(0, reversed_);
  }

  const std::vector<int>& reversed() const { return reversed_; }

 private:
  static constexpr int kUnvisited = 0;
  static constexpr int kPlaced = 1 << 30;

  // Returns the earliest visit that `block` can reach among the blocks still on the stack.
  int visit(int block, std::vector<int>& order) {
    stack_.push_back(block);
    const int own = visitedAt_[block] = ++visits_;
    int earliest = kPlaced;
    for (const int next : successors_[block]) {
      earliest = std::min(earliest, visitedAt_[next] == kUnvisited ? visit(next, order) : visitedAt_[next]);
    }
    if (earliest < own) return earliest;
    for (; stack_.back() != block; stack_.pop_back()) visitedAt_[stack_.back()] = kUnvisited;
    stack_.pop_back();
    visitedAt_[block] = kPlaced;
    for (const int next : successors_[block]) {
      if (visitedAt_[next] == kUnvisited) visit(next, order);
    }
    order.push_back(block);
    return kPlaced;
  }

  const std::vector<std::vector<int>>& successors_;
  std::vector<int> visitedAt_;
  std::vector<int> stack_;
  std::vector<int> reversed_;
  int visits_ = 0;
};

}  // namespace

std::vector<int> findBasicBlocks(const Program& program) {
  std::vector<int> blockOf(program.code.size() + 1, 0);
  for (size_t pc = 0; pc < program.code.size(); ++pc) {
    if (endsBlock(program.code[pc])) blockOf[pc + 1] = 1;
    for (const int target : program.code[pc].targets) blockOf[target] = 1;
  }
  blockOf.pop_back();
  blockOf[0] = 0;
  for (size_t pc = 1; pc < blockOf.size(); ++pc) blockOf[pc] += blockOf[pc - 1];
  return blockOf;
}

void rankInstructions(Program& program) {
  const std::vector<int> blockOf = findBasicBlocks(program);
  const int size = static_cast<int>(program.code.size());
  std::vector<std::vector<int>> successors(blockOf.back() + 1);
  std::vector<int> starts(successors.size(), 0);
  for (int pc = 0; pc + 1 < size; ++pc) {
    if (blockOf[pc + 1] == blockOf[pc]) continue;
    starts[blockOf[pc + 1]] = pc + 1;
    const Instruction& last = program.code[pc];
    for (const int target : last.targets) successors[blockOf[pc]].push_back(blockOf[target]);
    if (!endsBlock(last) || last.guarded) successors[blockOf[pc]].push_back(blockOf[pc + 1]);
  }
  const BlockOrder order(successors);
  int rank = 0;
  for (auto block = order.reversed().rbegin(); block != order.reversed().rend(); ++block) {
    for (int pc = starts[*block]; pc < size && blockOf[pc] == *block; ++pc) program.code[pc].rank = rank++;
  }
}

}  // namespace halfcore::sim
