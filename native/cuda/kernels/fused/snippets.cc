#include "cuda/kernels/fused/snippets.h"

#include <algorithm>
#include <sstream>

namespace halfcore::cuda {
namespace {

// The name that ends just before `end`, as in ".entry name(" and ".b8 name[".
std::string nameBefore(const std::string& line, char end) {
  const size_t stop = line.find(end);
  const size_t start = line.rfind(' ', stop) + 1;
  return line.substr(start, stop - start);
}

// Reads on to the end of a function, less comments. Its returns become jumps to the end.
std::string readBody(std::istream& lines) {
  std::string body;
  int depth = 0;
  for (std::string line; (depth > 0 || body.empty()) && std::getline(lines >> std::ws, line);) {
    if (line.starts_with("//> ")) line.erase(0, 4);
    line.resize(std::min(line.size(), line.find("//")));
    for (const char character : line) depth += (character == '{' ? 1 : 0) - (character == '}' ? 1 : 0);
    if (line.ends_with("ret;")) line.replace(line.size() - 4, 4, "bra $return;");
    if (depth > 0 && !line.empty()) body += line + '\n';
  }
  return body + "$return:\n}\n";
}

}  // namespace

Snippets::Snippets(int capability) {
  std::istringstream lines{std::string(snippetModule(capability))};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".target")) target_ = line;
    if (line.starts_with(".global") || line.starts_with(".const")) tables_[nameBefore(line, '[')] = line;
    if (line.starts_with(".visible .entry")) bodies_[nameBefore(line, '(')] = readBody(lines);
  }
}

std::string Snippets::tablesFor(const std::string& code) const {
  std::string declarations;
  for (const auto& [name, declaration] : tables_) {
    if (code.find(name) != std::string::npos) declarations += declaration + '\n';
  }
  return declarations;
}

}  // namespace halfcore::cuda
