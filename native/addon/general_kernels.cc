// Decodes the calls of src/native/general-kernels.ts.

#include "addon/exports.h"
#include "math/convert.h"
#include "math/elementwise.h"

namespace halfcore {
namespace {

struct FormulaInfo {
  const char* name;
  int arity;
};

#define HC_INFO(name, inputs, expression) {#name, inputs},
constexpr FormulaInfo kFormulas[] = {HC_FORMULAS(HC_INFO)};
#undef HC_INFO

bool hasIntegerForm(int formula) {
#define HC_ID(name, expression) math::Formula::name,
  constexpr math::Formula kExact[] = {HC_INTEGER_FORMULAS(HC_ID)};
#undef HC_ID
  return std::ranges::find(kExact, static_cast<math::Formula>(formula)) != std::end(kExact);
}

void map(Call& call) {
  MapParams params{};
  params.formula = static_cast<int>(call.integer(0, std::ssize(kFormulas) - 1));
  params.arity = kFormulas[params.formula].arity;
  params.integer = call.flag();
  Call::require(!params.integer || hasIntegerForm(params.formula), "the formula has no integer form");
  params.coefficients = {call.real(), call.real()};
  params.extents = call.extents();
  params.out = call.strided(kWrite, params.extents);

  Strided* views[1 + kMaxMapInputs] = {&params.out};
  size_t viewCount = 1;
  for (MapInput& input : std::span(params.inputs, params.arity)) {
    if (call.skipAbsent()) {
      input.constant = params.integer ? static_cast<double>(call.integer()) : call.number();
      continue;
    }
    input.view = call.strided(kRead, params.extents);
    Call::require(!params.integer || !isFloat(input.view.dtype), "an integer formula got a float");
    views[viewCount++] = &input.view;
  }
  coalesce(params.extents, {views, viewCount});
  call.backend().map(params);
}

uint64_t twoWords(Call& call) {
  const auto high = static_cast<uint64_t>(call.integer(0, UINT32_MAX));
  return high << 32 | static_cast<uint64_t>(call.integer(0, UINT32_MAX));
}

void generate(Call& call) {
  using Kind = GenerateParams::Kind;
  GenerateParams params{};
  params.kind = call.choice(Kind::Bits);
  params.count = call.size();
  params.seed = twoWords(call);
  params.counter = call.integer(0);
  params.start = call.number();
  params.step = call.number();
  params.probability = call.real();
  params.out = call.array(kWrite, {params.count});
  const DType dtype = params.out.dtype;
  const bool suits = params.kind == Kind::Bernoulli ? dtype == DType::Bool
                     : params.kind == Kind::Bits    ? dtype == DType::Int32
                                                    : params.kind == Kind::Sequence || isFloat(dtype);
  Call::require(suits, "the dtype does not suit the distribution");
  call.backend().generate(params);
}

void reduce(Call& call) {
  using Kind = ReduceParams::Kind;
  ReduceParams params{};
  params.kind = call.choice(Kind::ArgMin);
  const auto [outer, length, inner] = params.lines = call.lines();
  params.scale = call.real();
  params.in = call.array(kRead, {outer, length, inner});
  params.center = call.optionalFloats(kRead, {outer, inner});
  params.out = call.array(kWrite, {outer, inner});
  if (params.kind == Kind::SumSquares || params.kind == Kind::SumExp) {
    Call::require(params.center != nullptr && isFloat(params.in.dtype), "the sum needs floats and a center");
  }
  if (params.kind == Kind::ArgMax || params.kind == Kind::ArgMin) {
    Call::require(params.out.dtype == DType::Int32 && length <= INT32_MAX, "positions must fit int32");
  }
  call.backend().reduce(params);
}

void softmax(Call& call) {
  SoftmaxParams params{};
  params.kind = call.choice(SoftmaxParams::Kind::CrossEntropy);
  const auto [outer, length, inner] = params.lines = call.lines();
  params.ignoreIndex = call.integer();
  params.smoothing = call.real();
  const bool isLoss = params.kind == SoftmaxParams::Kind::CrossEntropy;
  const int64_t resultLength = isLoss ? 1 : length;
  params.x = call.floatArray(kRead, {outer, length, inner});
  if (!call.skipAbsent()) params.gradient = call.floatArray(kRead, {outer, resultLength, inner});
  if (!call.skipAbsent()) params.labels = call.array(kRead, {outer, inner});
  params.out = call.floatArray(kWrite, {outer, params.gradient.data != nullptr ? length : resultLength, inner});
  Call::require(!isLoss || (params.labels.data != nullptr && !isFloat(params.labels.dtype)), "expected integer labels");
  call.backend().softmax(params);
}

void scan(Call& call) {
  ScanParams params{};
  const auto [outer, length, inner] = params.lines = call.lines();
  params.in = call.array(kRead, {outer, length, inner});
  params.out = call.array(kWrite, {outer, length, inner});
  Call::require(isFloat(params.in.dtype) ? isFloat(params.out.dtype) : params.out.dtype == DType::Int32,
                "a running sum has the wrong dtype");
  call.backend().scan(params);
}

void sort(Call& call) {
  SortParams params{};
  params.rows = call.smallSize();
  params.length = call.smallSize();
  params.descending = call.flag();
  params.in = call.array(kRead, {params.rows, params.length});
  params.order = call.integers(kWrite, {params.rows, params.length});
  Call::require(params.in.dtype != DType::Int64, "int64 cannot be sorted");
  Call::require(params.rows * params.length <= INT32_MAX, "a sort takes under 2^31 elements");
  call.backend().sort(params);
}

Indexing indexing(Call& call, Call::Access tableAccess) {
  Indexing result{};
  result.extents = call.extents();
  result.dim = static_cast<int>(call.integer(0, result.extents.rank - 1));
  result.tableSize = call.integer(0);
  result.allowPadding = call.flag();
  result.index = call.strided(kRead, result.extents);
  result.values = call.strided(tableAccess == kRead ? kWrite : kRead, result.extents);
  result.table.dtype = result.values.dtype;
  if (result.tableSize > 0) {
    Extents table = result.extents;
    table.sizes[result.dim] = result.tableSize;
    result.table = call.strided(tableAccess, table);
  }
  Call::require(!isFloat(result.index.dtype) && result.table.dtype == result.values.dtype, "bad dtypes for indexing");
  return result;
}

void gather(Call& call) {
  const double fill = call.number();
  GatherParams params{indexing(call, kRead), 0};
  const DType dtype = params.indexing.values.dtype;
  // Heap bytes, as they take the type of whatever is stored in them.
  std::vector<unsigned char> element(sizeof params.fillBits);
  math::storeDouble(element.data(), dtype, 0, fill);
  memcpy(&params.fillBits, element.data(), element.size());
  call.backend().gather(params);
}

void scatter(Call& call) {
  const bool add = call.flag();
  const ScatterParams params{indexing(call, kWrite), add};
  const DType dtype = params.indexing.values.dtype;
  Call::require(!add || dtype == DType::Float32 || dtype == DType::Int32, "only float32 and int32 accumulate");
  call.backend().scatter(params);
}

}  // namespace

void exportGeneralKernels(Napi::Object& exports, Context& context) {
  auto names = Napi::Array::New(exports.Env());
  for (const FormulaInfo& formula : kFormulas) names.Set(names.Length(), formula.name);
  exports.Set("formulas", names);
  exportFunction<map>(exports, context, "map");
  exportFunction<generate>(exports, context, "generate");
  exportFunction<reduce>(exports, context, "reduce");
  exportFunction<softmax>(exports, context, "softmax");
  exportFunction<scan>(exports, context, "scan");
  exportFunction<sort>(exports, context, "sort");
  exportFunction<gather>(exports, context, "gather");
  exportFunction<scatter>(exports, context, "scatter");
}

}  // namespace halfcore
