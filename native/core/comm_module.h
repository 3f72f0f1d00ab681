#pragma once

#include <memory>
#include <string>

#include "core/backend.h"
#include "core/side_stream.h"

namespace halfcore {

// Something that every rank does, in place on dense memory.
struct Collective {
  enum class Kind {
    Sum,        // Of float32, bfloat16 or int32. Every rank gets the same bits.
    Gather,     // `data` has room for `count` elements a rank, with this rank's already in their place.
    Broadcast,  // From `root`.
  };
  Kind kind;
  Array data;
  int64_t count;
  int root;
  // Completes "rank 1 is in ...". Ranks must agree on it, as on all of the above but the address.
  std::string label;
  // A background collective runs while the caller goes on. Those keep their order, but any other may overtake them.
  bool background;
  int64_t tally;  // Added up over the ranks, on the host, wherever the data is.
  Backend* gpu;   // Null for host memory.
};

// This process's part in a job. Used by one thread.
class Communicator {
 public:
  virtual int rank() const = 0;
  virtual int worldSize() const = 0;
  virtual int localRank() const = 0;

  // Every rank calls it, before its first collective on a GPU. Returns nothing if the NCCL in `library` will carry
  // them, and otherwise why they will be staged through the host.
  virtual std::string connectGpu(std::unique_ptr<SideStream> stream, const std::string& library) = 0;

  // The memory is the collective's until `finish`, which returns the ranks' tallies. Unless the collective is in the
  // background, `finish` comes next. It throws Error::Code::Comm if the ranks are waiting for different things.
  virtual int64_t start(const Collective& collective) = 0;
  virtual int64_t finish(int64_t ticket) = 0;

  // With 0, waits for the other ranks to leave too. With any other code, the job ends when this process does.
  virtual void leave(int exitCode) = 0;

 protected:
  ~Communicator() = default;
};

// What the optional comm module gives the addon.
struct CommModule {
  // Joins the launcher's job, once in a process's life.
  Communicator& (*join)();
};

// The module's one export, which checks the build id as the CUDA module's does.
using CommModuleEntry = const CommModule* (*)(const char* buildId);
constexpr const char* kCommModuleEntry = "halfcoreCommModule";

}  // namespace halfcore
