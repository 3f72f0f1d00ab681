#include "addon/buffer_table.h"

#include "core/error.h"

namespace halfcore {

static_assert(sizeof(void*) == sizeof(uint64_t), "halfcore needs a 64-bit platform");

BufferTable::~BufferTable() { clear(); }

napi_value BufferTable::allocate(Device& device, size_t bytes) {
  if (occupied() >= sweepAt_) sweep();
  return share(std::make_shared<Buffer>(device, bytes));
}

napi_value BufferTable::share(std::shared_ptr<Buffer> buffer) {
  if (vacant_.empty()) {
    vacant_.push_back(slots_.size());
    slots_.emplace_back();
  }
  Slot& slot = slots_[vacant_.back()];
  const uint64_t token = uint64_t{slot.generation} << 32 | vacant_.back();
  napi_value handle = nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (napi_create_external(env_, reinterpret_cast<void*>(token), nullptr, nullptr, &handle) != napi_ok ||
      napi_create_reference(env_, handle, 0, &slot.handle) != napi_ok) {
    throw Error(Error::Code::Device, "the JavaScript thread is stopping");
  }
  slot.buffer = std::move(buffer);
  vacant_.pop_back();
  return handle;
}

uint32_t BufferTable::slotOf(napi_value handle) const {
  void* pointer = nullptr;
  if (napi_get_value_external(env_, handle, &pointer) != napi_ok) {
    throw Error(Error::Code::Argument, "expected a buffer handle");
  }
  const auto token = reinterpret_cast<uint64_t>(pointer);
  const auto index = static_cast<uint32_t>(token);
  if (index >= slots_.size() || slots_[index].generation != token >> 32 || !slots_[index].buffer) {
    throw Error(Error::Code::Disposed, "the buffer has been freed");
  }
  return index;
}

void BufferTable::vacate(uint32_t index) {
  Slot& slot = slots_[index];
  napi_delete_reference(env_, slot.handle);
  slot.buffer.reset();
  ++slot.generation;
  vacant_.push_back(index);
}

void BufferTable::clear() {
  for (uint32_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].buffer) vacate(index);
  }
}

void BufferTable::pin(Buffer& buffer) {
  pinned_.push_back(&buffer);
  buffer.pin();
}

void BufferTable::evictCaches() {
  for (const Slot& slot : slots_) {
    if (slot.buffer && slot.buffer->canMove()) slot.buffer->dropCopies();
  }
  releaseArenas_();
}

void BufferTable::sweep() {
  napi_handle_scope scope = nullptr;
  if (napi_open_handle_scope(env_, &scope) != napi_ok) return;
  for (uint32_t index = 0; index < slots_.size(); ++index) {
    if (!slots_[index].buffer) continue;
    napi_value handle = nullptr;
    if (napi_get_reference_value(env_, slots_[index].handle, &handle) == napi_ok && handle == nullptr) vacate(index);
  }
  napi_close_handle_scope(env_, scope);
  sweepAt_ = 2 * occupied() + kSweepSlack;
}

void BufferTable::collect(Collection kind) {
  if (collector_.IsEmpty()) return;
  ++forcedCollections_[static_cast<int>(kind)];
  collector_.Call({Napi::Boolean::New(env_, kind == Collection::Full)});
  sweep();
}

}  // namespace halfcore
