#pragma once

#include "addon/call.h"

namespace halfcore {

// Each adds one group of functions to the addon. src/native holds the other half of every one.
void exportRuntime(Napi::Object& exports, Context& context);
void exportTransfers(Napi::Object& exports, Context& context);
void exportGeneralKernels(Napi::Object& exports, Context& context);
void exportNetworkKernels(Napi::Object& exports, Context& context);
void exportUpdateKernels(Napi::Object& exports, Context& context);
void exportCollectives(Napi::Object& exports, Context& context);

constexpr auto kRead = Call::Access::Read;
constexpr auto kWrite = Call::Access::Write;

}  // namespace halfcore
