// Buffers, their cached copies, the allocators, and what they need of the garbage collector.

#include <utility>

#include "addon/exports.h"

namespace halfcore {
namespace {

napi_value allocate(Call& call) {
  Device& device = call.device();
  return call.instance().buffers.allocate(device, call.integer(0));
}

napi_value window(Call& call) {
  const std::shared_ptr<Buffer> whole = call.instance().buffers.find(call.argument());
  const auto wholeBytes = static_cast<int64_t>(whole->bytes());
  const int64_t offset = call.integer(0, wholeBytes);
  return call.instance().buffers.share(std::make_shared<Buffer>(whole, offset, call.integer(0, wholeBytes - offset)));
}

void freeBuffer(Call& call) { call.instance().buffers.free(call.argument()); }

// Backends' keys start with an address or a layout's number, and so never as these do.
WeightCopies::Key keyArgument(Call& call) {
  const Napi::Value words = call.argument();
  WeightCopies::Key key{{-2}};
  require(words.IsArray() && words.As<Napi::Array>().Length() < std::size(key.words),
          "expected a short array as the key");
  for (uint32_t index = 0; index < words.As<Napi::Array>().Length(); ++index) {
    key.words[1 + index] = words.As<Napi::Array>().Get(index).As<Napi::Number>().Int64Value();
  }
  return key;
}

// Returns a new handle, or undefined.
napi_value findCopy(Call& call) {
  Buffer& source = call.buffer();
  std::shared_ptr<Buffer> copy = source.findCopy(keyArgument(call));
  return copy ? call.instance().buffers.share(std::move(copy)) : nullptr;
}

void keepCopy(Call& call) {
  Buffer& source = call.buffer();
  const WeightCopies::Key key = keyArgument(call);
  source.keepCopy(key, call.instance().buffers.find(call.argument()));
  source.boundCopies();
}

napi_value memoryStats(Call& call) {
  call.instance().buffers.sweep();
  const MemoryStats stats = call.device().allocator().stats();
  auto result = Napi::Object::New(call.env());
  result.Set("liveBytes", static_cast<double>(stats.liveBytes));
  result.Set("peakBytes", static_cast<double>(stats.peakBytes));
  result.Set("cachedBytes", static_cast<double>(stats.cachedBytes));
  result.Set("reservedBytes", static_cast<double>(stats.reservedBytes));
  return result;
}

void resetPeakMemory(Call& call) {
  call.instance().buffers.sweep();
  call.device().allocator().resetPeak();
}

void setMemoryLimit(Call& call) {
  Device& device = call.device();
  const double bytes = call.number();
  call.instance().releaseArenas();
  device.allocator().setLimit(bytes >= 0 && bytes < 0x1p63 ? static_cast<size_t>(bytes) : SIZE_MAX);
}

void emptyCache(Call& call) {
  call.instance().background.waitForAll();
  call.instance().background.emptyCache();
  call.instance().buffers.evictCaches();
  call.device().allocator().emptyCache();
}

void collectGarbage(Call& call) { call.instance().buffers.collect(Collection::Full); }

napi_value forcedCollections(Call& call) {
  const Collection kind = call.flag() ? Collection::Full : Collection::Young;
  return Napi::Number::New(call.env(), static_cast<double>(call.instance().buffers.forcedCollections(kind)));
}

void setCollector(Call& call) {
  const Napi::Value collector = call.argument();
  require(collector.IsFunction(), "expected a function that collects garbage");
  call.instance().buffers.setCollector(collector.As<Napi::Function>());
}

std::vector<napi_ref>& weakList(Call& call) { return call.instance().weakLists[call.integer(0)]; }

void addWeakly(Call& call) {
  std::vector<napi_ref>& list = weakList(call);
  napi_ref reference = nullptr;
  require(napi_create_reference(call.env(), call.argument(), 0, &reference) == napi_ok, "expected an object");
  list.push_back(reference);
}

// Empties the list into an array, which has holes for the objects that have died.
napi_value takeWeakList(Call& call) {
  const std::vector<napi_ref> list = std::exchange(weakList(call), {});
  auto objects = Napi::Array::New(call.env(), list.size());
  for (uint32_t index = 0; index < list.size(); ++index) {
    napi_value object = nullptr;
    napi_get_reference_value(call.env(), list[index], &object);
    if (object != nullptr) objects.Set(index, object);
    napi_delete_reference(call.env(), list[index]);
  }
  return objects;
}

}  // namespace

void exportMemory(Napi::Object& exports, Instance& instance) {
  exportFunction<allocate>(exports, instance, "allocate");
  exportFunction<window>(exports, instance, "window");
  exportFunction<freeBuffer>(exports, instance, "free");
  exportFunction<findCopy>(exports, instance, "findCopy");
  exportFunction<keepCopy>(exports, instance, "keepCopy");
  exportFunction<memoryStats>(exports, instance, "memoryStats");
  exportFunction<resetPeakMemory>(exports, instance, "resetPeakMemory");
  exportFunction<setMemoryLimit>(exports, instance, "setMemoryLimit");
  exportFunction<emptyCache>(exports, instance, "emptyCache");
  exportFunction<setCollector>(exports, instance, "setCollector");
  exportFunction<addWeakly>(exports, instance, "addWeakly");
  exportFunction<takeWeakList>(exports, instance, "takeWeakList");
  exportFunction<collectGarbage>(exports, instance, "collectGarbage");
  exportFunction<forcedCollections>(exports, instance, "forcedCollections");
}

}  // namespace halfcore
