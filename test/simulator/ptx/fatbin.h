// Finds, in the container that nvcc embeds, the PTX that a card would run and what ptxas made of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace halfcore::sim {

struct Image {
  int architecture = 0;  // 80 for compute_80
  std::string_view ptx;
  std::string_view cubin;  // machine code compiled from that PTX; empty if the fatbin has none
};

struct Resources {
  int registers = 0;  // 0 where there is no machine code to read it from
  int stackBytes = 0;
};

bool isFatbin(const void* data);
std::optional<Image> selectImage(const void* fatbin, int capability);
// The same for PTX that is in no container.
std::optional<Image> selectText(std::string_view ptx, int capability);
Resources readResources(std::string_view cubin, std::string_view kernel);

}  // namespace halfcore::sim
