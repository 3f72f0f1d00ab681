#include "checks/fault.h"

#include <cstdarg>
#include <cstdio>

namespace halfcore::sim {
namespace {

std::string formatList(const char* pattern, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  std::string text(std::vsnprintf(nullptr, 0, pattern, measured), '\0');
  va_end(measured);
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  return text;
}

}  // namespace

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text = formatList(pattern, arguments);
  va_end(arguments);
  return text;
}

void fail(FaultKind kind, const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string message = formatList(pattern, arguments);
  va_end(arguments);
  throw Fault{kind, std::move(message)};
}

void failAt(int lane, FaultKind kind, const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string message = formatList(pattern, arguments);
  va_end(arguments);
  throw Fault{kind, std::move(message), lane};
}

void unsupported(const char* what, std::string_view name) {
  fail(FaultKind::Unsupported, "unsupported %s '%.*s'", what, static_cast<int>(name.size()), name.data());
}

}  // namespace halfcore::sim
