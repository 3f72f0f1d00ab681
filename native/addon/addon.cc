#include "addon/exports.h"

namespace {

Napi::Object initialise(Napi::Env env, Napi::Object exports) {
  auto* instance = new halfcore::Instance(env);
  env.SetInstanceData(instance);
  halfcore::exportRuntime(exports, *instance);
  halfcore::exportTransfers(exports, *instance);
  halfcore::exportLaunches(exports, *instance);
  halfcore::exportPrograms(exports, *instance);
  halfcore::exportUserKernels(exports, *instance);
  halfcore::exportMemory(exports, *instance);
  halfcore::exportCollectives(exports, *instance);
  return exports;
}

}  // namespace

NODE_API_MODULE(halfcore, initialise)
