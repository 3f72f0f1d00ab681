#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/backend.h"

namespace halfcore {

// Times each kernel between two marks of its device's clock.
class Profiler {
 public:
  struct Span {
    std::string name;
    bool isMain;
    int64_t helperBytes;
    double start, end;  // Milliseconds since the device's first kernel.
  };

  bool isOn() const { return isOn_; }
  size_t kernelCount() const { return kernels_.size(); }
  void start() { isOn_ = true; }
  void noteName(const char* name) { lastName_ = name; }

  void beginKernel(Backend& backend) { mark(backend); }
  void endKernel(Backend& backend, const Helper* helper) {
    const size_t end = mark(backend);
    const auto [name, bytes] = helper != nullptr ? *helper : Helper{};
    kernels_.push_back({&backend, end, name != nullptr ? name : lastName_, name == nullptr, bytes});
  }

  // Waits for the devices.
  std::vector<Span> stop() {
    const Profiler run = std::exchange(*this, {});
    std::map<Backend*, std::vector<double>> times;
    for (const auto& [backend, count] : run.markCounts_) times[backend] = backend->takeTimeMarks();
    std::vector<Span> spans;
    for (const Kernel& kernel : run.kernels_) {
      const std::vector<double>& marks = times[kernel.backend];
      spans.push_back(
          {kernel.name, kernel.isMain, kernel.helperBytes, marks.at(kernel.endMark - 1), marks.at(kernel.endMark)});
    }
    return spans;
  }

 private:
  struct Kernel {
    Backend* backend;
    size_t endMark;
    std::string name;
    bool isMain;
    int64_t helperBytes;
  };

  size_t mark(Backend& backend) {
    backend.markTime();
    return markCounts_[&backend]++;
  }

  bool isOn_ = false;
  std::string lastName_;
  std::map<Backend*, size_t> markCounts_;
  std::vector<Kernel> kernels_;
};

}  // namespace halfcore
