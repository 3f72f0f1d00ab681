#include "addon/nvrtc.h"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "core/error.h"

namespace halfcore {
namespace {

// The part of nvrtc.h that is used, so that building needs no toolkit. Each call returns 0 for success.
class Nvrtc {
 public:
  using Program = void*;

  explicit Nvrtc(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ != nullptr) return;
    throw Error(Error::Code::Device, std::string("compiling CUDA source needs NVRTC, which did not load: ") +
                                         dlerror() +
                                         ". Install it, set HALFCORE_NVRTC to its path, or give the kernel's PTX");
  }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(symbol(name))(arguments...);
  }

  std::string text(Program program, const char* sizeGetter, const char* getter) const {
    size_t bytes = 0;
    call(sizeGetter, program, &bytes);
    std::vector<char> characters(bytes + 1);
    call(getter, program, characters.data());
    return characters.data();
  }

  // The newest that it knows and the card runs. The driver compiles PTX for any later card.
  int architectureFor(int capability) const {
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> known(count);
    call("nvrtcGetSupportedArchs", known.data());
    int newest = 0;
    for (const int each : known) newest = each <= capability && each > newest ? each : newest;
    return newest > 0 ? newest : capability;
  }

  std::filesystem::path folder() const {
    Dl_info info{};
    dladdr(symbol("nvrtcVersion"), &info);
    return std::filesystem::path(info.dli_fname).parent_path();
  }

  // NVRTC opens this by name alone, and so would miss it in a folder that the system's loader does not search.
  void loadBuiltins() const {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    const std::string name = "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
    dlopen((folder() / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

 private:
  void* symbol(const char* name) const {
    void* found = dlsym(library_, name);
    if (found == nullptr) throw Error(Error::Code::Device, std::string("the NVRTC library has no ") + name);
    return found;
  }

  void* library_;  // Never closed: it has exit handlers.
};

}  // namespace

std::string compileToPtx(const std::string& library, const std::string& fileName, const std::string& source,
                         int capability) {
  const Nvrtc nvrtc(library);
  nvrtc.loadBuiltins();
  const std::string architecture = "--gpu-architecture=compute_" + std::to_string(nvrtc.architectureFor(capability));
  // The toolkit and NVIDIA's wheels both keep headers, such as cuda_fp16.h, beside the libraries' folder.
  const std::string include = "--include-path=" + (nvrtc.folder() / ".." / "include").string();
  const char* options[] = {architecture.c_str(), include.c_str()};
  const char* const* noHeaders = nullptr;
  Nvrtc::Program program = nullptr;
  if (nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), fileName.c_str(), 0, noHeaders, noHeaders) != 0) {
    throw Error(Error::Code::Cuda, "NVRTC could not start a compilation");
  }
  const bool compiled = nvrtc.call("nvrtcCompileProgram", program, static_cast<int>(std::size(options)), options) == 0;
  std::string result = compiled ? nvrtc.text(program, "nvrtcGetPTXSize", "nvrtcGetPTX")
                                : nvrtc.text(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
  nvrtc.call("nvrtcDestroyProgram", &program);
  if (!compiled) throw Error(Error::Code::Cuda, "its source did not compile:\n" + result);
  return result;
}

}  // namespace halfcore
