#include "cuda/kernels/hopper/patches.h"

namespace halfcore::cuda {
namespace {

int64_t patchCount(Point size, int widthShift, int heightShift) {
  return int64_t{ceilDiv(size.x, 1 << widthShift)} * ceilDiv(size.y, 1 << heightShift) *
         ceilDiv(size.image, kPatchSize >> (widthShift + heightShift));
}

PatchGrid gridOf(Point size, int widthShift, int heightShift) {
  return {size,
          widthShift,
          heightShift,
          Divider(ceilDiv(size.x, 1 << widthShift)),
          Divider(ceilDiv(size.y, 1 << heightShift)),
          checkedInt(patchCount(size, widthShift, heightShift), "patches")};
}

Windows windowsOf(const Gemm& problem) {
  if (problem.hasWindows) return problem.windows;
  const int lines = problem.a.alongK ? problem.m : problem.k;
  const int length = problem.a.alongK ? problem.k : problem.m;
  return {1, {1, 1, 1, 1, 0, 1}, {lines, lines, 1, 1, 0, 1}, length, length};
}

}  // namespace

PatchGrid PatchGrid::ofRuns(Point size) { return gridOf(size, kPatchShift, 0); }

PatchGrid PatchGrid::ofPixels(Point size) {
  int bestWidth = kPatchShift;
  int bestHeight = 0;
  for (int width = kPatchShift; width >= 0; --width) {
    for (int height = kPatchShift - width; height >= 0; --height) {
      if (patchCount(size, width, height) >= patchCount(size, bestWidth, bestHeight)) continue;
      bestWidth = width;
      bestHeight = height;
    }
  }
  return gridOf(size, bestWidth, bestHeight);
}

PatchedGemm::PatchedGemm(const Gemm& problem) : windows(windowsOf(problem)) {
  const Point outputs{windows.width.output, windows.height.output, windows.images};
  const PatchGrid pixels = problem.hasWindows ? PatchGrid::ofPixels(outputs) : PatchGrid::ofRuns(outputs);
  const PatchGrid elements = PatchGrid::ofRuns({windows.channels, windows.taps(), 1});
  rows = problem.a.alongK ? pixels : elements;
  depth = problem.a.alongK ? elements : pixels;
}

bool suitsTma(const Gemm& problem) {
  if (!problem.hasWindows) return true;
  const Windows& windows = problem.windows;
  // Each phase of a stride is a tensor map of its own, and no map may be empty. Groups would need a fifth dim.
  const auto hasMaps = [](const WindowAxis& axis) { return axis.stride <= 2 && axis.input >= axis.stride; };
  return problem.batch == 1 && hasMaps(windows.height) && hasMaps(windows.width) && windows.channels >= kPatchSize / 2;
}

}  // namespace halfcore::cuda
