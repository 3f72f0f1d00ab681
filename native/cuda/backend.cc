#include "cuda/backend.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "cuda/cards.h"
#include "cuda/check.h"
#include "cuda/graph/capture.h"
#include "cuda/kernels/kernels.h"
#include "cuda/pinned_pool.h"
#include "cuda/side_stream.h"

namespace halfcore::cuda {
namespace {

// A copy into pinned blocks. The first one's trailer gets the RangeFault, if there may be one.
class QueuedRead final : public PendingRead {
 public:
  QueuedRead(CudaContext& context, PinnedPool& pool, const void* source, size_t bytes)
      : ordinal_(context.ordinal()), bytes_(bytes) {
    if (borrowBlocks(pool)) {
      queueCopies(context, static_cast<const std::byte*>(source));
    } else {
      copyAtOnce(context, source);
    }
  }

  const void* wait() override {
    if (!blocks_.empty()) {
      check(cudaSetDevice(ordinal_), "select the device");
      check(cudaEventSynchronize(blocks_.back()->lastUse), "finish earlier work");
      if (hasFaultRecord_) fault_ = *faultRecord();
    }
    fault_.throwIfRaised();
    if (blocks_.size() == 1) return blocks_[0]->data;
    if (blocks_.size() > 1) joinBlocks();
    return joined_.get();
  }

 private:
  static constexpr size_t kPiece = PinnedPool::kLargestBlock;
  static_assert(sizeof(RangeFault) <= PinnedPool::kTrailerBytes);

  size_t bytesOfPiece(size_t index) const { return std::min(kPiece, bytes_ - index * kPiece); }
  RangeFault* faultRecord() const { return reinterpret_cast<RangeFault*>(blocks_[0]->data + blocks_[0]->bytes); }

  bool borrowBlocks(PinnedPool& pool) {
    do {
      blocks_.push_back(pool.borrow(bytesOfPiece(blocks_.size())));
    } while (blocks_.back() != nullptr && blocks_.size() * kPiece < bytes_);
    if (blocks_.back() == nullptr) blocks_.clear();
    return !blocks_.empty();
  }

  void queueCopies(CudaContext& context, const std::byte* source) {
    hasFaultRecord_ = context.collectRangeFault(faultRecord());
    for (size_t index = 0; index < blocks_.size(); ++index) {
      const PinnedPool::Block& block = *blocks_[index];
      check(cudaMemcpyAsync(block.data, source + index * kPiece, bytesOfPiece(index), cudaMemcpyDeviceToHost,
                            context.stream()),
            "copy to the host");
      check(cudaEventRecord(block.lastUse, context.stream()), "record an event");
    }
  }

  // Blocks come back only as reads are collected, perhaps by this very thread, so it waits for the device instead.
  void copyAtOnce(CudaContext& context, const void* source) {
    joined_ = std::make_unique_for_overwrite<std::byte[]>(bytes_);
    context.collectRangeFault(&fault_);
    check(cudaMemcpyAsync(joined_.get(), source, bytes_, cudaMemcpyDeviceToHost, context.stream()), "copy to the host");
    check(cudaStreamSynchronize(context.stream()), "finish earlier work");
  }

  void joinBlocks() {
    joined_ = std::make_unique_for_overwrite<std::byte[]>(bytes_);
    for (size_t index = 0; index < blocks_.size(); ++index) {
      std::memcpy(joined_.get() + index * kPiece, blocks_[index]->data, bytesOfPiece(index));
    }
    blocks_.clear();
  }

  int ordinal_;
  size_t bytes_;
  std::vector<PinnedPool::Loan> blocks_;
  std::unique_ptr<std::byte[]> joined_;
  bool hasFaultRecord_ = false;
  RangeFault fault_{};
};

// Left free for kernels that have yet to load, and for NCCL, unless a tensor needs it.
constexpr size_t kDriverReserveDivisor = 64;
constexpr size_t kLargestDriverReserve = size_t{512} << 20;

class CudaBackend final : public Backend {
 public:
  CudaBackend(int ordinal, DeviceTraits traits, DeviceInfo info, Host& host)
      : info_(std::move(info)), context_(ordinal, std::move(traits), host) {}

  ~CudaBackend() override {
    if (!context_.reactivate()) return;
    for (cudaEvent_t event : marks_) cudaEventDestroy(event);
  }

  DeviceInfo info() const override { return info_; }

  void* allocate(size_t bytes) override {
    context_.activate();
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "allocate memory");
    return data;
  }

  // cudaFree waits for the kernels that still use the memory.
  void release(void* data, size_t) noexcept override {
    if (context_.reactivate()) cudaFree(data);
  }

  size_t spareBytes() override {
    size_t free = 0;
    size_t total = 0;
    context_.activate();
    check(cudaMemGetInfo(&free, &total), "measure its free memory");
    return free - std::min({free, total / kDriverReserveDivisor, kLargestDriverReserve});
  }

  void discard(void*, size_t) noexcept override {}

  void upload(void* target, const void* source, size_t bytes) override {
    cudaStream_t stream = active().stream();
    for (size_t done = 0; done < bytes; done += PinnedPool::kLargestBlock) {
      const size_t piece = std::min(bytes - done, PinnedPool::kLargestBlock);
      const void* from = static_cast<const std::byte*>(source) + done;
      // If pending reads hold every block, the driver stages the piece itself, and may wait for the device to do so.
      const PinnedPool::Loan block = pinned_->borrow(piece);
      if (block != nullptr) from = std::memcpy(block->data, from, piece);
      check(cudaMemcpyAsync(static_cast<std::byte*>(target) + done, from, piece, cudaMemcpyHostToDevice, stream),
            "copy to the device");
      if (block != nullptr) check(cudaEventRecord(block->lastUse, stream), "record an event");
    }
  }

  void download(void* target, const void* source, size_t bytes) override {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, active().stream()), "copy to the host");
    synchronize();
  }

  std::unique_ptr<PendingRead> beginRead(const void* source, size_t bytes) override {
    return std::make_unique<QueuedRead>(active(), *pinned_, source, bytes);
  }

  void copy(void* target, const void* source, size_t bytes) override {
    active().enqueue("move a tensor", nullptr, [=](cudaStream_t stream) {
      return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream);
    });
  }

  void fillBytes(void* target, uint8_t value, size_t bytes) override { active().fillBytes(target, value, bytes); }

  void synchronize() override {
    if (context_.stream() == nullptr) return;
    RangeFault fault{};
    active().collectRangeFault(&fault);
    check(cudaStreamSynchronize(context_.stream()), "finish earlier work");
    fault.throwIfRaised();
  }

  void markTime() override {
    cudaStream_t stream = active().stream();
    if (markCount_ == marks_.size()) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDefault), "create an event");
      marks_.push_back(event);
    }
    check(cudaEventRecord(marks_[markCount_], stream), "record an event");
    ++markCount_;
  }

  // Adds up the intervals, since one float would lose the microseconds of a long profile.
  std::vector<double> takeTimeMarks() override {
    std::vector<double> times(std::exchange(markCount_, 0));
    if (times.empty()) return times;
    context_.activate();
    check(cudaEventSynchronize(marks_[times.size() - 1]), "finish earlier work");
    for (size_t index = 1; index < times.size(); ++index) {
      float interval = 0;
      check(cudaEventElapsedTime(&interval, marks_[index - 1], marks_[index]), "read the timer");
      times[index] = times[index - 1] + interval;
    }
    return times;
  }

  double runPeakLoop(DType dtype, int64_t iterations) override {
    return cuda::runPeakLoop(active(), dtype, iterations);
  }

  std::unique_ptr<Graph> capture(LaunchSequence& launches) override { return captureGraph(active(), launches); }

#define HC_RUN(name, Name) \
  void run(const Name##Params& params) override { cuda::name(active(), params); }
  HC_FAMILIES(HC_RUN)
#undef HC_RUN

  CudaContext& active() {
    context_.activate();
    return context_;
  }

 private:
  DeviceInfo info_;
  CudaContext context_;
  std::shared_ptr<PinnedPool> pinned_ = std::make_shared<PinnedPool>();
  std::vector<cudaEvent_t> marks_;  // The first `markCount_` are in use.
  size_t markCount_ = 0;
};

}  // namespace

std::unique_ptr<Backend> createBackend(int ordinal, Host& host, bool simulated) {
  Card card = describeCard(ordinal);
  DeviceInfo info{.name = std::move(card.name),
                  .architecture = std::move(card.architecture),
                  .simulated = simulated,
                  .multiprocessors = card.traits.multiprocessors};
  return std::make_unique<CudaBackend>(ordinal, std::move(card.traits), std::move(info), host);
}

std::unique_ptr<SideStream> createSideStream(Backend& backend) {
  const CudaContext& context = static_cast<CudaBackend&>(backend).active();
  return createStreamBeside(context.ordinal(), context.stream());
}

}  // namespace halfcore::cuda
