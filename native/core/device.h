#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/allocator.h"
#include "core/backend.h"

namespace halfcore {

// What tests can switch on, for all of a thread's devices.
struct Diagnostics {
  bool poison = false;  // Fill memory with 0xFF, a NaN in every float dtype, before handing it out.
  bool tracing = false;
  std::vector<std::string> kernels;
  std::string planName;  // See PlanRequest.
  int planMultiprocessors = 0;
};

// A backend with its allocator.
class Device final : public Host {
 public:
  using BackendFactory = std::function<std::unique_ptr<Backend>(Host&)>;

  Device(const BackendFactory& createBackend, Reclaimer& reclaimer, Diagnostics& diagnostics)
      : diagnostics_(diagnostics), backend_(createBackend(*this)), allocator_(*backend_, reclaimer) {}

  Backend& backend() { return *backend_; }
  CachingAllocator& allocator() { return allocator_; }

  void* acquire(size_t bytes) override {
    void* data = allocator_.acquire(bytes);
    if (diagnostics_.poison) backend_->fillBytes(data, 0xFF, bytes);
    return data;
  }
  void recycle(void* data, size_t bytes) override { allocator_.recycle(data, bytes); }
  void noteKernel(const char* name) override {
    if (diagnostics_.tracing) diagnostics_.kernels.emplace_back(name);
  }
  PlanRequest planRequest() const override { return {diagnostics_.planName.c_str(), diagnostics_.planMultiprocessors}; }

 private:
  Diagnostics& diagnostics_;
  std::unique_ptr<Backend> backend_;
  CachingAllocator allocator_;
};

}  // namespace halfcore
