#include "decode/decoder.h"

#include <algorithm>
#include <unordered_map>

#include "decode/builder.h"

namespace halfcore::sim {
namespace {

const Opcode& findOpcode(std::string_view name, Opcode::Domain domain) {
  // Never destroyed: work still queued at exit is decoded after static destructors have begun.
  static const auto& table = *[] {
    auto* all = new std::unordered_multimap<std::string_view, Opcode>;
    for (const auto family :
         {approximateOpcodes, asyncCopyOpcodes, atomicOpcodes, barrierOpcodes, bitOpcodes, compareOpcodes,
          controlOpcodes, convertOpcodes, floatOpcodes, integerOpcodes, loadStoreOpcodes, matrixOpcodes,
          mbarrierOpcodes, moveOpcodes, warpOpcodes, wgmmaOpcodes}) {
      for (const Opcode& opcode : family()) all->emplace(opcode.name, opcode);
    }
    return all;
  }();
  for (auto [entry, end] = table.equal_range(name); entry != end; ++entry) {
    if (entry->second.domain == Opcode::Any || entry->second.domain == domain) return entry->second;
  }
  unsupported("instruction", name);
}

}  // namespace

Decoder::Decoder(Builder& builder, const Statement& statement) : builder_(builder), statement_(statement) {
  std::string_view rest = statement.name;
  for (size_t dot = rest.rfind('.'); dot != std::string_view::npos; dot = rest.rfind('.')) {
    modifiers_.insert(modifiers_.begin(), rest.substr(dot + 1));
    rest = rest.substr(0, dot);
  }
  opcode_ = rest;
}

Instruction Decoder::decode() {
  instruction.line = statement_.line;
  instruction.text = statement_.text;
  if (statement_.guard) {
    read(*statement_.guard, kPredicate);
    instruction.guard = instruction.operands.back();
    instruction.guarded = true;
    instruction.operands.clear();
  }
  const auto lastType = modifiers_.empty() ? std::nullopt : typeNamed(modifiers_.back());
  Opcode::Domain domain = lastType && lastType->isFloating() ? Opcode::Floats : Opcode::Integers;
  for (const std::string_view modifier : modifiers_) {
    if (modifier == "approx" || modifier == "full") domain = Opcode::Approximate;
  }
  findOpcode(opcode_, domain).decode(*this);
  if (!modifiers_.empty()) unsupported("modifier", modifiers_.front());
  if (!instruction.run) unsupported("form of", opcode_);
  return std::move(instruction);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::require(std::string_view modifier) { requireOneOf({modifier}); }

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

int Decoder::requireOneOf(std::initializer_list<std::string_view> choices) {
  const int choice = takeOneOf(choices);
  if (choice < 0) unsupported("form of", opcode_);
  return choice;
}

std::string_view Decoder::takeStartingWith(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (!modifier.starts_with(prefix)) continue;
    take(modifier);
    return modifier;
  }
  return {};
}

Type Decoder::takeType() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = typeNamed(modifier)) {
      take(modifier);
      return *type;
    }
  }
  unsupported("type of", opcode_);
}

Space Decoder::takeSpace() {
  static constexpr std::pair<std::string_view, Space> kSpaces[] = {
      {"global", Space::Global},      {"shared", Space::Shared},
      {"shared::cta", Space::Shared}, {"shared::cluster", Space::SharedCluster},
      {"local", Space::Local},        {"const", Space::Const},
      {"param", Space::Param},        {"param::entry", Space::Param},
      {"param::func", Space::Param},
  };
  for (const std::string_view modifier : modifiers_) {
    for (const auto& [name, space] : kSpaces) {
      if (name == modifier && take(name)) return space;
    }
  }
  return Space::Generic;
}

bool Decoder::takeMemoryOrder() {
  takeOneOf({"cta", "cluster", "gpu", "sys"});
  take("weak");
  return takeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

const Term& Decoder::term(int index) const {
  if (index >= termCount()) unsupported("number of operands of", opcode_);
  return statement_.operands[index];
}

int64_t Decoder::literal(int index) const {
  if (term(index).kind != Term::Integer) unsupported("operand that is not a literal in", opcode_);
  return term(index).value;
}

std::vector<Term> Decoder::elements(int index) const {
  return term(index).kind == Term::List ? term(index).items : std::vector<Term>{term(index)};
}

void Decoder::write(const Term& term, int sinkBytes) {
  if (term.kind == Term::List && term.items.size() == 1) return write(term.items[0], sinkBytes);
  Operand operand;
  if (term.name == "_" || (term.kind == Term::Name && term.name.empty())) {
    operand = builder_.scratchRegister(sinkBytes);
  } else {
    const Symbol symbol = builder_.resolve(term.name);
    if (symbol.kind != Symbol::Register) unsupported("destination", term.name);
    operand = {.offset = static_cast<uint32_t>(symbol.value), .bytes = symbol.bytes};
  }
  operand.written = true;
  instruction.operands.push_back(operand);
}

void Decoder::writePaired(const Term& term) {
  Term predicate;
  predicate.kind = Term::Name;
  predicate.name = term.pairedName;
  write(predicate, 0);
}

void Decoder::read(const Term& term, Type type) {
  if (term.kind == Term::List && term.items.size() == 1) return read(term.items[0], type);
  if (term.kind == Term::List || term.kind == Term::Address) unsupported("operand of", opcode_);
  if (term.kind != Term::Name) return readConstant(literalBits(term, type), type);
  const Symbol symbol = builder_.resolve(term.name);
  if (symbol.kind == Symbol::Register) {
    instruction.operands.push_back({.offset = static_cast<uint32_t>(symbol.value),
                                    .displacement = static_cast<int32_t>(term.value),
                                    .bytes = symbol.bytes,
                                    .negated = term.negated});
  } else if (symbol.kind == Symbol::Memory || symbol.kind == Symbol::DynamicShared) {
    instruction.operands.push_back(builder_.addressOf(symbol, term.value, type.bytes));
  } else {
    unsupported("use of the label", term.name);
  }
}

void Decoder::readConstant(uint64_t bits, Type type) {
  instruction.operands.push_back(builder_.constant(bits, type.bytes));
}

void Decoder::readAddress(const Term& term) {
  if (term.kind != Term::Address || term.items.empty()) unsupported("address in", opcode_);
  read(term.items[0], kB64);
}

void Decoder::writeAndRead(int sources, Type type) {
  if (termCount() != sources + 1) unsupported("number of operands of", opcode_);
  write(term(0));
  for (int index = 1; index <= sources; ++index) read(term(index), type);
}

void Decoder::branchTo(const Term& label) {
  const Symbol symbol = builder_.resolve(label.name);
  if (symbol.kind == Symbol::LabelList) {
    for (const Term& member : symbol.list->operands) branchTo(member);
  } else if (symbol.kind == Symbol::Label) {
    instruction.targets.push_back(static_cast<int>(symbol.value));
  } else {
    unsupported("branch target", label.name);
  }
}

bool Decoder::branchToCaller() {
  if (insideCall()) instruction.targets.push_back(builder_.returnLabel());
  return insideCall();
}

Space Decoder::spaceOf(const Term& term) {
  if (term.kind == Term::Address) return spaceOf(term.items.at(0));
  return term.kind == Term::Name ? builder_.resolve(term.name).space : Space::Register;
}

bool Decoder::insideCall() const { return builder_.insideCall(); }

}  // namespace halfcore::sim
