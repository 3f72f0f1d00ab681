#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "decode/builder.h"
#include "ptx/fatbin.h"

namespace halfcore::sim {

class Module;

// A kernel as loaded on one device.
struct LoadedKernel {
  const Function* function;
  Program program;
  Resources resources;
  int architecture;
  int dynamicSharedLimit;
  bool allowsLargeClusters = false;
};

struct Kernel {
  Module* module;
  std::string symbol;
  std::map<int, LoadedKernel> onDevice;

  // Parses and decodes it, the first time.
  LoadedKernel& load(int device);
};

// One fatbin or PTX text. Nothing in it is read until one of its kernels or variables is used.
class Module {
 public:
  explicit Module(const void* fatbin) : fatbin_(fatbin) {}
  explicit Module(std::string ptx) : ownedText_(std::move(ptx)) {}

  bool isLibrary = false;  // loaded by the program at run time, not embedded by nvcc

  bool isText() const { return fatbin_ == nullptr; }
  Kernel& kernel(const std::string& symbol);
  const Image& image();
  const ModuleSyntax& syntax();
  const GlobalAddresses& globals(int device);

 private:
  const void* fatbin_ = nullptr;
  std::string ownedText_;
  std::optional<Image> image_;
  std::optional<ModuleSyntax> syntax_;
  std::map<int, GlobalAddresses> globals_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace halfcore::sim
