#include "memory/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "checks/fault.h"
#include "decode/program.h"

namespace halfcore::sim {
namespace {

constexpr uint64_t kGap = 1 << 16;
constexpr uint64_t kAlignment = 256;  // all that cudaMalloc promises

uint64_t guardedBase = 0;
uint64_t guardedBytes = 0;
std::atomic<uint64_t> firstHostTouch{0};
struct sigaction previousAction;

// Lets the host's access go through to a blank page, so that the next runtime call can report it as an error.
void onSegmentationFault(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uint64_t>(info->si_addr);
  if (address - guardedBase < guardedBytes) {
    uint64_t none = 0;
    firstHostTouch.compare_exchange_strong(none, address);
    const uint64_t page = getpagesize();
    if (mprotect(static_cast<char*>(info->si_addr) - address % page, page, PROT_READ | PROT_WRITE) == 0) return;
  }
  if (previousAction.sa_flags & SA_SIGINFO) return previousAction.sa_sigaction(signal, info, context);
  sigaction(SIGSEGV, &previousAction, nullptr);  // the access runs again, and meets the earlier disposition
}

std::byte* poisonedStorage(uint64_t bytes) {
  void* storage = std::aligned_alloc(kAlignment, roundUp(bytes + 1, kAlignment));
  return static_cast<std::byte*>(storage ? std::memset(storage, kPoison, bytes) : nullptr);
}

}  // namespace

std::byte* Allocation::host(uint64_t deviceAddress) {
  if (!storage) storage = poisonedStorage(bytes);
  if (!storage) fail(FaultKind::Unsupported, "the host cannot hold an allocation of %" PRIu64 " bytes", bytes);
  return storage + (deviceAddress - address);
}

DeviceMemory::DeviceMemory() {
  void* range = mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) {
    std::perror("halfcore simulator: cannot reserve device addresses");
    std::abort();
  }
  guardedBase = base_ = reinterpret_cast<uint64_t>(range);
  guardedBytes = kAddressSpace;
  next_ = base_ + kGap;
  struct sigaction action = {};
  action.sa_sigaction = onSegmentationFault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &previousAction);
}

Allocation* DeviceMemory::allocate(uint64_t bytes, int device) {
  Allocation allocation{next_ + kAlignment, bytes, device};
  if (device == Allocation::kHost) {
    allocation.storage = poisonedStorage(bytes);
    if (!allocation.storage) return nullptr;
    allocation.address = reinterpret_cast<uint64_t>(allocation.storage);
    // The host reuses addresses. Records of freed blocks inside this one move aside, since kernels may point to them.
    const uint64_t end = allocation.address + bytes;
    for (auto stale = allocations_.upper_bound(allocation.address);
         stale != allocations_.end() && stale->first < end;) {
      auto node = allocations_.extract(stale++);
      node.key() = ~uint64_t{0} - allocations_.size();
      allocations_.insert(std::move(node));
    }
  } else {
    if (!isDeviceAddress(next_ + bytes + 2 * kGap)) return nullptr;
    next_ += roundUp(bytes, kGap) + kGap;
  }
  return &(allocations_[allocation.address] = allocation);
}

void DeviceMemory::release(Allocation& allocation) {
  std::free(allocation.storage);
  allocation.storage = nullptr;
  allocation.freed = true;
}

Allocation* DeviceMemory::near(uint64_t address) {
  auto after = allocations_.upper_bound(address);
  return after == allocations_.begin() ? nullptr : &(--after)->second;
}

Allocation* DeviceMemory::find(uint64_t address, uint64_t length) {
  Allocation* allocation = near(address);
  return allocation && allocation->contains(address, length) ? allocation : nullptr;
}

std::string DeviceMemory::explainMiss(uint64_t address, uint64_t length) {
  const std::string access = format("%" PRIu64 " bytes at global address 0x%" PRIx64, length, address);
  const Allocation* allocation = isDeviceAddress(address) ? near(address + kGap / 4) : nullptr;
  if (!allocation) return "out of bounds: " + access + " are not device memory";
  const auto offset = static_cast<int64_t>(address - allocation->address);
  const bool afterFree = allocation->freed && static_cast<uint64_t>(offset) < allocation->bytes;
  return format("%s: %s are at offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
                afterFree ? "use after free" : "out of bounds", access.c_str(), offset, allocation->bytes);
}

uint64_t DeviceMemory::touchedByHost() { return firstHostTouch; }

}  // namespace halfcore::sim
