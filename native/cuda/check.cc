#include "cuda/check.h"

namespace halfcore::cuda {

bool losesDevice(cudaError_t status) {
  switch (status) {
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorECCUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
      return true;
    default:
      return false;
  }
}

namespace {

const char* outlook(cudaError_t status) {
  if (losesDevice(status)) {
    return "The device is lost, with its tensors, until the process restarts. An earlier op may be the cause; "
           "with CUDA_LAUNCH_BLOCKING=1, that op throws";
  }
  if (status == cudaErrorUnknown) return "CUDA does not say whether the device is lost";
  return "The device is not lost";
}

}  // namespace

std::string describe(cudaError_t status) {
  return std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")";
}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or CUB would report it again as its own.
  const auto code = status == cudaErrorMemoryAllocation ? Error::Code::OutOfMemory : Error::Code::Cuda;
  throw Error(code, std::string("CUDA could not ") + action + ": " + describe(status) + ". " + outlook(status));
}

}  // namespace halfcore::cuda
