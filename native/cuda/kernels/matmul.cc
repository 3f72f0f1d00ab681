#include "cuda/kernels/epilogue/separate.h"
#include "cuda/kernels/gemm/gemm.h"
#include "cuda/kernels/gemm/operands.h"
#include "cuda/kernels/kernels.h"

namespace halfcore::cuda {
namespace {

// One of the matrices, with `extent` rows or columns besides its k.
class Factor {
 public:
  Factor(CudaContext& context, const MatmulParams& params, const Matrix& matrix, int64_t extent, int64_t stride,
         int64_t strideOfK, OperandReuse reuse)
      : alongK_(strideOfK == 1 && (stride != 1 || params.k >= extent)),
        lines_(context,
               {.array = {const_cast<void*>(matrix.data), params.dtype},
                .batch = params.batch,
                .lines = alongK_ ? extent : params.k,
                .length = alongK_ ? params.k : extent,
                .batchStride = matrix.batchStride,
                .pitch = alongK_ ? stride : strideOfK},
               reuse) {}

  GemmOperand operand() const { return lines_.operand(alongK_); }

 private:
  bool alongK_;
  AlignedLines lines_;
};

// A stack of matrices against one is a single taller product, which wastes less of each tile.
MatmulParams flattenBatch(MatmulParams params) {
  const Matrix& a = params.a;
  const bool stacks = params.b.batchStride == 0 && a.columnStride == 1 && a.batchStride == params.m * a.rowStride;
  if (stacks && params.batch * params.m <= INT32_MAX / 2) {
    params.m *= params.batch;
    params.batch = 1;
  }
  return params;
}

}  // namespace

void matmul(CudaContext& context, const MatmulParams& given) {
  const MatmulParams params = flattenBatch(given);
  const Factor a(context, params, params.a, params.m, params.a.rowStride, params.a.columnStride, {});
  const Factor b(context, params, params.b, params.n, params.b.columnStride, params.b.rowStride,
                 OperandReuse::second(params.cacheOfB));
  const int m = checkedInt(params.m, "rows");
  const int n = checkedInt(params.n, "columns");
  const DType dtype = arithmeticType(params.dtype, context.traits());
  const bool fuses = a.operand().alongK && suitsGemm(params.epilogue, n, dtype, params.out.dtype);
  const Output out = Output::matrix(params.out, m, params.m * params.n, params.n, 1);
  runGemm(context, "matmul",
          {.dtype = dtype,
           .batch = checkedInt(params.batch, "matrices"),
           .m = m,
           .n = n,
           .k = checkedInt(params.k, "terms in a sum"),
           .a = a.operand(),
           .b = b.operand(),
           .out = fuses ? out.with(params.epilogue) : out,
           .bias = {params.bias, 0}});
  if (!fuses && !params.epilogue.isEmpty())
    applyEpilogue(context, params.epilogue, params.out, params.batch * params.m, n);
}

}  // namespace halfcore::cuda
