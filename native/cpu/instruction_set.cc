#include "cpu/instruction_set.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/error.h"

namespace halfcore {
namespace {

#ifdef __x86_64__
std::array<unsigned, 4> cpuid(unsigned leaf) {
  std::array<unsigned, 4> words{};
  __get_cpuid(leaf, &words[0], &words[1], &words[2], &words[3]);
  return words;
}
#endif

// Widest first. The features are those that binding.gyp lets the compiler use.
std::vector<InstructionSet> supportedSets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (cpuid(1)[2] & bit_F16C) != 0;
  if (hasAvx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    // Intel's cores run a bfloat16 dot product more slowly than the two multiply-adds that it stands for. The choice
    // goes by the maker and not by timing, so that a machine's bits never change.
    sets.push_back({"avx512", &avx512::kKernels, __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")});
  }
  if (hasAvx2) sets.push_back({"avx2", &avx2::kKernels, false});
#ifdef HC_EMULATED_AVX512
  if (hasAvx2) sets.push_back({"avx512", &avx512::kKernels, true});
#endif
#endif
  sets.push_back({"portable", &portable::kKernels, false});
  return sets;
}

}  // namespace

InstructionSet chooseInstructionSet() {
  const std::vector<InstructionSet> sets = supportedSets();
  const char* variable = std::getenv("HALFCORE_CPU");
  const std::string wanted = variable != nullptr ? variable : "";
  std::string supported;
  for (const InstructionSet& set : sets) {
    if (wanted.empty() || wanted == set.name) return set;
    supported += (supported.empty() ? "" : ", ") + std::string(set.name);
  }
  if (wanted == "avx512" || wanted == "avx2") {
    throw Error(Error::Code::Device, "HALFCORE_CPU is '" + wanted + "', but this CPU runs only " + supported);
  }
  throw Error(Error::Code::Argument, "HALFCORE_CPU must be avx512, avx2 or portable, got '" + wanted + "'");
}

std::string processorName() {
  std::string name;
#ifdef __x86_64__
  char brand[49] = {};
  for (unsigned part = 0; part < 3; ++part) std::memcpy(brand + 16 * part, cpuid(0x80000002 + part).data(), 16);
  name = brand;
  name.erase(0, name.find_first_not_of(' '));
  name.erase(name.find_last_not_of(' ') + 1);
#endif
  return name.empty() ? "CPU" : name;
}

}  // namespace halfcore
