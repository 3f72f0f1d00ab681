#include "addon/promise.h"

#include <exception>

namespace halfcore {
namespace {

struct PendingPromise {
  std::function<void()> wait;
  std::function<napi_value(napi_env)> settle;
  std::exception_ptr failure;
  napi_deferred deferred = nullptr;
  napi_async_work work = nullptr;

  static void execute(napi_env, void* self) {
    auto& pending = *static_cast<PendingPromise*>(self);
    try {
      pending.wait();
    } catch (...) {
      pending.failure = std::current_exception();
    }
  }

  static void complete(napi_env env, napi_status status, void* self) {
    const std::unique_ptr<PendingPromise> pending(static_cast<PendingPromise*>(self));
    napi_delete_async_work(env, pending->work);
    if (status != napi_ok) return;
    try {
      if (pending->failure) std::rethrow_exception(pending->failure);
      napi_resolve_deferred(env, pending->deferred, pending->settle(env));
    } catch (...) {
      if (napi_value error = errorFromException(env)) napi_reject_deferred(env, pending->deferred, error);
    }
  }
};

}  // namespace

napi_value promiseAfter(napi_env env, const char* name, std::function<void()> wait,
                        std::function<napi_value(napi_env)> settle) {
  auto pending = std::make_unique<PendingPromise>();
  pending->wait = std::move(wait);
  pending->settle = std::move(settle);
  napi_value promise = nullptr;
  require(napi_create_promise(env, &pending->deferred, &promise) == napi_ok &&
              napi_create_async_work(env, nullptr, Napi::String::New(env, name), PendingPromise::execute,
                                     PendingPromise::complete, pending.get(), &pending->work) == napi_ok &&
              napi_queue_async_work(env, pending->work) == napi_ok,
          "the wait could not be queued");
  std::ignore = pending.release();  // `complete` deletes it.
  return promise;
}

}  // namespace halfcore
