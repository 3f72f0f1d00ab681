// The only file that is compiled once for each runtime: the real one and the simulator.
#include <cstring>

#include "build_id.h"
#include "core/cuda_module.h"
#include "cuda/backend.h"
#include "cuda/cards.h"

extern "C" __attribute__((visibility("default"))) const halfcore::CudaModule* halfcoreCudaModule(const char* buildId) {
  static constexpr halfcore::CudaModule kModule{
      halfcore::cuda::deviceCount,
      [](int ordinal, halfcore::Host& host) {
        return halfcore::cuda::createBackend(ordinal, host, HALFCORE_SIMULATED);
      },
      halfcore::cuda::createSideStream,
  };
  return std::strcmp(buildId, HALFCORE_BUILD_ID) == 0 ? &kModule : nullptr;
}
