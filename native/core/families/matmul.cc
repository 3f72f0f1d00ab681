#include <algorithm>

#include "core/dispatch.h"
#include "core/families/epilogue_checks.h"

namespace halfcore {
namespace {

Matrix matrixOf(const LaunchOperand& operand, const Extents& extents) {
  const Strided view = operand.strided(extents);
  const Matrix matrix{
      .data = view.data, .batchStride = view.strides[0], .rowStride = view.strides[1], .columnStride = view.strides[2]};
  require(isFloat(view.dtype) && matrix.batchStride >= 0 && std::min(matrix.rowStride, matrix.columnStride) == 1,
          "a matrix must be floats with a unit stride");
  return matrix;
}

}  // namespace

void dispatch(Backend& backend, MatmulParams& params, const MatmulOperands& operands) {
  params.dtype = operands.a.dtype;
  params.a = matrixOf(operands.a, {3, {params.batch, params.m, params.k}});
  params.b = matrixOf(operands.b, {3, {params.batch, params.k, params.n}});
  params.cacheOfB = operands.b.copies;
  params.bias = operands.bias.floats({params.n});
  params.out = operands.out.alignedFloats({params.batch, params.m, params.n});
  require(params.dtype == operands.b.dtype && widensFrom(params.out.dtype, params.dtype), "the dtypes do not match");
  completeEpilogue(params.epilogue, operands, params.batch * params.m, params.n);
  backend.run(params);
}

}  // namespace halfcore
