#include "cuda/cards.h"

#include <cstdlib>
#include <string_view>

#include "cuda/check.h"

namespace halfcore::cuda {
namespace {

constexpr int kOldestCapability = 75;
constexpr int kHopper = 90;
constexpr int kBuiltArchitectures[] = {HALFCORE_BUILT_ARCHITECTURES};

[[noreturn]] void refuse(const std::string& reason) { throw Error(Error::Code::Device, reason); }

std::string complaintAboutDriver() {
  int version = 0;
  cudaDriverGetVersion(&version);
  const std::string need = "halfcore needs driver 580 or newer, for CUDA 13";
  if (version == 0) return "no NVIDIA driver is installed; " + need;
  return "the NVIDIA driver is too old: it supports CUDA " + std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10) + ", and " + need;
}

// Which of the module's builds the driver runs on a card, or 0. Hopper's runs on no later card.
int buildFor(int capability) {
  int best = 0;
  for (const int built : kBuiltArchitectures) {
    const bool runs = built == kHopper ? capability == built : capability >= built;
    if (runs && built > best) best = built;
  }
  return best;
}

bool hopperKernelsAllowed() {
  const char* setting = std::getenv("HALFCORE_CUDA_KERNELS");
  if (setting == nullptr || *setting == '\0') return true;
  if (std::string_view(setting) == "sm_80") return false;
  throw Error(Error::Code::Argument, std::string("HALFCORE_CUDA_KERNELS must be sm_80 or unset, got ") + setting);
}

}  // namespace

int deviceCount() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) refuse(complaintAboutDriver());
  if (status != cudaSuccess && status != cudaErrorNoDevice)
    refuse("the NVIDIA driver did not start: " + describe(status));
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  refuse("the NVIDIA driver found no GPU" +
         (visible == nullptr ? "" : " with CUDA_VISIBLE_DEVICES='" + std::string(visible) + "'") + ": " +
         describe(cudaErrorNoDevice));
}

Card describeCard(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
  const int capability = properties.major * 10 + properties.minor;
  const std::string name = properties.name;
  const std::string architecture = "sm_" + std::to_string(capability);
  if (capability < kOldestCapability) {
    refuse(name + " is too old: it is " + architecture + ", and halfcore needs sm_75 or newer");
  }
  const int build = buildFor(capability);
  if (build == 0) refuse(name + " is " + architecture + ", which HALFCORE_CUDA_ARCHITECTURES left out of this build");
  return {name, architecture, {build, properties.multiProcessorCount, hopperKernelsAllowed() && build == kHopper}};
}

}  // namespace halfcore::cuda
