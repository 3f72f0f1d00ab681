// Bytes between typed arrays and buffers.

#include <cstring>

#include "addon/exports.h"
#include "addon/promise.h"

namespace halfcore {
namespace {

std::span<char> bytesOf(napi_env env, napi_value typedArray) {
  napi_typedarray_type type{};
  size_t length = 0;
  void* data = nullptr;
  require(napi_get_typedarray_info(env, typedArray, &type, &length, &data, nullptr, nullptr) == napi_ok,
          "expected a typed array");
  return {static_cast<char*>(data), Napi::TypedArray(env, typedArray).ByteLength()};
}

// The part of a buffer that starts at the next argument.
char* rangeOf(Call& call, const Buffer& buffer, size_t bytes) {
  const int64_t offset = call.integer(0);
  const int64_t stride = 1;
  checkFits(buffer.bytes(), DType::UInt8, offset, {1, {static_cast<int64_t>(bytes)}}, &stride);
  return buffer.data() + offset;
}

void upload(Call& call) {
  const std::span<char> source = bytesOf(call.env(), call.argument());
  const Buffer& target = call.writtenBuffer();
  target.device().backend().upload(rangeOf(call, target, source.size()), source.data(), source.size());
}

void download(Call& call) {
  const std::span<char> target = bytesOf(call.env(), call.argument());
  const Buffer& source = call.buffer();
  source.device().backend().download(target.data(), rangeOf(call, source, target.size()), target.size());
}

void copyBuffer(Call& call) {
  const Buffer& target = call.writtenBuffer();
  const Buffer& source = call.buffer();
  require(&target != &source && &target.device() == &source.device() && target.bytes() == source.bytes(),
          "expected two buffers of one size on one device");
  if (source.bytes() > 0) source.device().backend().copy(target.data(), source.data(), source.bytes());
}

// Resolves to an ArrayBuffer.
napi_value downloadAsync(Call& call) {
  const size_t bytes = call.integer(1);
  const Buffer& source = call.buffer();
  const std::shared_ptr<PendingRead> read = source.device().backend().beginRead(rangeOf(call, source, bytes), bytes);
  const auto data = std::make_shared<const void*>();
  const auto settle = [read, data, bytes](napi_env env) {
    void* target = nullptr;
    napi_value result = nullptr;
    if (napi_create_arraybuffer(env, bytes, &target, &result) != napi_ok) throw std::bad_alloc();
    memcpy(target, *data, bytes);
    return result;
  };
  return promiseAfter(call.env(), "halfcore.read", [read, data] { *data = read->wait(); }, settle);
}

}  // namespace

void exportTransfers(Napi::Object& exports, Instance& instance) {
  exportFunction<upload>(exports, instance, "upload");
  exportFunction<copyBuffer>(exports, instance, "copy");
  exportFunction<download>(exports, instance, "download");
  exportFunction<downloadAsync>(exports, instance, "downloadAsync");
}

}  // namespace halfcore
