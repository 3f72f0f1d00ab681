#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/families.h"
#include "core/graph.h"
#include "core/host.h"

namespace halfcore {

struct DeviceInfo {
  std::string name;
  std::string architecture;  // "avx512", "avx2", "portable", "sm_80", ...
  bool simulated = false;
  int multiprocessors = 0;  // Of a GPU.
};

// A copy to the host that was queued behind the work issued so far. It may outlive its backend.
class PendingRead {
 public:
  virtual ~PendingRead() = default;
  // Blocks until the bytes have arrived, and returns them. Called once, on any thread. Throws as `download` does.
  virtual const void* wait() = 0;
};

// One device, used by one JavaScript thread; each worker has backends of its own. Calls take effect in order.
//
// The addon has checked every operand against its buffer, and no size is zero. Outputs are uninitialised, never overlap
// inputs unless a family says so, and must be written in full. Floats are computed in float32 and rounded once, long
// sums are pairwise or blocked, and equal inputs give equal bits. Offsets may pass 2^31.
//
// An index out of range never causes an access. It throws Error::Code::Argument with the index and the size: at once on
// the CPU, and on a GPU from the next download, read or synchronize.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual DeviceInfo info() const = 0;

  // For the caching allocator. Aligned to 64 bytes or more; null when the device is full.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* data, size_t bytes) noexcept = 0;
  // What can still be allocated, less a reserve for the driver's own needs. SIZE_MAX where nobody can tell.
  virtual size_t spareBytes() = 0;
  // The range's contents are not needed. A device that can take its pages back, while it stays allocated, does so.
  virtual void discard(void* data, size_t bytes) noexcept = 0;

  // `source` may be reused on return, and the call does not wait for earlier work.
  virtual void upload(void* target, const void* source, size_t bytes) = 0;
  virtual void download(void* target, const void* source, size_t bytes) = 0;
  virtual std::unique_ptr<PendingRead> beginRead(const void* source, size_t bytes) = 0;
  // Within the device, between ranges that do not overlap.
  virtual void copy(void* target, const void* source, size_t bytes) = 0;
  virtual void fillBytes(void* target, uint8_t value, size_t bytes) = 0;
  virtual void synchronize() = 0;

  // Notes when the device will have finished the work queued so far, by its own clock.
  virtual void markTime() = 0;
  // Waits for the marks, returns each in milliseconds since the first, and forgets them.
  virtual std::vector<double> takeTimeMarks() = 0;
  // For benchmarks: a loop of the fastest multiply-adds that the device has for `dtype`.
  virtual double runPeakLoop(DType dtype, int64_t iterations) = 0;  // Returns the floating-point operations issued.

  // Runs nothing. Null if the device gains nothing from it, and then the caller dispatches the launches each time.
  virtual std::unique_ptr<Graph> capture(LaunchSequence& /*launches*/) { return nullptr; }

#define HC_DECLARE(name, Name) virtual void run(const Name##Params& params) = 0;
  HC_FAMILIES(HC_DECLARE)
#undef HC_DECLARE
};

}  // namespace halfcore
