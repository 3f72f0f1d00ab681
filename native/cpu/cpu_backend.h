#pragma once

#include <memory>

#include "core/backend.h"

namespace halfcore {

class CpuBackend : public Backend {
 public:
  // Throws unless `threads` is from 1 to 1024.
  virtual void setThreads(int threads) = 0;
  virtual int threads() const = 0;
};

// Throws if HALFCORE_CPU or HALFCORE_THREADS holds a value that cannot serve.
std::unique_ptr<CpuBackend> createCpuBackend(Host& host);

}  // namespace halfcore
