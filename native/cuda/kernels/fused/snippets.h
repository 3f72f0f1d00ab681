#pragma once

#include <map>
#include <string>
#include <string_view>

namespace halfcore::cuda {

// What nvcc made of ptx/snippets.cu for a DeviceTraits::capability. The build writes this function.
std::string_view snippetModule(int capability);

class Snippets {
 public:
  explicit Snippets(int capability);

  // The directive that names their architecture.
  const std::string& target() const { return target_; }
  // The declarations of the tables that `code` uses.
  std::string tablesFor(const std::string& code) const;
  // A block in braces, with registers and labels of its own, where #0 stands for the result and #1 on for operands.
  const std::string& operator[](const std::string& name) const { return bodies_.at(name); }

 private:
  std::string target_;
  std::map<std::string, std::string> tables_, bodies_;  // By name.
};

}  // namespace halfcore::cuda
