#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

namespace halfcore::cuda {

// Page-locked host memory, which copies can use without blocking the host. Any thread may return a block.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  static constexpr size_t kLargestCachedBlock = size_t{16} << 20;

  struct Block {
    std::byte* data = nullptr;
    size_t bytes = 0;
    cudaEvent_t lastUse = nullptr;  // Record it behind each copy: the block is not lent again until then.
  };

  struct Return {
    std::shared_ptr<PinnedPool> pool;
    void operator()(Block* block) const noexcept { pool->takeBack(block); }
  };
  using Loan = std::unique_ptr<Block, Return>;

  PinnedPool() = default;
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;

  // Waits for the device only when the host has run a whole budget of copies ahead of it.
  Loan borrow(size_t bytes);

 private:
  struct Destroy {
    void operator()(Block* block) const noexcept;
  };
  using OwnedBlock = std::unique_ptr<Block, Destroy>;

  static OwnedBlock create(size_t bytes);
  OwnedBlock reuse(size_t bytes);
  void takeBack(Block* block) noexcept;

  std::mutex mutex_;
  std::map<size_t, std::deque<OwnedBlock>> returned_;  // By size, oldest first.
};

}  // namespace halfcore::cuda
