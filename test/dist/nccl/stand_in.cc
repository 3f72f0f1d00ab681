// Stands in for libnccl on the simulator. It is built from NCCL's own header, refuses what NCCL's manual rules out, and
// passes bytes between ranks through files. It reads its input on the given stream, and leaves its result queued there,
// so a caller that orders its streams wrongly gets wrong numbers. STAND_IN_FAULT=start|network makes rank 1 fail.
#include <nccl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "math/convert.h"

struct ncclComm {
  std::string folder;
  int rank, ranks, device;
  int turn = 0;
  std::vector<void*> results;
};

namespace {

using halfcore::DType;
using Bytes = std::vector<char>;

bool isFaulty(int rank, std::string_view kind) {
  const char* fault = std::getenv("STAND_IN_FAULT");
  return rank == 1 && fault != nullptr && fault == kind;
}

int currentDevice() {
  int device = -1;
  cudaGetDevice(&device);
  return device;
}

std::vector<Bytes> shareBytes(ncclComm& comm, const Bytes& own) {
  const auto pathOf = [&](int rank) {
    return comm.folder + "/" + std::to_string(comm.turn) + "-" + std::to_string(rank);
  };
  std::ofstream(pathOf(comm.rank) + ".part").write(own.data(), static_cast<std::streamsize>(own.size()));
  std::filesystem::rename(pathOf(comm.rank) + ".part", pathOf(comm.rank));
  std::vector<Bytes> all;
  for (int rank = 0; rank < comm.ranks; ++rank) {
    while (!std::filesystem::exists(pathOf(rank))) usleep(200);
    Bytes& part = all.emplace_back(std::filesystem::file_size(pathOf(rank)));
    std::ifstream(pathOf(rank)).read(part.data(), static_cast<std::streamsize>(part.size()));
  }
  ++comm.turn;
  return all;
}

template <class Combine>
ncclResult_t run(const void* from, void* to, size_t bytes, ncclComm_t comm, cudaStream_t stream, Combine combine) {
  if (stream == nullptr || currentDevice() != comm->device) return ncclInvalidUsage;
  Bytes own(bytes);
  if (cudaMemcpyAsync(own.data(), from, bytes, cudaMemcpyDeviceToHost, stream) != cudaSuccess ||
      cudaStreamSynchronize(stream) != cudaSuccess) {
    return ncclUnhandledCudaError;
  }
  const std::vector<Bytes> all = shareBytes(*comm, own);
  for (const Bytes& part : all) {
    if (part.size() != bytes) return ncclInvalidUsage;
  }
  const Bytes result = combine(all);
  void*& pinned = comm->results.emplace_back();
  if (cudaMallocHost(&pinned, result.size()) != cudaSuccess) return ncclUnhandledCudaError;
  std::memcpy(pinned, result.data(), result.size());
  const cudaError_t status = cudaMemcpyAsync(to, pinned, result.size(), cudaMemcpyHostToDevice, stream);
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

void add(Bytes& total, const Bytes& part, DType dtype, int64_t index) {
  using namespace halfcore::math;
  if (dtype == DType::Int32) {
    const int64_t sum = loadInteger(total.data(), dtype, index) + loadInteger(part.data(), dtype, index);
    storeInteger(total.data(), dtype, index, sum);
  } else {
    storeFloat(total.data(), dtype, index,
               loadFloat(total.data(), dtype, index) + loadFloat(part.data(), dtype, index));
  }
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) { return result == ncclRemoteError ? "remote error" : "error"; }
const char* ncclGetLastError(ncclComm_t) { return "from the stand-in"; }

// The id is a new folder's name, with a mark at its very end.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = STAND_IN_FOLDER "/XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return ncclSystemError;
  *id = {};
  std::filesystem::path(folder).filename().string().copy(id->internal, sizeof id->internal);
  id->internal[NCCL_UNIQUE_ID_BYTES - 1] = '!';
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  if (isFaulty(rank, "start")) return ncclSystemError;
  if (rank < 0 || rank >= ranks || id.internal[NCCL_UNIQUE_ID_BYTES - 1] != '!') return ncclInvalidArgument;
  *comm = new ncclComm{STAND_IN_FOLDER "/" + std::string(id.internal), rank, ranks, currentDevice()};
  const std::vector<Bytes> devices = shareBytes(**comm, {static_cast<char>(currentDevice())});
  for (int other = 0; other < ranks; ++other) {
    if (other != rank && devices[other] == devices[rank]) return ncclInvalidUsage;
  }
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = isFaulty(comm->rank, "network") ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  cudaSetDevice(comm->device);
  cudaDeviceSynchronize();
  for (void* pinned : comm->results) cudaFreeHost(pinned);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  if (op != ncclSum || (type != ncclFloat32 && type != ncclBfloat16 && type != ncclInt32)) return ncclInvalidArgument;
  const DType dtype = type == ncclFloat32 ? DType::Float32 : type == ncclInt32 ? DType::Int32 : DType::BFloat16;
  return run(from, to, count * sizeOf(dtype), comm, stream, [&](const std::vector<Bytes>& all) {
    Bytes total = all[0];
    for (size_t rank = 1; rank < all.size(); ++rank) {
      for (size_t index = 0; index < count; ++index) add(total, all[rank], dtype, static_cast<int64_t>(index));
    }
    return total;
  });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  if (type != ncclUint8 || from != static_cast<char*>(to) + comm->rank * count) return ncclInvalidArgument;
  return run(from, to, count, comm, stream, [](const std::vector<Bytes>& all) {
    Bytes joined;
    for (const Bytes& part : all) joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  if (type != ncclUint8 || root < 0 || root >= comm->ranks) return ncclInvalidArgument;
  return run(from, to, count, comm, stream, [&](const std::vector<Bytes>& all) { return all[root]; });
}
