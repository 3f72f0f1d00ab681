#include "addon/exports.h"

namespace {

Napi::Object initialise(Napi::Env env, Napi::Object exports) {
  auto* context = new halfcore::Context(env);
  env.SetInstanceData(context);
  exports.Set("numbers", context->numberArray());
  halfcore::exportRuntime(exports, *context);
  halfcore::exportTransfers(exports, *context);
  halfcore::exportGeneralKernels(exports, *context);
  halfcore::exportNetworkKernels(exports, *context);
  halfcore::exportUpdateKernels(exports, *context);
  halfcore::exportCollectives(exports, *context);
  return exports;
}

}  // namespace

NODE_API_MODULE(halfcore, initialise)
