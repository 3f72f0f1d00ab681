#include "ptx/lexer.h"

#include <string>

#include "checks/fault.h"

namespace halfcore::sim {
namespace {

bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.' ||
         c == '$' || c == '%';
}

}  // namespace

Lexer::Lexer(std::string_view text, int firstLine)
    : position_(text.data()), end_(text.data() + text.size()), line_(firstLine) {
  advance();
}

std::string_view Lexer::next() {
  if (atEnd()) fail(FaultKind::Unsupported, "the PTX ends in mid-statement at line %d", line_);
  const std::string_view token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (accept(token)) return;
  fail(FaultKind::Unsupported, "PTX line %d: expected '%s' but found '%s'", line_, std::string(token).c_str(),
       std::string(token_).c_str());
}

void Lexer::skipLine() {
  while (position_ < end_ && *position_ != '\n') ++position_;
  advance();
}

std::string_view Lexer::skipBraces() {
  const char* start = token_.data();
  for (int depth = 1; depth > 0 && position_ < end_;) {
    const char c = *position_;
    if (c == '/' && skipComment()) continue;
    depth += (c == '{') - (c == '}');
    line_ += c == '\n';
    ++position_;
  }
  const std::string_view text(start, position_);
  advance();
  return text;
}

bool Lexer::skipComment() {
  const std::string_view rest(position_, end_);
  const bool toLineEnd = rest.starts_with("//");
  if (!toLineEnd && !rest.starts_with("/*")) return false;
  const size_t close = rest.find(toLineEnd ? "\n" : "*/");
  const char* stop = close == std::string_view::npos ? end_ : position_ + close + (toLineEnd ? 0 : 2);
  for (; position_ < stop; ++position_) line_ += *position_ == '\n';
  return true;
}

void Lexer::skipBlanks() {
  while (position_ < end_) {
    if (static_cast<unsigned char>(*position_) <= ' ') {
      line_ += *position_++ == '\n';
    } else if (*position_ != '/' || !skipComment()) {
      return;
    }
  }
}

void Lexer::advance() {
  skipBlanks();
  const char* start = position_;
  if (position_ == end_) {
    token_ = {};
    return;
  }
  const char first = *position_++;
  if (first == '"') {
    for (bool closed = false; position_ < end_ && !closed; ++position_) closed = *position_ == '"';
  } else if (isWordCharacter(first)) {
    while (position_ < end_) {
      // Inline assembly may run directives together (".reg.b32") or leave no space before a register.
      if (*position_ == '%' || (first == '.' && *position_ == '.')) break;
      if (isWordCharacter(*position_)) {
        ++position_;
      } else if (std::string_view(position_, end_).starts_with("::")) {
        position_ += 2;
      } else {
        break;
      }
    }
  }
  token_ = std::string_view(start, position_);
}

}  // namespace halfcore::sim
