#include "core/dispatch.h"

namespace halfcore {

void dispatch(Backend& backend, ReduceParams& params, const ReduceOperands& operands) {
  using Kind = ReduceParams::Kind;
  const auto [outer, length, inner] = params.lines;
  params.in = operands.x.array({outer, length, inner});
  params.center = operands.center.floats({outer, inner});
  params.out = operands.out.array({outer, inner});
  if (params.kind == Kind::SumSquares || params.kind == Kind::SumExp) {
    require(params.center != nullptr && isFloat(params.in.dtype), "the sum needs floats and a center");
  }
  if (params.kind == Kind::ArgMax || params.kind == Kind::ArgMin) {
    require(params.out.dtype == DType::Int32 && length <= INT32_MAX, "positions must fit int32");
  }
  backend.run(params);
}

void dispatch(Backend& backend, SoftmaxParams& params, const SoftmaxOperands& operands) {
  const auto [outer, length, inner] = params.lines;
  const bool isLoss = params.kind == SoftmaxParams::Kind::CrossEntropy;
  const int64_t resultLength = isLoss ? 1 : length;
  params.x = operands.x.floatArray({outer, length, inner});
  params.gradient = operands.gradient.floatArray({outer, resultLength, inner});
  params.labels = operands.labels.array({outer, inner});
  params.weights = operands.weights.floats({length});
  params.out = operands.out.floatArray({outer, params.gradient.data != nullptr ? length : resultLength, inner});
  require(!isLoss || (params.labels.data != nullptr && !isFloat(params.labels.dtype)), "expected integer labels");
  backend.run(params);
}

void dispatch(Backend& backend, ScanParams& params, const ScanOperands& operands) {
  const auto [outer, length, inner] = params.lines;
  params.in = operands.x.array({outer, length, inner});
  params.out = operands.out.array({outer, length, inner});
  require(isFloat(params.in.dtype) ? isFloat(params.out.dtype) : params.out.dtype == DType::Int32,
          "a running sum has the wrong dtype");
  backend.run(params);
}

void dispatch(Backend& backend, CompactParams& params, const CompactOperands& operands) {
  params.mask = operands.mask.array({params.length});
  params.positions = operands.positions.integers({params.count});
  require(params.mask.dtype == DType::Bool, "expected a mask");
  backend.run(params);
}

void dispatch(Backend& backend, SortParams& params, const SortOperands& operands) {
  params.in = operands.x.array({params.rows, params.length});
  params.order = operands.order.integers({params.rows, params.length});
  require(params.in.dtype != DType::Int64, "int64 cannot be sorted");
  require(params.rows * params.length <= INT32_MAX, "a sort takes under 2^31 elements");
  backend.run(params);
}

}  // namespace halfcore
