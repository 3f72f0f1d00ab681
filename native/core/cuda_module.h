#pragma once

#include <memory>

#include "core/backend.h"
#include "core/side_stream.h"

namespace halfcore {

// What the optional CUDA module gives the addon. All calls throw an Error that says why they cannot serve.
struct CudaModule {
  // At least 1. With no driver, too old a driver or no card, throws Error::Code::Device.
  int (*deviceCount)();
  // Cheap: it checks that the card is new enough, and leaves the context to the first allocation.
  std::unique_ptr<Backend> (*createBackend)(int ordinal, Host& host);
  // For one of this module's backends, which must outlive its use.
  std::unique_ptr<SideStream> (*createSideStream)(Backend& backend);
};

// The module's one export. Returns null unless `buildId` equals the HALFCORE_BUILD_ID it was compiled with, which
// scripts/build-id.js derives from the headers that both sides share.
using CudaModuleEntry = const CudaModule* (*)(const char* buildId);
constexpr const char* kCudaModuleEntry = "halfcoreCudaModule";

}  // namespace halfcore
