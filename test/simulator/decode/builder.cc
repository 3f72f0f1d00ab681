#include "decode/builder.h"

#include <cxxabi.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "checks/fault.h"
#include "checks/wgmma_registers.h"
#include "decode/decoder.h"
#include "decode/passes.h"

namespace halfcore::sim {
namespace {

constexpr size_t kMaxCallDepth = 32;

constexpr std::pair<std::string_view, Special> kSpecials[] = {
    {"%tid", Special::ThreadIndex},
    {"%ntid", Special::BlockExtent},
    {"%ctaid", Special::BlockIndex},
    {"%nctaid", Special::GridExtent},
    {"%clusterid", Special::ClusterIndex},
    {"%nclusterid", Special::ClusterCount},
    {"%cluster_ctaid", Special::IndexInCluster},
    {"%cluster_nctaid", Special::ClusterExtent},
    {"%cluster_ctarank", Special::RankInCluster},
    {"%cluster_nctarank", Special::BlocksInCluster},
    {"%laneid", Special::Lane},
    {"%warpid", Special::WarpIndex},
    {"%lanemask_eq", Special::LanesEqual},
    {"%lanemask_lt", Special::LanesBelow},
    {"%lanemask_le", Special::LanesAtOrBelow},
    {"%lanemask_gt", Special::LanesAbove},
    {"%lanemask_ge", Special::LanesAtOrAbove},
    {"%dynamic_smem_size", Special::DynamicSharedBytes},
};

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (char* readable =
          name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr) {
    name = readable;
    std::free(readable);
  }
  return name;
}

Symbol memorySymbol(Space space, uint64_t address) {
  return {.kind = Symbol::Memory, .space = space, .value = address};
}

// Reserves room for a variable at the end of a region, and returns its offset.
uint32_t append(uint32_t& regionBytes, const Variable& variable) {
  const auto offset = static_cast<uint32_t>(roundUp(regionBytes, variable.alignment));
  regionBytes = offset + static_cast<uint32_t>(variable.bytes());
  return offset;
}

}  // namespace

uint64_t literalBits(const Term& literal, Type type) {
  const bool toSingle = type == kF32;
  if ((!toSingle && type != kF64) || literal.kind == (toSingle ? Term::Single : Term::Double)) return literal.value;
  auto value = static_cast<double>(literal.value);
  if (literal.kind == Term::Single) value = std::bit_cast<float>(static_cast<uint32_t>(literal.value));
  if (literal.kind == Term::Double) value = std::bit_cast<double>(literal.value);
  return toSingle ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
}

Program Builder::build(const Function& kernel) {
  program_.name = demangle(kernel.name);
  scopes_.emplace_back();
  for (const Variable& parameter : kernel.parameters) {
    const uint32_t offset = append(program_.parameterBytes, parameter);
    program_.parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes())});
    scopes_.back().names[parameter.name] = memorySymbol(Space::Param, offset);
  }
  try {
    addBody(kernel);
  } catch (Fault& fault) {
    fault.message += "\n  in kernel " + program_.name;
    throw;
  }
  Statement end;
  end.name = "exit";
  addInstruction(end);
  for (Instruction& instruction : program_.code) {
    for (int& target : instruction.targets) target = labelPositions_[target];
  }
  placeDynamicShared();
  program_.localBytes = roundUp(program_.localBytes, 16);
  rankInstructions(program_);
  layOutRegisters(program_, registerCount_, watchWgmmaRegisters(program_, registerCount_));
  return std::move(program_);
}

void Builder::addBody(const Function& function) {
  const std::vector<Statement> statements = parseBody(function);
  for (size_t index = 0; index < statements.size(); ++index) {
    const Statement& statement = statements[index];
    switch (statement.kind) {
      case Statement::OpenScope:
        openScope(statements, index);
        break;
      case Statement::CloseScope:
        localBytes_ = scopes_.back().localBytesOutside;
        scopes_.pop_back();
        break;
      case Statement::Declaration:
        for (const Variable& variable : statement.variables) declare(variable);
        break;
      case Statement::Label:
        labelPositions_[resolve(statement.name).value] = static_cast<int>(program_.code.size());
        break;
      case Statement::BranchTargets:
        break;
      case Statement::Instruction:
        addInstruction(statement);
        break;
    }
  }
}

// A branch may come before its label, so a scope's labels are declared as it opens.
void Builder::openScope(const std::vector<Statement>& statements, size_t opening) {
  Scope& scope = scopes_.emplace_back();
  scope.localBytesOutside = localBytes_;
  int depth = 1;
  for (size_t index = opening + 1; depth > 0 && index < statements.size(); ++index) {
    const Statement& statement = statements[index];
    depth += (statement.kind == Statement::OpenScope) - (statement.kind == Statement::CloseScope);
    if (depth == 1 && statement.kind == Statement::Label) {
      scope.names[statement.name] = {.kind = Symbol::Label, .value = static_cast<uint64_t>(newLabel())};
    } else if (depth == 1 && statement.kind == Statement::BranchTargets) {
      scope.names[statement.name] = {.kind = Symbol::LabelList, .list = &statement};
    }
  }
}

void Builder::declare(const Variable& variable) {
  Scope& scope = scopes_.back();
  if (variable.space == Space::Register) {
    (variable.range > 0 ? scope.ranges : scope.names)[variable.name] = {
        .bytes = variable.type.bytes, .range = variable.range, .value = registerCount_};
    registerCount_ += std::max(variable.range, 1);
  } else if (variable.space == Space::Shared) {
    // A function inlined twice has one copy of its shared variables.
    if (!moduleNames_.contains(variable.name)) moduleNames_[variable.name] = placeShared(variable);
  } else if (variable.space == Space::Local || variable.space == Space::Param) {
    scope.names[variable.name] = memorySymbol(Space::Local, append(localBytes_, variable));
    program_.localBytes = std::max(program_.localBytes, localBytes_);
  } else {
    unsupported("variable inside a function", variable.name);
  }
}

Symbol Builder::placeShared(const Variable& variable) {
  if (variable.elements > 0) {
    return memorySymbol(Space::Shared, kSharedBase + append(program_.staticSharedBytes, variable));
  }
  dynamicSharedAlignment_ = std::max({dynamicSharedAlignment_, variable.alignment, 16});
  return {.kind = Symbol::DynamicShared, .space = Space::Shared};
}

Symbol Builder::resolve(std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const int number = digits < name.size() ? static_cast<int>(std::strtol(&name[digits], nullptr, 10)) : -1;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    const auto range = number < 0 ? scope->ranges.end() : scope->ranges.find(name.substr(0, digits));
    if (range != scope->ranges.end() && number < range->second.range) {
      return {.bytes = range->second.bytes, .value = range->second.value + number};
    }
    if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
  }
  if (const auto found = moduleNames_.find(name); found != moduleNames_.end()) return found->second;
  return moduleNames_[name] = resolveOutsideFunctions(name);
}

Symbol Builder::resolveOutsideFunctions(std::string_view name) {
  if (const Variable* variable = module_.findVariable(name)) {
    return variable->space == Space::Shared ? placeShared(*variable) : memorySymbol(Space::Global, globals_.at(name));
  }
  const size_t dot = name.find('.');
  for (const auto& [specialName, kind] : kSpecials) {
    if (specialName != name.substr(0, dot)) continue;
    const Operand operand = scratchRegister(4);
    program_.specials.push_back({kind, dot == std::string_view::npos ? 0 : name.back() - 'x', operand});
    return {.bytes = 4, .value = operand.offset};
  }
  unsupported("name", name);
}

void Builder::addInstruction(const Statement& statement) {
  if (statement.name == "call" || statement.name == "call.uni") {
    const Function* callee = module_.findFunction(statement.operands.at(statement.operands[0].kind == Term::List).name);
    if (callee && !callee->body.empty()) return inlineCall(statement, *callee);
  }
  try {
    program_.code.push_back(Decoder(*this, statement).decode());
  } catch (Fault& fault) {
    fault.message += format(" in '%s' at PTX line %d", std::string(statement.name).c_str(), statement.line);
    throw;
  }
}

// The callee's parameters become other names for the caller's argument variables, which live in local memory.
void Builder::inlineCall(const Statement& call, const Function& callee) {
  if (returnLabels_.size() == kMaxCallDepth) unsupported("recursive call of", callee.name);
  Scope arguments;
  const auto bind = [&](const std::vector<Variable>& formals, const Term& actuals) {
    for (size_t i = 0; i < formals.size(); ++i) arguments.names[formals[i].name] = resolve(actuals.items.at(i).name);
  };
  bind(callee.results, call.operands.front());
  bind(callee.parameters, call.operands.back());
  returnLabels_.push_back(newLabel());
  if (call.guard) {
    Statement skip;
    skip.name = "ret";
    skip.line = call.line;
    skip.guard = call.guard;
    skip.guard->negated = !call.guard->negated;
    addInstruction(skip);
  }
  scopes_.push_back(std::move(arguments));
  addBody(callee);
  scopes_.pop_back();
  labelPositions_[returnLabels_.back()] = static_cast<int>(program_.code.size());
  returnLabels_.pop_back();
}

int Builder::newLabel() {
  labelPositions_.push_back(0);
  return static_cast<int>(labelPositions_.size()) - 1;
}

Operand Builder::scratchRegister(int bytes) {
  return {.offset = registerCount_++, .bytes = static_cast<uint8_t>(bytes)};
}

Operand Builder::newConstant(int bytes) {
  const auto offset = static_cast<uint32_t>(program_.constants.size() * sizeof(Row));
  program_.constants.resize(program_.constants.size() + (bytes == 8 ? 2 : 1));
  return {.offset = offset, .bank = Operand::Constants, .bytes = static_cast<uint8_t>(bytes)};
}

void Builder::fillConstant(const Operand& operand, uint64_t bits) {
  if (operand.bytes == 0) bits = bits != 0 ? kAllLanes : 0;
  const size_t width = operand.bytes == 8 ? 8 : 4;
  std::byte* row = reinterpret_cast<std::byte*>(program_.constants.data()) + operand.offset;
  for (int lane = 0; lane < kLanes; ++lane) std::memcpy(row + lane * width, &bits, width);
}

Operand Builder::constant(uint64_t bits, int bytes) {
  const auto [entry, isNew] = constants_.try_emplace({bits, bytes});
  if (isNew) fillConstant(entry->second = newConstant(bytes), bits);
  return entry->second;
}

Operand Builder::addressOf(const Symbol& symbol, int64_t offset, int bytes) {
  if (symbol.kind == Symbol::Memory) return constant(symbol.value + offset, bytes);
  dynamicSharedUses_.push_back({newConstant(bytes), offset});
  return dynamicSharedUses_.back().operand;
}

// Dynamic shared memory follows the static variables, which are all known only at the end.
void Builder::placeDynamicShared() {
  program_.staticSharedBytes = roundUp(program_.staticSharedBytes, dynamicSharedAlignment_);
  for (const DynamicSharedUse& use : dynamicSharedUses_) {
    fillConstant(use.operand, kSharedBase + program_.staticSharedBytes + use.offset);
  }
}

}  // namespace halfcore::sim
