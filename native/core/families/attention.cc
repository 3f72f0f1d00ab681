#include <algorithm>

#include "core/dispatch.h"

namespace halfcore {
namespace {

HeadRows headsOf(const LaunchOperand& operand, const Attention& problem, int tokens, int size) {
  const Strided view = operand.strided({4, {problem.batch, problem.heads, tokens, size}});
  require(view.data == nullptr || size == 1 || view.strides[3] == 1, "rows must be dense");
  return {{view.data, view.dtype}, view.strides[0], view.strides[1], view.strides[2]};
}

HeadRows alignedHeadsOf(const LaunchOperand& operand, const Attention& problem, int tokens, int size) {
  const HeadRows rows = headsOf(operand, problem, tokens, size);
  const int64_t strideBytes = (rows.batchStride | rows.headStride | rows.tokenStride) * sizeOf(rows.array.dtype);
  require(isFloat(rows.array.dtype) && (reinterpret_cast<uintptr_t>(rows.array.data) | strideBytes) % kVectorBytes == 0,
          "rows must be aligned floats");
  return rows;
}

template <class Operands>
void complete(Attention& problem, const Operands& operands) {
  require((problem.keySize | problem.valueSize) % 8 == 0 &&
              std::max(problem.keySize, problem.valueSize) <= kLargestHeadSize,
          "a head's size must be a multiple of 8, up to 128");
  problem.query = alignedHeadsOf(operands.query, problem, problem.queries, problem.keySize);
  problem.key = alignedHeadsOf(operands.key, problem, problem.keys, problem.keySize);
  problem.value = alignedHeadsOf(operands.value, problem, problem.keys, problem.valueSize);
  problem.mask = headsOf(operands.mask, problem, problem.queries, problem.keys);
  problem.seed = operands.seed.integers({2});
  const DType dtype = operands.query.dtype;
  require(operands.key.dtype == dtype && operands.value.dtype == dtype && operands.out.dtype == dtype,
          "the dtypes do not match");
  require(isFloat(problem.mask.array.dtype) || problem.mask.array.dtype == DType::Bool, "bad dtype for the mask");
  require(problem.dropout >= 0 && problem.dropout <= 1, "the chance of dropout is out of range");
}

}  // namespace

void dispatch(Backend& backend, AttentionParams& params, const AttentionOperands& operands) {
  Attention& problem = params.problem;
  complete(problem, operands);
  params.out = alignedHeadsOf(operands.out, problem, problem.queries, problem.valueSize);
  params.normalisers = operands.normalisers.floats({problem.batch, problem.heads, problem.queries, 2});
  backend.run(params);
}

void dispatch(Backend& backend, AttentionBackwardParams& params, const AttentionBackwardOperands& operands) {
  Attention& problem = params.problem;
  complete(problem, operands);
  params.out = alignedHeadsOf(operands.out, problem, problem.queries, problem.valueSize);
  params.gradient = alignedHeadsOf(operands.gradient, problem, problem.queries, problem.valueSize);
  params.normalisers = operands.normalisers.floats({problem.batch, problem.heads, problem.queries, 2});
  params.gradQuery = alignedHeadsOf(operands.gradQuery, problem, problem.queries, problem.keySize);
  params.gradKey = alignedHeadsOf(operands.gradKey, problem, problem.keys, problem.keySize);
  params.gradValue = alignedHeadsOf(operands.gradValue, problem, problem.keys, problem.valueSize);
  params.gradScores = operands.gradScores.floats({problem.batch, problem.heads, problem.queries, problem.keys});
  require(operands.gradient.dtype == operands.out.dtype, "the dtypes do not match");
  backend.run(params);
}

}  // namespace halfcore
