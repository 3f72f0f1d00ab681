#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/simd/functions.h"
#include "math/sampling.h"

namespace halfcore::HC_ISA {

constexpr int kMostTaps = 16;
constexpr int kMostAxes = 3;

// The taps of a vector of one image's points.
struct PointTaps {
  int64_t count;
  int taps;
  Ints pixels[kMostTaps];  // Negative outside the image.
  Floats weights[kMostTaps];
  Floats slopes[kMostAxes][kMostTaps];
  Floats poison;

  // `first` counts the points of all images.
  template <bool kWithSlopes>
  HC_INLINE void find(const GridSampleParams& params, int64_t first, int64_t points) {
    if (params.mode != GridSampleParams::Mode::Bilinear || params.axes != 2)
      return findAny<kWithSlopes>(params, first, points);
    // As constants, so that the usual case is compiled with no loops or branches.
    GridSampleParams usual = params;
    usual.mode = GridSampleParams::Mode::Bilinear;
    usual.axes = 2;
    findAny<kWithSlopes>(usual, first, points);
  }

 private:
  template <bool kWithSlopes>
  HC_INLINE void findAny(const GridSampleParams& params, int64_t first, int64_t points) {
    const int counts[] = {params.tapsAlong(0), params.tapsAlong(1), params.tapsAlong(2)};
    count = points;
    poison = Floats{};
    math::GridTap<Vec> along[kMostAxes][4];
    along[2][0] = {0.0f, 1.0f, 0.0f};
#pragma GCC unroll 2
    for (int axis = 0; axis < params.axes; ++axis) {
      Floats coordinates{};
      HC_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        coordinates[lane] = params.grid[(first + least(lane, points - 1)) * params.axes + axis];
      const math::GridPlace<Vec> place(params, axis, coordinates);
      poison = (place.poison() + poison).lanes;
#pragma GCC unroll 2
      for (int tap = 0; tap < counts[axis]; ++tap) along[axis][tap] = place.tap(tap);
    }
    taps = 0;
    const auto whole = [](const math::GridTap<Vec>& tap)
                           HC_LAMBDA { return __builtin_convertvector(tap.pixel.lanes, Ints); };
    for (int k = 0; k < counts[2]; ++k) {
#pragma GCC unroll 2
      for (int j = 0; j < counts[1]; ++j) {
#pragma GCC unroll 2
        for (int i = 0; i < counts[0]; ++i, ++taps) {
          const math::GridTap<Vec>&x = along[0][i], &y = along[1][j], &z = along[2][k];
          const Ints outside = (whole(x) | whole(y) | whole(z)) >> 31;
          pixels[taps] = ((whole(z) * params.height + whole(y)) * params.width + whole(x)) | outside;
          weights[taps] = (x.weight * y.weight * z.weight).lanes;
          if (!kWithSlopes) continue;
          slopes[0][taps] = (x.slope * y.weight * z.weight).lanes;
          slopes[1][taps] = (x.weight * y.slope * z.weight).lanes;
          slopes[2][taps] = (x.weight * y.weight * z.slope).lanes;
        }
      }
    }
  }
};

}  // namespace halfcore::HC_ISA
