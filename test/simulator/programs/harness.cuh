// A test program is a set of named cases. `program <case> [variant]` runs one, and exits with 0 only if it passes.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

inline void checkCuda(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("%s\n%s\n", cudaGetErrorName(error), cudaGetErrorString(error));
  std::exit(2);
}

inline void expectAt(bool holds, const char* condition, int line) {
  if (holds) return;
  std::printf("wrong at line %d: %s\n", line, condition);
  std::exit(3);
}

#define EXPECT(...) expectAt((__VA_ARGS__), #__VA_ARGS__, __LINE__)

inline void finish() {
  checkCuda(cudaGetLastError());
  checkCuda(cudaDeviceSynchronize());
}

template <class T>
T* allocate(size_t count) {
  T* pointer = nullptr;
  checkCuda(cudaMalloc(&pointer, count * sizeof(T)));
  return pointer;
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* pointer = allocate<T>(values.size());
  checkCuda(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return pointer;
}

template <class T>
std::vector<T> download(const T* pointer, size_t count) {
  finish();
  std::vector<T> values(count);
  checkCuda(cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

inline uint64_t randomBits() {
  static uint64_t state = 88172645463325252;
  state ^= state << 13;
  state ^= state >> 7;
  return state ^= state << 17;
}

// Sums of products of these are exact in every format that the matrix instructions take.
template <class T>
std::vector<T> smallIntegers(size_t count) {
  std::vector<T> values(count);
  for (T& value : values) value = T(static_cast<float>(static_cast<int>(randomBits() % 5) - 2));
  return values;
}

struct Case {
  const char* name;
  void (*run)();
};

// Set when the second argument is "faulty". A planted fault and its correct twin differ only by this.
inline bool planted = false;

inline int runCase(int count, char** arguments, std::initializer_list<Case> cases) {
  planted = count > 2 && std::strcmp(arguments[2], "faulty") == 0;
  for (const Case& each : cases) {
    if (count < 2) std::puts(each.name);
    if (count < 2 || std::strcmp(each.name, arguments[1]) != 0) continue;
    each.run();
    finish();
    std::puts("passed");
    return 0;
  }
  return count < 2 ? 0 : 4;
}
