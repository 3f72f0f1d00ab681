// Launches the PTX that triton_kernels.py has written to the working directory.
#include <cuda_fp16.h>

#include <array>
#include <fstream>
#include <sstream>
#include <string>

#include "../programs/tensor_map.cuh"
#include "gemm_problem.cuh"

namespace {

void launch(const char* name, dim3 grid, std::vector<void*> arguments) {
  const std::string stem = std::string(name) + "-" + std::getenv("HALFCORE_SIM");
  std::stringstream ptx;
  ptx << std::ifstream(stem + ".ptx").rdbuf();
  int threads = 0;
  int sharedBytes = 0;
  EXPECT(static_cast<bool>(std::ifstream(stem + ".launch") >> threads >> sharedBytes));
  cudaLibrary_t library;
  cudaKernel_t kernel;
  checkCuda(cudaLibraryLoadData(&library, ptx.str().c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  checkCuda(cudaLibraryGetKernel(&kernel, library, name));
  checkCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes));
  void* noScratch = nullptr;  // Triton appends two such parameters
  arguments.insert(arguments.end(), 2, &noScratch);
  checkCuda(cudaLaunchKernel(kernel, grid, threads, arguments.data(), sharedBytes, nullptr));
}

void matmul() {
  GemmProblem<__half> p{272, 144, 464, true, false};
  launch("matmul", {3, 3}, {&p.a, &p.b, &p.d, &p.m, &p.n, &p.k});
  p.verify();
}

// Triton passes a tensor descriptor as its map, then its sizes, then its strides, outermost first.
struct Descriptor {
  CUtensorMap map;
  std::array<int32_t, 4> sizes;
  std::array<int64_t, 4> strides;

  Descriptor(__half* data, std::array<int32_t, 4> shape, std::array<cuuint32_t, 4> innermostFirstBox)
      : sizes(shape), strides{shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1} {
    const std::vector<cuuint64_t> dimensions(sizes.rbegin(), sizes.rend());
    std::vector<cuuint64_t> byteStrides(strides.rbegin() + 1, strides.rend());
    for (cuuint64_t& stride : byteStrides) stride *= sizeof *data;
    EXPECT(encodeTiled(&map, data, dimensions, byteStrides, {innermostFirstBox.begin(), innermostFirstBox.end()}) ==
           CUDA_SUCCESS);
  }

  void appendTo(std::vector<void*>& arguments) {
    arguments.push_back(&map);
    for (int32_t& size : sizes) arguments.push_back(&size);
    for (int64_t& stride : strides) arguments.push_back(&stride);
  }
};

void convolution() {
  constexpr int kImages = 2, kHeight = 11, kWidth = 13, kChannels = 64;
  // The same sums as a product with the explicit matrix of patches.
  GemmProblem<__half> p{kImages * kHeight * kWidth, kChannels, 9 * kChannels, true, false};
  const std::vector<__half> images = smallIntegers<__half>(p.m * kChannels);
  for (int i = 0; i < p.m * p.k; ++i) {
    const int pixel = i / p.k, tap = i % p.k / kChannels;
    const int dy = tap / 3 - 1, dx = tap % 3 - 1, y = pixel / kWidth % kHeight + dy, x = pixel % kWidth + dx;
    const bool inside = y >= 0 && y < kHeight && x >= 0 && x < kWidth;
    p.hostA[i] = inside ? images[(pixel + dy * kWidth + dx) * kChannels + i % kChannels] : __half(0.0F);
  }
  Descriptor descriptors[] = {{upload(images), {kImages, kHeight, kWidth, kChannels}, {64, 8, 8, 1}},
                              {p.b, {1, 9, kChannels, kChannels}, {64, 64, 1, 1}},
                              {p.d, {kImages, kHeight, kWidth, kChannels}, {64, 8, 8, 1}}};
  std::vector<void*> arguments;
  for (Descriptor& descriptor : descriptors) descriptor.appendTo(arguments);
  launch("convolution", {2, 2, kImages}, arguments);
  p.verify();
}

}  // namespace

int main(int count, char** arguments) {
  return runCase(count, arguments, {{"matmul", matmul}, {"convolution", convolution}});
}
