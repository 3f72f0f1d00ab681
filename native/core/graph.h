#pragma once

#include <cstddef>

namespace halfcore {

// Launches whose operands stay where they are, as a backend is given them to capture.
class LaunchSequence {
 public:
  // How far a backend may move the helpers of a product, so that one kernel can do those of many.
  struct Slack {
    int inputReadyAt;    // The first operand is in place before this launch, and stays so until the product.
    int weightsReadyAt;  // The same for the second.
    int resultNeededAt;  // No launch before this one touches the product's `out`. It may be count().
  };

  virtual int count() const = 0;
  // Calls the backend's `run`, with no WeightCopies. It may be called again.
  virtual void dispatch(int launch) = 0;
  virtual Slack slack(int launch) const = 0;
  // Uninitialised memory that stays where it is for as long as the graph. Other graphs use it between this one's runs.
  // Throws when there is none, and only then may it be asked for again.
  virtual void* scratch(size_t bytes) = 0;

 protected:
  ~LaunchSequence() = default;
};

// Captured launches, which give the bits that they would one by one. It must go before its backend does.
class Graph {
 public:
  virtual ~Graph() = default;
  // Queues them all. It names no kernel to the Host.
  virtual void run() = 0;
  // Names each kernel of a run to the Host, for a trace.
  virtual void noteKernels() = 0;
  // Queues the same kernels as `run` for one launch, named and timed through the Host. A kernel that serves many
  // launches belongs to the one that it runs with. Each launch must be run, in order.
  virtual void runLaunch(int launch) = 0;
};

}  // namespace halfcore
