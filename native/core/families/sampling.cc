#include <algorithm>

#include "core/dispatch.h"

namespace halfcore {
namespace {

void checkImages(int batch, int depth, int height, int width) {
  require(std::max({depth, height, width}) <= 1 << 24 && fitsInt32(1.0 * batch * depth * height * width + 1),
          "a side may have up to 2^24 pixels, and a batch under 2^31");
}

}  // namespace

void dispatch(Backend& backend, GridSampleParams& params, const GridSampleOperands& operands) {
  const int batch = params.batch;
  checkImages(batch, params.depth, params.height, params.width);
  require(params.axes == 2 ? params.depth == 1 : params.axes == 3 && params.mode != GridSampleParams::Mode::Bicubic,
          "the grid has the wrong number of axes");
  params.x = operands.x.alignedFloats({batch, params.pixels(), params.channels});
  params.gradX = operands.gradX.alignedFloats({batch, params.pixels(), params.channels});
  params.grid = operands.grid.floats({batch, params.points, params.axes});
  params.gradGrid = operands.gradGrid.floats({batch, params.points, params.axes});
  params.y = operands.y.alignedFloats({batch, params.points, params.channels});
  params.gradient = operands.gradient.alignedFloats({batch, params.points, params.channels});
  require((params.x.data != nullptr || (params.y.data == nullptr && params.gradGrid == nullptr)) &&
              (params.gradient.data != nullptr || (params.gradX.data == nullptr && params.gradGrid == nullptr)),
          "an input is missing");
  backend.run(params);
}

void dispatch(Backend& backend, RoiAlignParams& params, const RoiAlignOperands& operands) {
  checkImages(params.batch, 1, params.height, params.width);
  params.x = (params.backward ? operands.out : operands.source)
                 .alignedFloats({params.batch, params.height, params.width, params.channels});
  params.y = (params.backward ? operands.source : operands.out)
                 .alignedFloats({params.boxes, params.binsDown, params.binsAcross, params.channels});
  params.rois = operands.rois.floats({params.boxes, 5});
  backend.run(params);
}

}  // namespace halfcore
