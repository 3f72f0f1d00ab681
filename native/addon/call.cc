#include "addon/call.h"

namespace halfcore {
namespace {

struct ThrownValue : std::exception {
  explicit ThrownValue(napi_value thrown) : value(thrown) {}
  napi_value value;
};

const char* nameOf(Error::Code code) {
  constexpr const char* kNames[] = {"ARGUMENT", "DEVICE", "DISPOSED", "OUT_OF_MEMORY", "CUDA", "COMM"};
  return kNames[static_cast<int>(code)];
}

// Plain Node-API, as node-addon-api aborts when a call fails in a worker that is being terminated.
napi_value makeError(napi_env env, Error::Code code, const char* text) {
  napi_value message = nullptr;
  napi_value name = nullptr;
  napi_value error = nullptr;
  napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &message);
  napi_create_string_utf8(env, nameOf(code), NAPI_AUTO_LENGTH, &name);
  if (napi_create_error(env, nullptr, message, &error) != napi_ok) return nullptr;
  napi_set_named_property(env, error, "halfcoreCode", name);
  return error;
}

}  // namespace

void throwPendingException(napi_env env) {
  napi_value value = nullptr;
  napi_get_and_clear_last_exception(env, &value);
  throw ThrownValue(value);
}

napi_value errorFromException(napi_env env) {
  try {
    throw;
  } catch (const ThrownValue& thrown) {
    return thrown.value;
  } catch (const Error& error) {
    return makeError(env, error.code(), error.what());
  } catch (const Napi::Error&) {
    return makeError(env, Error::Code::Argument, "a call into JavaScript failed");
  } catch (const std::bad_alloc&) {
    return makeError(env, Error::Code::OutOfMemory, "the host is out of memory");
  } catch (const std::exception& error) {
    return makeError(env, Error::Code::Device, error.what());
  }
}

Call::Call(napi_env env, napi_callback_info info) : env_(env) {
  void* data = nullptr;
  require(napi_get_cb_info(env, info, &argumentCount_, arguments_, nullptr, &data) == napi_ok, "unreadable call");
  require(argumentCount_ <= kMostArguments, "too many arguments");
  instance_ = static_cast<Instance*>(data);
  require(!instance_->isInUserKernel, "a kernel's cpu function cannot use tensors, only the arrays that it is given");
  firstPin_ = instance_->buffers.pinCount();
}

Napi::Value Call::argument() {
  require(nextArgument_ < argumentCount_, "too few arguments");
  if (list_ == nullptr) return {env_, arguments_[nextArgument_++]};
  napi_value element = nullptr;
  require(napi_get_element(env_, list_, nextArgument_++, &element) == napi_ok, "unreadable list");
  return {env_, element};
}

void Call::spreadArgument() {
  list_ = argument();
  uint32_t length = 0;
  require(napi_get_array_length(env_, list_, &length) == napi_ok, "expected an array");
  argumentCount_ = length;
  nextArgument_ = 0;
}

double Call::number() {
  double value = 0;
  require(napi_get_value_double(env_, argument(), &value) == napi_ok, "expected a number");
  return value;
}

Buffer& Call::pinnedBuffer(bool isWritten) {
  Buffer& found = *instance_->buffers.find(argument());
  if (const uint64_t job = found.blockingJob(isWritten)) instance_->background.waitFor(job);
  instance_->buffers.pin(found);
  if (isWritten) found.noteWrite();
  return found;
}

}  // namespace halfcore
