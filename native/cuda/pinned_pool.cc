#include "cuda/pinned_pool.h"

#include <algorithm>
#include <bit>

#include "cuda/check.h"

namespace halfcore::cuda {
namespace {

constexpr size_t kSmallestBlock = 4096;
// For each block size.
constexpr size_t kBudgetBytes = size_t{512} << 20;
constexpr size_t kBudgetBlocks = 1024;

}  // namespace

void PinnedPool::Destroy::operator()(Block* block) const noexcept {
  if (block->lastUse != nullptr) {
    cudaEventSynchronize(block->lastUse);
    cudaEventDestroy(block->lastUse);
  }
  if (block->data != nullptr) cudaFreeHost(block->data);
  delete block;
}

PinnedPool::OwnedBlock PinnedPool::create(size_t bytes) {
  OwnedBlock block(new Block{.bytes = bytes});
  check(cudaHostAlloc(reinterpret_cast<void**>(&block->data), bytes, cudaHostAllocDefault), "pin host memory");
  check(cudaEventCreateWithFlags(&block->lastUse, cudaEventDisableTiming), "create an event");
  return block;
}

PinnedPool::OwnedBlock PinnedPool::reuse(size_t bytes) {
  const std::lock_guard lock(mutex_);
  std::deque<OwnedBlock>& queue = returned_[bytes];
  if (queue.empty()) return nullptr;
  const cudaError_t status = cudaEventQuery(queue.front()->lastUse);
  if (status != cudaErrorNotReady) {
    check(status, "finish earlier work");
  } else if (queue.size() < std::min(kBudgetBlocks, kBudgetBytes / bytes)) {
    return nullptr;
  } else {
    check(cudaEventSynchronize(queue.front()->lastUse), "finish earlier work");
  }
  OwnedBlock block = std::move(queue.front());
  queue.pop_front();
  return block;
}

PinnedPool::Loan PinnedPool::borrow(size_t bytes) {
  OwnedBlock block;
  if (bytes <= kLargestCachedBlock) {
    bytes = std::bit_ceil(std::max(bytes, kSmallestBlock));
    block = reuse(bytes);
  }
  if (block == nullptr) block = create(bytes);
  Return toPool{shared_from_this()};
  return {block.release(), std::move(toPool)};
}

void PinnedPool::takeBack(Block* block) noexcept {
  OwnedBlock owned(block);
  if (owned->bytes > kLargestCachedBlock) return;
  const std::lock_guard lock(mutex_);
  returned_[owned->bytes].push_back(std::move(owned));
}

}  // namespace halfcore::cuda
