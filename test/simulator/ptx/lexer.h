#pragma once

#include <string_view>

namespace halfcore::sim {

// Splits PTX into words (names, dotted opcodes, directives, numbers), strings and single punctuation marks.
class Lexer {
 public:
  Lexer(std::string_view text, int firstLine);

  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool atEnd() const { return token_.empty(); }

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skipLine();
  // At an opening brace: returns the text up to and including its partner, without splitting it into tokens.
  std::string_view skipBraces();

 private:
  void skipBlanks();
  bool skipComment();
  void advance();

  const char* position_;
  const char* end_;
  std::string_view token_;
  int line_;
};

}  // namespace halfcore::sim
