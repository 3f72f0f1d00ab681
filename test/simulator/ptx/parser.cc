#include <bit>
#include <cstdlib>
#include <utility>

#include "checks/fault.h"
#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace halfcore::sim {
namespace {

std::optional<Space> spaceOfDirective(std::string_view word) {
  if (word == ".reg") return Space::Register;
  if (word == ".param") return Space::Param;
  if (word == ".local") return Space::Local;
  if (word == ".shared") return Space::Shared;
  if (word == ".global") return Space::Global;
  if (word == ".const") return Space::Const;
  return std::nullopt;
}

// The text goes on past a token, with a character that ends a number, so strtoull can read it in place.
Term parseNumber(std::string_view word) {
  Term term;
  const char prefix = word.size() > 2 && word[0] == '0' ? static_cast<char>(word[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    term.kind = prefix == 'f' ? Term::Single : Term::Double;
    term.value = static_cast<int64_t>(std::strtoull(&word[2], nullptr, 16));
  } else if (prefix == 'b') {
    term.value = static_cast<int64_t>(std::strtoull(&word[2], nullptr, 2));
  } else if (word.find('.') != std::string_view::npos) {
    term.kind = Term::Double;
    term.value = std::bit_cast<int64_t>(std::strtod(&word[0], nullptr));
  } else {
    term.value = static_cast<int64_t>(std::strtoull(&word[0], nullptr, 0));
  }
  return term;
}

Term parseTerm(Lexer& lexer);

int64_t parseInteger(Lexer& lexer) {
  const Term term = parseTerm(lexer);
  if (term.kind != Term::Integer) fail(FaultKind::Unsupported, "PTX line %d: expected an integer", lexer.line());
  return term.value;
}

std::vector<Term> parseTermsUntil(Lexer& lexer, std::string_view close) {
  std::vector<Term> terms;
  if (lexer.accept(close)) return terms;
  do {
    terms.push_back(parseTerm(lexer));
  } while (lexer.accept(","));
  lexer.expect(close);
  return terms;
}

Term parsePrimary(Lexer& lexer) {
  const std::string_view word = lexer.next();
  Term term;
  if (word == "{" || word == "(" || word == "[") {
    term.kind = word == "[" ? Term::Address : Term::List;
    term.items = parseTermsUntil(lexer, word == "[" ? "]" : word == "{" ? "}" : ")");
  } else if (word == "!") {
    term = parsePrimary(lexer);
    term.negated = true;
  } else if (word == "-") {
    term = parsePrimary(lexer);
    const auto bits = static_cast<uint64_t>(term.value);
    const uint64_t sign = uint64_t{1} << (term.kind == Term::Single ? 31 : 63);
    term.value = static_cast<int64_t>(term.kind == Term::Integer ? 0 - bits : bits ^ sign);
  } else if (word[0] >= '0' && word[0] <= '9') {
    term = parseNumber(word);
  } else if (word == "WARP_SZ") {
    term.value = 32;
  } else if (word == "generic" && lexer.accept("(")) {
    term = parsePrimary(lexer);  // a global's generic address is its address
    lexer.expect(")");
  } else {
    term.kind = Term::Name;
    term.name = word;
  }
  return term;
}

Term parseTerm(Lexer& lexer) {
  Term term = parsePrimary(lexer);
  while (lexer.accept("+") || lexer.peek() == "-") term.value += parsePrimary(lexer).value;
  if (lexer.accept("|")) term.pairedName = lexer.next();
  return term;
}

// Reads what stands between the state space and the name.
Variable parseVariableType(Lexer& lexer, Space space) {
  Variable variable;
  variable.space = space;
  bool describesPointee = false;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next();
    if (word == ".align") {
      const int alignment = static_cast<int>(parseInteger(lexer));
      if (!describesPointee) variable.alignment = alignment;
    } else if (word == ".ptr") {
      describesPointee = true;
    } else if (const auto type = typeNamed(word.substr(1))) {
      variable.type = *type;
    } else if (!describesPointee || !spaceOfDirective(word)) {
      unsupported("variable attribute", word);
    }
  }
  if (variable.alignment < variable.type.bytes) variable.alignment = variable.type.bytes;
  return variable;
}

Variable parseDeclarator(Lexer& lexer, Variable variable) {
  variable.name = lexer.next();
  if (lexer.accept("<")) {
    variable.range = static_cast<int>(parseInteger(lexer));
    lexer.expect(">");
  }
  while (lexer.accept("[")) {
    variable.elements *= lexer.peek() == "]" ? 0 : parseInteger(lexer);
    lexer.expect("]");
  }
  if (lexer.accept("=")) {
    Term value = parseTerm(lexer);
    variable.initialValues = value.kind == Term::List ? std::move(value.items) : std::vector<Term>{value};
    if (variable.elements == 0) variable.elements = static_cast<int64_t>(variable.initialValues.size());
  }
  return variable;
}

void parseDeclaration(Lexer& lexer, Space space, std::vector<Variable>& variables) {
  const Variable common = parseVariableType(lexer, space);
  do {
    variables.push_back(parseDeclarator(lexer, common));
  } while (lexer.accept(","));
  lexer.expect(";");
}

std::vector<Variable> parseParameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    lexer.expect(".param");
    parameters.push_back(parseDeclarator(lexer, parseVariableType(lexer, Space::Param)));
    lexer.accept(",");
  }
  return parameters;
}

Extent parseExtent(Lexer& lexer) {
  Extent extent{1, 1, 1};
  for (uint32_t& side : extent) {
    side = static_cast<uint32_t>(parseInteger(lexer));
    if (!lexer.accept(",")) break;
  }
  return extent;
}

Function parseFunction(Lexer& lexer) {
  Function function;
  function.results = parseParameters(lexer);
  function.name = lexer.next();
  function.parameters = parseParameters(lexer);
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next();
    if (word == ".maxntid") {
      function.maxThreads = parseExtent(lexer);
    } else if (word == ".reqntid") {
      function.requiredThreads = parseExtent(lexer);
    } else if (word == ".reqnctapercluster") {
      function.requiredCluster = parseExtent(lexer);
    } else if (word == ".minnctapersm" || word == ".maxnreg" || word == ".maxclusterrank") {
      parseInteger(lexer);  // advice to ptxas, whose effect shows in its register count
    } else if (word != ".noreturn" && word != ".explicitcluster") {
      unsupported("function directive", word);
    }
  }
  if (lexer.accept(";")) return function;
  function.bodyLine = lexer.line();
  function.body = lexer.skipBraces();
  return function;
}

Statement parseStatement(Lexer& lexer) {
  Statement statement;
  statement.line = lexer.line();
  if (lexer.accept("@")) statement.guard = parsePrimary(lexer);
  statement.name = lexer.next();
  if (statement.name == "{") {
    statement.kind = Statement::OpenScope;
  } else if (statement.name == "}") {
    statement.kind = Statement::CloseScope;
  } else if (const auto space = spaceOfDirective(statement.name)) {
    statement.kind = Statement::Declaration;
    parseDeclaration(lexer, *space, statement.variables);
  } else if (lexer.accept(":")) {
    statement.kind = lexer.accept(".branchtargets") ? Statement::BranchTargets : Statement::Label;
    if (statement.kind == Statement::BranchTargets) statement.operands = parseTermsUntil(lexer, ";");
  } else if (statement.name.starts_with('.')) {
    unsupported("directive", statement.name);
  } else {
    const char* end = &statement.name.front();
    statement.operands = parseTermsUntil(lexer, ";");
    while (*end != ';') ++end;
    statement.text = {&statement.name.front(), end};
  }
  return statement;
}

}  // namespace

std::optional<Type> typeNamed(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", kB32},
      {"f32", kF32},
      {"b64", kB64},
      {"f64", kF64},
      {"pred", kPredicate},
      {"s32", {Type::Signed, 4}},
      {"u32", {Type::Unsigned, 4}},
      {"s64", {Type::Signed, 8}},
      {"u64", {Type::Unsigned, 8}},
      {"b16", {Type::Bits, 2}},
      {"s16", {Type::Signed, 2}},
      {"u16", {Type::Unsigned, 2}},
      {"b8", {Type::Bits, 1}},
      {"s8", {Type::Signed, 1}},
      {"u8", {Type::Unsigned, 1}},
      {"f16", {Type::Float, 2}},
      {"bf16", {Type::BFloat, 2}},
      {"f16x2", {Type::Float, 4, true}},
      {"bf16x2", {Type::BFloat, 4, true}},
  };
  for (const auto& [typeName, type] : kTypes) {
    if (typeName == name) return type;
  }
  return std::nullopt;
}

const Function* ModuleSyntax::findFunction(std::string_view name) const {
  const Function* found = nullptr;
  for (const Function& function : functions) {
    if (function.name == name && (!found || found->body.empty())) found = &function;
  }
  return found;
}

const Variable* ModuleSyntax::findVariable(std::string_view name) const {
  for (const Variable& variable : variables) {
    if (variable.name == name) return &variable;
  }
  return nullptr;
}

ModuleSyntax parseModule(std::string_view text) {
  ModuleSyntax module;
  Lexer lexer(text, 1);
  while (!lexer.atEnd()) {
    const std::string_view word = lexer.peek();
    if (word == ".version" || word == ".target" || word == ".address_size" || word == ".file" || word == ".pragma") {
      lexer.skipLine();
      continue;
    }
    lexer.next();
    if (word == ".entry" || word == ".func") {
      module.functions.push_back(parseFunction(lexer));
    } else if (word == ".section") {  // debug information
      lexer.next();
      lexer.skipBraces();
    } else if (const auto space = spaceOfDirective(word)) {
      parseDeclaration(lexer, *space, module.variables);
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      unsupported("directive", word);
    }
  }
  return module;
}

std::vector<Statement> parseBody(const Function& function) {
  std::vector<Statement> statements;
  Lexer lexer(function.body, function.bodyLine);
  while (!lexer.atEnd()) {
    if (lexer.peek() == ".loc") {
      lexer.skipLine();
    } else if (lexer.accept(".pragma")) {
      while (lexer.next() != ";") continue;
    } else if (!lexer.accept(";")) {
      statements.push_back(parseStatement(lexer));
    }
  }
  return statements;
}

}  // namespace halfcore::sim
