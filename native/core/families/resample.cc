#include "core/dispatch.h"

namespace halfcore {

void dispatch(Backend& backend, ResampleParams& params, const ResampleOperands& operands) {
  const bool backward = params.backward;
  const int64_t batch = params.batch;
  const int64_t channels = params.channels;
  const ResampleAxis& height = params.height;
  const ResampleAxis& width = params.width;
  for (const ResampleAxis& axis : {height, width}) {
    require(axis.scale >= 0 && fitsInt32(axis.scale), "the scale is out of range");
    require(fitsInt32(1.0 * axis.output * axis.stride + axis.kernel + axis.padBefore + axis.padAfter + axis.input),
            "the window reaches past 2^31 pixels");
  }
  params.x = (backward ? operands.out : operands.source).alignedFloats({batch, height.input, width.input, channels});
  params.y = (backward ? operands.source : operands.out).alignedFloats({batch, height.output, width.output, channels});
  params.winners =
      (backward ? operands.savedWinners : operands.winners).array({batch, height.output, width.output, channels});
  if (params.winners.data != nullptr) {
    const int64_t taps = int64_t{height.kernel} * width.kernel;
    require(params.winners.dtype == (taps > 256 ? DType::Int32 : DType::UInt8) && taps <= 1 << 24,
            "a window may have up to 2^24 pixels");
  }
  require(params.winners.data != nullptr || !backward || !params.takesMaximum(), "the winners are missing");
  backend.run(params);
}

void dispatch(Backend& backend, FilterLinesParams& params, const FilterLinesOperands& operands) {
  const auto [outer, length, inner] = params.lines;
  params.x = operands.x.alignedFloats({outer, length, inner});
  params.out = operands.out.alignedFloats({outer, params.outputs, inner});
  params.starts = operands.starts.integers({params.outputs});
  params.weights = operands.weights.floats({params.outputs, params.taps});
  backend.run(params);
}

}  // namespace halfcore
