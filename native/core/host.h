#pragma once

#include <cstddef>
#include <cstdint>

#include "core/inline.h"

namespace halfcore {

struct TunedPlans;
struct UserKernel;

// Overrules the CUDA backend's choice of plan for matrix products, for tests and benchmarks.
struct PlanRequest {
  const char* name;     // As traces give it, or empty for the planner's own choice.
  int multiprocessors;  // To plan for, or 0 for the card's.
};

// A kernel that only prepares or finishes the work of a launch's main kernels, such as one that adds partial sums.
struct Helper {
  const char* name;  // Null for a main kernel that also does such work.
  int64_t bytes;     // That it reads and writes, besides the launch's own traffic.
};

// What the addon does for a backend. Call it only from the thread that called the backend.
class Host {
 public:
  // Uninitialised memory from the device's caching allocator. Throws when there is none.
  virtual void* acquire(size_t bytes) = 0;
  // Work runs in order, so memory may go back while queued kernels still use it.
  virtual void recycle(void* data) = 0;
  // Makes room for what the driver allocates by itself, such as a kernel's code.
  virtual void releaseCachedMemory() = 0;
  // Records `family.variant` for tests and diagnosis. One branch when nobody is tracing.
  virtual void noteKernel(const char* name) = 0;
  // Around each kernel, for profiles. A main kernel passes null, and goes by the last name that was noted.
  virtual void beginKernel() = 0;
  virtual void endKernel(const Helper* helper) = 0;
  // Tells the user of something that works, but slowly, and why. Each text is shown once.
  virtual void warn(const char* text) = 0;
  virtual PlanRequest planRequest() const = 0;
  virtual TunedPlans& tunedPlans() = 0;
  virtual UserKernel& userKernel(int number) = 0;

 protected:
  ~Host() = default;
};

// Device memory for the length of one backend call.
class Scratch {
 public:
  HC_HOST_INLINE Scratch(Host& host, size_t bytes)
      : host_(host), bytes_(bytes), data_(bytes > 0 ? host.acquire(bytes) : nullptr) {}
  HC_HOST_INLINE ~Scratch() {
    if (data_ != nullptr) host_.recycle(data_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // For a Helper that reads what another kernel has written here.
  HC_HOST_INLINE int64_t roundTripBytes() const { return 2 * static_cast<int64_t>(bytes_); }

  template <class T>
  HC_HOST_INLINE T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  Host& host_;
  size_t bytes_;
  void* data_;
};

// Re-laid copies of one buffer, such as packed weights. They are dropped when the buffer is written or freed, when a
// launch that used them fails, and when the device is full.
class WeightCopies {
 public:
  // Everything but the buffer's contents that the copy depends on, the source address included.
  struct Key {
    int64_t words[20];
  };
  struct Entry {
    void* data;
    bool isNew;  // The caller must fill it.
  };
  virtual Entry obtain(const Key& key, size_t bytes) = 0;

 protected:
  ~WeightCopies() = default;
};

}  // namespace halfcore
