#pragma once

#include "addon/call.h"

namespace halfcore {

// Each adds one group of functions to the addon. src/native holds the other half of every one.
void exportRuntime(Napi::Object& exports, Instance& instance);
void exportTransfers(Napi::Object& exports, Instance& instance);
void exportLaunches(Napi::Object& exports, Instance& instance);
void exportPrograms(Napi::Object& exports, Instance& instance);
void exportUserKernels(Napi::Object& exports, Instance& instance);
void exportMemory(Napi::Object& exports, Instance& instance);
void exportCollectives(Napi::Object& exports, Instance& instance);

}  // namespace halfcore
