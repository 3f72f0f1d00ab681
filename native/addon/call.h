#pragma once

#include <napi.h>

#include <string>

#include "addon/instance.h"
#include "core/error.h"
#include "core/launch_reader.h"

namespace halfcore {

// One call from JavaScript, whose arguments are read in order. Its buffers are pinned until it ends.
class Call {
 public:
  Call(napi_env env, napi_callback_info info);
  ~Call() { instance_->buffers.unpinSince(firstPin_); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Napi::Env env() const { return env_; }
  Instance& instance() const { return *instance_; }

  Napi::Value argument();
  // From here on, the arguments are the elements of the next one, an array.
  void spreadArgument();

  double number();
  int64_t integer(int64_t low = -kLargestInteger, int64_t high = kLargestInteger) {
    return checkInteger(number(), low, high);
  }
  bool flag() { return argument().ToBoolean(); }
  std::string text() { return argument().As<Napi::String>(); }
  Device& device() { return instance_->device(integer()); }
  // Both wait for the background replays that are in their way.
  Buffer& buffer() { return pinnedBuffer(false); }
  Buffer& writtenBuffer() { return pinnedBuffer(true); }

  static constexpr size_t kMostArguments = 16;

 private:
  Buffer& pinnedBuffer(bool isWritten);

  napi_env env_;
  Instance* instance_ = nullptr;
  napi_value arguments_[kMostArguments];
  size_t argumentCount_ = kMostArguments;
  size_t nextArgument_ = 0;
  napi_value list_ = nullptr;
  size_t firstPin_ = 0;  // Calls nest, when a collection frees buffers in the middle of one.
};

// Carries what JavaScript has just thrown through native code, to be thrown again as it is.
[[noreturn]] void throwPendingException(napi_env env);

// Makes the JavaScript error for the exception being handled. Its `halfcoreCode` says which HalfcoreError it becomes.
napi_value errorFromException(napi_env env);

template <auto kHandler>
void exportFunction(Napi::Object& exports, Instance& instance, const char* name) {
  const napi_callback callback = [](napi_env env, napi_callback_info info) -> napi_value {
    try {
      Call call(env, info);
      if constexpr (std::is_void_v<decltype(kHandler(call))>) {
        kHandler(call);
      } else {
        return kHandler(call);
      }
    } catch (...) {
      if (napi_value error = errorFromException(env)) napi_throw(env, error);
    }
    return nullptr;
  };
  napi_value function = nullptr;
  NAPI_THROW_IF_FAILED_VOID(
      exports.Env(), napi_create_function(exports.Env(), name, NAPI_AUTO_LENGTH, callback, &instance, &function));
  exports.Set(name, function);
}

}  // namespace halfcore
