#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/allocator.h"
#include "core/backend.h"
#include "core/profiler.h"
#include "core/tuned_plans.h"
#include "core/user_kernel.h"

namespace halfcore {

// What tests and profiles can switch on, for all of a thread's devices.
struct Diagnostics {
  bool poison = false;      // Fill memory with 0xFF, a NaN in every float dtype, before handing it out.
  bool exactSizes = false;  // See CachingAllocator.
  bool tracing = false;
  std::vector<std::string> kernels;
  std::string planName;  // See PlanRequest.
  int planMultiprocessors = 0;
  Profiler profiler;
  std::vector<std::string> warnings;  // For JavaScript to take.
};

// The bytes of a device's weights that have asked for copies, and of the copies that are kept.
struct CopyTotals {
  size_t weightBytes = 0;
  size_t copyBytes = 0;
};

// A backend with its allocator.
class Device final : public Host {
 public:
  using BackendFactory = std::function<std::unique_ptr<Backend>(Host&)>;

  Device(const BackendFactory& createBackend, Reclaimer& reclaimer, Diagnostics& diagnostics)
      : diagnostics_(diagnostics),
        reclaimer_(reclaimer),
        backend_(createBackend(*this)),
        allocator_(*backend_, reclaimer, diagnostics.exactSizes) {}

  Backend& backend() { return *backend_; }
  CachingAllocator& allocator() { return allocator_; }
  Diagnostics& diagnostics() { return diagnostics_; }
  CopyTotals& copyTotals() { return copyTotals_; }

  Block* acquireBlock(size_t bytes, Tenant* tenant = nullptr) {
    Block* block = allocator_.acquire(bytes, tenant);
    try {
      if (diagnostics_.poison) backend_->fillBytes(block->data(), 0xFF, bytes);
    } catch (...) {
      allocator_.recycle(block);
      throw;
    }
    return block;
  }

  void* acquire(size_t bytes) override { return scratch_.emplace_back(acquireBlock(bytes))->data(); }
  void recycle(void* data) override {
    const auto found = std::ranges::find(scratch_, data, &Block::data);
    allocator_.recycle(*found);
    scratch_.erase(found);
  }
  void releaseCachedMemory() override {
    reclaimer_.collect(Collection::Full);
    reclaimer_.evictCaches();
    allocator_.emptyCache();
  }
  void noteKernel(const char* name) override {
    if (diagnostics_.tracing) diagnostics_.kernels.emplace_back(name);
    if (diagnostics_.profiler.isOn()) diagnostics_.profiler.noteName(name);
  }
  void beginKernel() override {
    if (diagnostics_.profiler.isOn()) diagnostics_.profiler.beginKernel(*backend_);
  }
  void endKernel(const Helper* helper) override {
    if (diagnostics_.profiler.isOn()) diagnostics_.profiler.endKernel(*backend_, helper);
  }
  void warn(const char* text) override {
    if (std::ranges::count(diagnostics_.warnings, text) == 0) diagnostics_.warnings.emplace_back(text);
  }
  PlanRequest planRequest() const override { return {diagnostics_.planName.c_str(), diagnostics_.planMultiprocessors}; }
  TunedPlans& tunedPlans() override { return tunedPlans_; }
  UserKernel& userKernel(int number) override {
    require(number < std::ssize(userKernels_), "there is no such kernel");
    return userKernels_[number];
  }
  // Returns its number.
  int addUserKernel(UserKernel kernel) {
    userKernels_.push_back(std::move(kernel));
    return static_cast<int>(userKernels_.size()) - 1;
  }

 private:
  Diagnostics& diagnostics_;
  Reclaimer& reclaimer_;
  std::unique_ptr<Backend> backend_;
  CachingAllocator allocator_;
  std::vector<Block*> scratch_;
  TunedPlans tunedPlans_;
  CopyTotals copyTotals_;
  std::deque<UserKernel> userKernels_;
};

}  // namespace halfcore
