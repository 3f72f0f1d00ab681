#pragma once

#include <functional>

#include "addon/call.h"

namespace halfcore {

// Runs `wait` on Node's thread pool. The promise then gets what `settle` returns, or what either throws.
napi_value promiseAfter(napi_env env, const char* name, std::function<void()> wait,
                        std::function<napi_value(napi_env)> settle);

}  // namespace halfcore
