// halfcore_nccl_check <halfcore_cuda.so> [libnccl.so.2]
//
// Runs the comm module's NCCL calls and the CUDA module's side stream on every GPU, with a thread for each rank. Exits
// with 0 if every result is right, with 3 if there is no NCCL, and otherwise with 1.
#include <dlfcn.h>

#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include "build_id.h"
#include "comm/nccl_link.h"
#include "core/cuda_module.h"
#include "math/convert.h"

namespace {

using namespace halfcore;
using Kind = Collective::Kind;

struct Case {
  const char* name;
  Kind kind;
  DType dtype;
  int64_t count;
};

constexpr Case kCases[] = {
    {"sum of one float32", Kind::Sum, DType::Float32, 1},
    {"sum of float32", Kind::Sum, DType::Float32, 1'000'003},
    {"sum of bfloat16", Kind::Sum, DType::BFloat16, 100'008},
    {"sum of int32", Kind::Sum, DType::Int32, 1'001},
    {"gather of float32", Kind::Gather, DType::Float32, 195},
    {"gather of uint8", Kind::Gather, DType::UInt8, 100'003},
    {"broadcast of float16", Kind::Broadcast, DType::Float16, 100'003},
    {"broadcast of int64", Kind::Broadcast, DType::Int64, 1},
};

[[noreturn]] void quit(int code, const std::string& reason) {
  std::printf("%s\n", reason.c_str());
  std::fflush(stdout);
  std::_Exit(code);  // Other ranks may be waiting inside NCCL.
}

// Small enough that sums over sixteen ranks are exact in bfloat16.
float valueAt(int rank, int64_t index) { return static_cast<float>((index * 5 + rank * 3 + 1) % 13); }

float expectedAt(const Case& each, int ranks, int64_t index) {
  if (each.kind == Kind::Gather) return valueAt(static_cast<int>(index / each.count), index % each.count);
  if (each.kind == Kind::Broadcast) return valueAt(ranks - 1, index);
  float sum = 0;
  for (int rank = 0; rank < ranks; ++rank) sum += valueAt(rank, index);
  return sum;
}

// Copies need no scratch memory.
class BareHost final : public Host {
  void* acquire(size_t) override { quit(1, "a copy asked for scratch memory"); }
  void recycle(void*) override {}
  void releaseCachedMemory() override {}
  TunedPlans& tunedPlans() override { quit(1, "a copy asked for a plan"); }
  UserKernel& userKernel(int) override { quit(1, "a copy asked for a kernel"); }
  void noteKernel(const char*) override {}
  void beginKernel() override {}
  void endKernel(const Helper*) override {}
  void warn(const char*) override {}
  PlanRequest planRequest() const override { return {"", 0}; }
};

// As in backward, every collective is queued before the first is joined, and only the reads wait for the GPU.
void runCases(Backend& gpu, SideStream& stream, const comm::NcclLink& nccl, int rank, int ranks, std::barrier<>& all) {
  const auto lengthOf = [&](const Case& each) { return each.count * (each.kind == Kind::Gather ? ranks : 1); };
  std::vector<std::byte*> buffers;
  std::vector<std::unique_ptr<StreamFork>> forks;
  for (const Case& each : kCases) {
    const size_t size = sizeOf(each.dtype);
    auto* data = static_cast<std::byte*>(gpu.allocate(lengthOf(each) * size));
    if (data == nullptr) quit(1, "the GPU is out of memory");
    std::vector<std::byte> own(each.count * size);
    for (int64_t index = 0; index < each.count; ++index) {
      math::storeFloat(own.data(), each.dtype, index, valueAt(rank, index));
    }
    gpu.fillBytes(data, 0xFF, lengthOf(each) * size);
    gpu.upload(data + (each.kind == Kind::Gather ? rank * own.size() : 0), own.data(), own.size());
    buffers.push_back(data);
    forks.push_back(stream.fork());
  }
  // Within one process, an allocation on one GPU may wait for a collective on another.
  all.arrive_and_wait();
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto [name, kind, dtype, count] = kCases[i];
    nccl.enqueue({kind, {buffers[i], dtype}, count, ranks - 1, name, true, 0, &gpu}, *forks[i]);
  }
  all.arrive_and_wait();
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Case& each = kCases[i];
    std::vector<std::byte> result(lengthOf(each) * sizeOf(each.dtype));
    forks[i]->join();
    gpu.download(result.data(), buffers[i], result.size());
    for (int64_t index = 0; index < lengthOf(each); ++index) {
      if (math::loadFloat(result.data(), each.dtype, index) == expectedAt(each, ranks, index)) continue;
      quit(1,
           std::string(each.name) + ": element " + std::to_string(index) + " is wrong on GPU " + std::to_string(rank));
    }
    all.arrive_and_wait();
    if (rank == 0) std::printf("ok: %s\n", each.name);
  }
}

const CudaModule& loadCuda(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) quit(1, dlerror());
  const auto entry = reinterpret_cast<CudaModuleEntry>(dlsym(library, kCudaModuleEntry));
  const CudaModule* module = entry == nullptr ? nullptr : entry(HALFCORE_BUILD_ID);
  if (module == nullptr) quit(1, std::string(path) + " is from another build");
  return *module;
}

void orQuit(int code, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    quit(code, error.what());
  }
}

void runRanks(const CudaModule& cuda, const std::string& library) {
  const int ranks = cuda.deviceCount();
  const ncclUniqueId id = comm::NcclLink(library).makeId();
  std::barrier<> all(ranks);
  const auto runRank = [&](int rank) {
    BareHost host;
    const std::unique_ptr<Backend> gpu = cuda.createBackend(rank, host);
    const std::unique_ptr<SideStream> stream = cuda.createSideStream(*gpu);
    comm::NcclLink nccl(library);
    nccl.connect(*stream, id, rank, ranks);
    runCases(*gpu, *stream, nccl, rank, ranks, all);
    nccl.checkHealth();
    nccl.disconnect();
  };
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back([&, rank] { orQuit(1, [&] { runRank(rank); }); });
  for (std::thread& thread : threads) thread.join();
  std::printf("passed on %d GPU%s\n", ranks, ranks == 1 ? ", which proves only a world of one" : "s");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) quit(2, "Usage: halfcore_nccl_check <halfcore_cuda.so> [libnccl.so.2]");
  const std::string library = argc > 2 ? argv[2] : "libnccl.so.2";
  orQuit(3, [&] { std::printf("NCCL version %d\n", comm::NcclLink(library).version()); });
  orQuit(1, [&] { runRanks(loadCuda(argv[1]), library); });
}
