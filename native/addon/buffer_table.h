#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <vector>

#include "core/buffer.h"

namespace halfcore {

// Owns the buffers that JavaScript holds handles to. Finalizers would wait for the event loop, which a training loop
// never reaches, so each handle is watched through a weak reference, and the dead are swept during allocation.
class BufferTable final : public Reclaimer {
 public:
  BufferTable(Napi::Env env, std::function<void()> releaseArenas)
      : env_(env), releaseArenas_(std::move(releaseArenas)) {}
  ~BufferTable();
  BufferTable(const BufferTable&) = delete;
  BufferTable& operator=(const BufferTable&) = delete;

  napi_value allocate(Device& device, size_t bytes);
  // Another handle to a buffer, which lasts until every holder has let go.
  napi_value share(std::shared_ptr<Buffer> buffer);
  // Both throw for anything but a live handle.
  const std::shared_ptr<Buffer>& find(napi_value handle) { return slots_[slotOf(handle)].buffer; }
  void free(napi_value handle) { vacate(slotOf(handle)); }
  void clear();
  // For an operand, until the call ends.
  void pin(Buffer& buffer);
  size_t pinCount() const { return pinned_.size(); }
  void unpinSince(size_t count) {
    for (; pinned_.size() > count; pinned_.pop_back()) pinned_.back()->unpin();
  }

  void setCollector(const Napi::Function& collector) { collector_ = Napi::Persistent(collector); }
  // Frees the buffers that the garbage collector has already found dead.
  void sweep();
  void collect(Collection kind) override;
  void evictCaches() override;
  uint64_t forcedCollections(Collection kind) const { return forcedCollections_[static_cast<int>(kind)]; }

 private:
  // A handle is an external whose pointer spells a slot and its generation, so a stale or foreign one is never
  // followed.
  struct Slot {
    std::shared_ptr<Buffer> buffer;
    napi_ref handle = nullptr;
    uint32_t generation = 1;
  };
  static constexpr size_t kSweepSlack = 4096;

  uint32_t slotOf(napi_value handle) const;
  void vacate(uint32_t index);
  size_t occupied() const { return slots_.size() - vacant_.size(); }

  Napi::Env env_;
  std::function<void()> releaseArenas_;
  Napi::FunctionReference collector_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> vacant_;
  std::vector<Buffer*> pinned_;
  size_t sweepAt_ = kSweepSlack;  // Tiny buffers never reach an allocator's mark, so their number prompts a sweep.
  uint64_t forcedCollections_[2] = {};
};

}  // namespace halfcore
