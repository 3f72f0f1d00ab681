#include <algorithm>

#include "core/dispatch.h"
#include "core/families/epilogue_checks.h"

namespace halfcore {

void dispatch(Backend& backend, ConvParams& params, const ConvOperands& operands) {
  using Pass = ConvParams::Pass;
  const Pass pass = params.pass;
  const int batch = params.batch;
  const int in = params.inChannels;
  const int out = params.outChannels;
  const ConvAxis& height = params.height;
  const ConvAxis& width = params.width;
  for (const ConvAxis& axis : {height, width}) {
    require(
        fitsInt32(1.0 * axis.output * axis.stride + 1.0 * axis.kernel * axis.dilation + axis.padBefore + axis.input),
        "the window reaches past 2^31 pixels");
  }
  require(in % params.groups == 0 && out % params.groups == 0, "the groups do not divide the channels");
  require(fitsInt32(1.0 * batch * height.input * width.input) &&
              fitsInt32(1.0 * batch * height.output * width.output) &&
              fitsInt32(1.0 * height.kernel * width.kernel * std::max(in, out)),
          "a batch must have under 2^31 pixels, and a filter under 2^31 weights");

  const LaunchOperand& x = pass == Pass::Data ? operands.out : operands.a;
  const LaunchOperand& y = pass == Pass::Forward ? operands.out : (pass == Pass::Data ? operands.a : operands.b);
  const LaunchOperand& w = pass == Pass::Weight ? operands.out : operands.b;
  params.x = x.alignedFloats({batch, height.input, width.input, in});
  params.y = y.alignedFloats({batch, height.output, width.output, out});
  params.w = w.alignedFloats({out, height.kernel, width.kernel, in / params.groups});
  params.cacheOfW = w.copies;
  params.bias = operands.bias.floats({pass == Pass::Data ? in : out});
  params.moments = operands.moments.floats({3, out});
  require(operands.a.dtype == operands.b.dtype &&
              widensFrom(operands.out.dtype, pass == Pass::Weight ? DType::Float32 : operands.a.dtype),
          "the dtypes do not match");
  const int64_t pixels = pass == Pass::Data ? height.input * width.input : height.output * width.output;
  completeEpilogue(params.epilogue, operands, batch * pixels, pass == Pass::Data ? in : out);
  require(params.epilogue.isEmpty() || (pass != Pass::Weight && params.moments == nullptr),
          "this pass can have no epilogue");
  backend.run(params);
}

}  // namespace halfcore
