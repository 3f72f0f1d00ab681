#pragma once

#include <numeric>
#include <optional>

#include "core/families/conv.h"
#include "cuda/kernels/gemm/problem.h"

namespace halfcore::cuda {

// The data gradient of a strided convolution is one unstrided convolution of y for each phase of x: the pixels whose
// coordinate leaves one remainder by the stride. A phase meets every `period`-th tap, last to first.

// The taps of one axis, regrouped so that each phase's are together and in the order in which it meets them.
struct TapOrder {
  int taps, period;
  bool reversed;

  static TapOrder unchanged(const ConvAxis& axis) { return {axis.kernel, 1, false}; }
  static TapOrder byPhase(const ConvAxis& axis) {
    return {axis.kernel, axis.stride / std::gcd(axis.stride, axis.dilation), true};
  }

  // A group is named by its lowest tap.
  HC_INLINE int sizeOf(int group) const { return taps / period + (group < taps % period ? 1 : 0); }
  HC_INLINE int startOf(int group) const {
    return group * (taps / period) + (group < taps % period ? group : taps % period);
  }
  HC_INLINE int placeInGroup(int tap) const {
    return reversed ? sizeOf(tap % period) - 1 - tap / period : tap / period;
  }
};

// In two dims, each phase's taps form one row-major block.
struct TapOrders {
  TapOrder height, width;

  HC_INLINE int startOf(int groupY, int groupX) const {
    return height.startOf(groupY) * width.taps + height.sizeOf(groupY) * width.startOf(groupX);
  }
  HC_INLINE int placeOf(int tapY, int tapX) const {
    const int groupX = tapX % width.period;
    return startOf(tapY % height.period, groupX) + height.placeInGroup(tapY) * width.sizeOf(groupX) +
           width.placeInGroup(tapX);
  }
};

struct Phase {
  int tapGroup;
  WindowAxis window;  // Over y.
};

inline int phaseCount(const ConvAxis& axis) { return std::min(axis.stride, axis.input); }

// Nothing if no tap reaches the phase, whose gradient is then zero.
inline std::optional<Phase> phaseOf(const ConvAxis& axis, int remainder) {
  const TapOrder order = TapOrder::byPhase(axis);
  for (int group = 0; group < std::min(order.period, axis.kernel); ++group) {
    const int64_t reach = int64_t{remainder} + axis.padBefore - int64_t{group} * axis.dilation;
    if (reach % axis.stride != 0) continue;
    const int taps = order.sizeOf(group);
    const int dilation = axis.dilation / (axis.stride / order.period);
    const int start = static_cast<int>(reach / axis.stride) - (taps - 1) * dilation;
    return Phase{group, {axis.output, ceilDiv(axis.input - remainder, axis.stride), taps, 1, start, dilation}};
  }
  return std::nullopt;
}

}  // namespace halfcore::cuda
