#include "cuda/graph/capture.h"

#include <ranges>

#include "cuda/graph/schedule.h"

namespace halfcore::cuda {
namespace {

using CommandsByLaunch = std::vector<std::vector<Command>>;

bool isKernel(const Command& command) { return !command.kernelName.empty(); }

// Captures on a stream of its own, so that a failure cannot leave the backend's unusable, and in the mode that lets
// other threads go on allocating and waiting.
cudaError_t capture(const CommandsByLaunch& launches, cudaGraph_t& graph) {
  cudaStream_t stream = nullptr;
  cudaError_t status = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (status != cudaSuccess) return status;
  const std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> owner(stream, cudaStreamDestroy);
  status = cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  if (status != cudaSuccess) return status;
  for (const Command& command : launches | std::views::join) {
    if (status == cudaSuccess) status = command.call(stream);
  }
  const cudaError_t ending = cudaStreamEndCapture(stream, &graph);
  return status != cudaSuccess ? status : ending;
}

// The first launch would upload the graph too, but by then a refusal could only fail the step.
cudaError_t instantiate(const CommandsByLaunch& launches, cudaStream_t stream, cudaGraphExec_t& executable) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t made = nullptr;
  cudaError_t status = capture(launches, graph);
  if (status == cudaSuccess) status = cudaGraphInstantiate(&made, graph, 0);
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (status != cudaSuccess) return status;
  status = cudaGraphUpload(made, stream);
  if (status == cudaSuccess) {
    executable = made;
  } else {
    cudaGraphExecDestroy(made);
  }
  return status;
}

class CudaGraph final : public Graph {
 public:
  CudaGraph(CudaContext& context, CommandsByLaunch launches, bool watchesRanges)
      : context_(context), launches_(std::move(launches)), watchesRanges_(watchesRanges) {
    cudaError_t status = instantiate(launches_, context_.stream(), executable_);
    if (status == cudaErrorMemoryAllocation) {
      // Nothing may be freed during a capture, so it starts again.
      cudaGetLastError();
      context_.host().releaseCachedMemory();
      status = instantiate(launches_, context_.stream(), executable_);
    }
    if (status == cudaSuccess) return;
    if (losesDevice(status)) check(status, "capture a graph");
    cudaGetLastError();
    const std::string warning =
        "CUDA could not make a graph of a compiled step, so its kernels are launched one by one: " + describe(status);
    context_.host().warn(warning.c_str());
  }

  // The driver keeps what it needs of a graph that is still running.
  ~CudaGraph() override {
    if (executable_ != nullptr && context_.reactivate()) cudaGraphExecDestroy(executable_);
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  void run() override {
    prepare();
    if (executable_ != nullptr)
      return context_.checkLoading("launch a graph", [&] { return cudaGraphLaunch(executable_, context_.stream()); });
    for (const Command& command : launches_ | std::views::join) issue(command);
  }

  void noteKernels() override {
    for (const Command& command : launches_ | std::views::join) {
      if (isKernel(command)) context_.host().noteKernel(command.kernelName.c_str());
    }
  }

  void runLaunch(int launch) override {
    prepare();
    Host& host = context_.host();
    for (const Command& command : launches_.at(launch)) {
      if (isKernel(command)) {
        host.noteKernel(command.kernelName.c_str());
        host.beginKernel();
      }
      issue(command);
      if (isKernel(command)) host.endKernel(command.helper ? &*command.helper : nullptr);
    }
  }

 private:
  void prepare() {
    context_.activate();
    if (watchesRanges_) context_.watchRanges();
  }

  void issue(const Command& command) {
    context_.checkLoading(command.action, [&] { return command.call(context_.stream()); });
  }

  CudaContext& context_;
  CommandsByLaunch launches_;
  bool watchesRanges_;
  cudaGraphExec_t executable_ = nullptr;
};

Recording record(CudaContext& context, LaunchSequence& launches, std::optional<std::vector<void*>> addresses) {
  Recorder recorder(context, std::move(addresses));
  for (int launch = 0; launch < launches.count(); ++launch) {
    recorder.beginLaunch(launch);
    launches.dispatch(launch);
  }
  return recorder.take();
}

// A schedule that has its scratch memory.
struct Placement {
  Placement(Schedule chosen, LaunchSequence& launches) : schedule(std::move(chosen)) {
    if (schedule.scratchBytes == 0) return;
    auto* scratch = static_cast<std::byte*>(launches.scratch(schedule.scratchBytes));
    for (const size_t offset : schedule.blockOffsets) addresses.push_back(scratch + offset);
  }

  Schedule schedule;
  std::vector<void*> addresses;
};

// Helpers that stay with their products need no more memory than they do in eager mode.
Placement place(CudaContext& context, LaunchSequence& launches) {
  const Recording dryRun = record(context, launches, std::nullopt);
  std::vector<LaunchSequence::Slack> slacks(launches.count());
  for (int launch = 0; launch < launches.count(); ++launch) slacks[launch] = launches.slack(launch);
  try {
    return {schedule(dryRun, slacks), launches};
  } catch (const Error& error) {
    if (error.code() != Error::Code::OutOfMemory) throw;
  }
  for (int launch = 0; launch < launches.count(); ++launch) slacks[launch] = {launch, launch, launch + 1};
  Placement unmoved(schedule(dryRun, slacks), launches);
  context.host().warn(
      "The GPU has too little memory left to batch a compiled step's helper kernels, so it runs more of them");
  return unmoved;
}

CommandsByLaunch commandsOf(CudaContext& context, Recording& recording, const Schedule& schedule, int launchCount) {
  CommandsByLaunch launches(launchCount);
  Recorder recorder(context, std::nullopt);
  for (size_t index = 0; index < recording.steps.size(); ++index) {
    Recording::Step& step = recording.steps[index];
    std::vector<Command>& commands = launches[step.launch];
    if (!step.isJob()) commands.push_back(std::move(step.command));
    std::vector<const RecordedJob*> jobs;
    for (const int member : schedule.jobsAt.at(index)) jobs.push_back(&recording.steps[member].job);
    if (jobs.empty()) continue;
    jobs.front()->launcher(context, jobs);
    for (Recording::Step& batch : recorder.take().steps) commands.push_back(std::move(batch.command));
  }
  return launches;
}

}  // namespace

// The launches are recorded twice: first to learn what scratch memory they need, and then with its addresses, which
// end up inside arguments and tensor maps.
std::unique_ptr<Graph> captureGraph(CudaContext& context, LaunchSequence& launches) {
  const auto [schedule, addresses] = place(context, launches);
  Recording recording = record(context, launches, addresses);
  return std::make_unique<CudaGraph>(context, commandsOf(context, recording, schedule, launches.count()),
                                     recording.watchesRanges);
}

}  // namespace halfcore::cuda
