#include "core/dispatch.h"

namespace halfcore {

void dispatch(Backend& backend, GenerateParams& params, const GenerateOperands& operands) {
  using Kind = GenerateParams::Kind;
  params.out = operands.out.array({params.count});
  params.stream = operands.stream.integers({4});
  const DType dtype = params.out.dtype;
  const bool suits = params.kind == Kind::Bernoulli ? dtype == DType::Bool
                     : params.kind == Kind::Bits    ? dtype == DType::Int32
                                                    : params.kind == Kind::Sequence || isFloat(dtype);
  require(suits, "the dtype does not suit the distribution");
  backend.run(params);
}

}  // namespace halfcore
