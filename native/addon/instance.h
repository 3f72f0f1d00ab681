#pragma once

#include <napi.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "addon/buffer_table.h"
#include "core/comm_module.h"
#include "core/cuda_module.h"
#include "core/device.h"
#include "replay/background.h"
#include "replay/replayer.h"

namespace halfcore {

// All the addon's state. Each JavaScript thread has its own.
class Instance {
 public:
  explicit Instance(Napi::Env env);
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  // 0 is the CPU, and 1 + n is GPU n. A device starts on first use.
  Device& device(int64_t index);
  Replayer& replayer(int64_t index);
  // Those that are not in use.
  void releaseArenas();
  // Returns the number of GPUs, or throws why there are none.
  int loadCuda(const std::string& path);
  std::unique_ptr<SideStream> createSideStream(int64_t index);

  // Loads the comm module, and joins the launcher's job.
  void joinJob(const std::string& path);
  Communicator& communicator() const;

  // The reused typed array through which launches pass their numbers.
  void useNumbers(const Napi::Float64Array& array);
  std::span<const double> numbers() const { return numbers_; }

  BufferTable buffers;
  Diagnostics diagnostics;
  BackgroundReplays background;
  std::map<int64_t, std::vector<napi_ref>> weakLists;
  // While a user's function runs in the middle of a launch. A call from it could free or move the launch's operands.
  bool isInUserKernel = false;

 private:
  Napi::Env env_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::map<int64_t, Replayer> replayers_;
  const CudaModule* cuda_ = nullptr;
  Communicator* communicator_ = nullptr;
  Napi::Reference<Napi::Float64Array> numberArray_;
  std::span<const double> numbers_;
};

}  // namespace halfcore
