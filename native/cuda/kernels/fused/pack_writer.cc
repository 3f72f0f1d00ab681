#include "cuda/kernels/fused/pack_writer.h"

#include <algorithm>
#include <cstddef>

#include "math/elementwise.h"

namespace halfcore::cuda {
namespace {

using Type = PtxWriter::Type;
using Step = FusedStructure::Operand::Step;
using Argument = FusedArguments::Operand;

// Both as they appear in the names of ptx/snippets.cu.
#define HC_NAME(name, inputs, expression) #name,
constexpr const char* kFormulaNames[] = {HC_FORMULAS(HC_NAME)};
#undef HC_NAME
std::string nameOf(DType dtype) {
  constexpr const char* kNames[kDTypeCount] = {"Float16", "BFloat16", "Float32", "Int32", "Int64", "UInt8", "Bool"};
  return kNames[static_cast<int>(dtype)];
}

Type registerTypeOf(DType dtype) { return dtype == DType::Int64 ? Type::Bits64 : Type::Bits32; }
int elementsPerRegister(DType dtype) { return std::max(1, 4 / sizeOf(dtype)); }
size_t fieldOf(int operand, size_t field) {
  return offsetof(FusedArguments, operands) + operand * sizeof(Argument) + field;
}

// How a load or a store of `count` elements ends, as in ".v4.b32".
std::string accessType(DType dtype, int count) {
  const int bytes = count * sizeOf(dtype);
  const int registerBytes = std::max(4, sizeOf(dtype));
  if (bytes <= registerBytes) return ".u" + std::to_string(8 * bytes);
  return ".v" + std::to_string(bytes / registerBytes) + ".b" + std::to_string(8 * registerBytes);
}

}  // namespace

PackWriter::PackWriter(PtxWriter& ptx, const FusedStructure& structure, Register first, int width)
    : ptx_(ptx), structure_(structure), first_(std::move(first)), width_(width) {
  for (int input = 0; input < structure.inputCount; ++input) values_.push_back({structure.operands[input].dtype});
  for (const auto& instruction : structure.instructions) values_.push_back({instruction.dtype});
  for (Value& value : values_) value.lanes.resize(width);
}

// Lanes and operands that need the same quotient or address get the same register from the writer.
std::string PackWriter::addressOf(int operand, int lane) {
  const FusedStructure::Operand& form = structure_.operands[operand];
  const auto numberOf = [&](int at) { return at == 0 ? first_ : ptx_.compute("add.u32", {first_, at}); };
  const auto argument = [&](size_t offset) { return ptx_.argument(Type::Bits32, offset); };

  Register offset = form.step == Step::One ? first_ : "0";
  if (form.step == Step::Other) {
    offset = ptx_.compute("mul.lo.u32", {numberOf(lane), argument(fieldOf(operand, offsetof(Argument, step)))});
  }
  for (size_t boundary = 0; boundary < structure_.unbrokenRuns.size(); ++boundary) {
    if ((form.jumps >> boundary & 1) == 0) continue;
    using Boundary = FusedArguments::Boundary;
    const size_t divider = offsetof(FusedArguments, boundaries) + boundary * sizeof(Boundary);
    const Register number = numberOf(lane - lane % structure_.unbrokenRuns[boundary]);
    const Register high = ptx_.compute("mul.hi.u32", {number, argument(divider + offsetof(Boundary, multiplier))});
    const Register quotient = ptx_.compute("shr.u32", {high, argument(divider + offsetof(Boundary, shift))});
    const Register jump = argument(fieldOf(operand, offsetof(Argument, jumps) + boundary * sizeof(uint32_t)));
    offset = ptx_.compute("mad.lo.u32", {quotient, jump, offset});
  }

  const int bytes = sizeOf(form.dtype);
  const Register generic = ptx_.argument(Type::Bits64, fieldOf(operand, offsetof(Argument, addressOrInteger)));
  Register base = ptx_.compute(Type::Bits64, "cvta.to.global.u64", {generic});
  if (offset != "0") base = ptx_.compute(Type::Bits64, "mad.wide.s32", {offset, bytes, base});
  return PtxWriter::address(base, form.step == Step::One ? lane * bytes : 0);
}

void PackWriter::loadVector(int input, int lane, int count) {
  Value& value = values_[input];
  const int perRegister = elementsPerRegister(value.dtype);
  const std::string opcode = "ld.global" + accessType(value.dtype, count);
  const std::string address = addressOf(input, lane);
  std::vector<Register> registers(ceilDiv(count, perRegister));
  if (registers.size() == 1) {
    registers[0] = ptx_.compute(registerTypeOf(value.dtype), opcode, {address});
  } else {
    for (Register& name : registers) name = ptx_.newRegister(registerTypeOf(value.dtype));
    ptx_.write(opcode, {PtxWriter::vectorOf(registers), address});
  }
  for (int at = 0; at < count; ++at) value.lanes[lane + at] = {registers[at / perRegister], at % perRegister};
}

void PackWriter::loadInputs() {
  for (int input = 0; input < structure_.inputCount; ++input) {
    if (isNumber(input)) continue;
    const int count = std::min(structure_.operands[input].vectorWidth, width_);
    for (int lane = 0; lane < width_; lane += count) loadVector(input, lane, count);
  }
}

// Of an int32 or a byte, in 32 bits.
Register PackWriter::smallIntegerOf(int value, int lane) {
  const auto& [bits, part] = values_[value].lanes[lane];
  return values_[value].dtype == DType::Int32 ? bits : ptx_.compute("bfe.u32", {bits, 8 * part, 8});
}

Register PackWriter::floatOf(int value, int lane) {
  if (isNumber(value)) return ptx_.argument(Type::Bits32, fieldOf(value, offsetof(Argument, number)));
  const DType dtype = values_[value].dtype;
  const auto& [bits, part] = values_[value].lanes[lane];
  if (dtype == DType::Float32) return bits;
  if (isHalf(dtype)) return ptx_.paste(Type::Bits32, (part == 0 ? "low" : "high") + nameOf(dtype), {bits});
  if (dtype == DType::Int64) return ptx_.compute("cvt.rn.f32.s64", {bits});
  return ptx_.compute("cvt.rn.f32.s32", {smallIntegerOf(value, lane)});
}

Register PackWriter::integerOf(int value, int lane) {
  if (isNumber(value)) return ptx_.argument(Type::Bits64, fieldOf(value, offsetof(Argument, addressOrInteger)));
  if (values_[value].dtype == DType::Int64) return values_[value].lanes[lane].bits;
  return ptx_.compute(Type::Bits64, "cvt.s64.s32", {smallIntegerOf(value, lane)});
}

// A float or an int64, before it is converted to the instruction's dtype.
Register PackWriter::evaluate(int index, int lane) {
  const FusedStructure::Instruction& instruction = structure_.instructions[index];
  PtxWriter::Operands operands(kMaxMapInputs, 0);
  for (int position = 0; position < instruction.arity; ++position) {
    const int source = instruction.sources[position];
    operands[position] = instruction.integer ? integerOf(source, lane) : floatOf(source, lane);
  }
  if (instruction.integer) return ptx_.paste(Type::Bits64, snippetOf(instruction), operands);
  const size_t coefficients = offsetof(FusedArguments, coefficients) + index * sizeof(Coefficients);
  operands.emplace_back(ptx_.argument(Type::Bits32, coefficients + offsetof(Coefficients, alpha)));
  operands.emplace_back(instruction.fixedBeta
                            ? ptx_.compute("mov.b32", {*instruction.fixedBeta})
                            : ptx_.argument(Type::Bits32, coefficients + offsetof(Coefficients, beta)));
  return ptx_.paste(Type::Bits32, snippetOf(instruction), operands);
}

void PackWriter::runInstruction(int index, int lane, int count) {
  const bool integer = structure_.instructions[index].integer;
  Value& value = values_[structure_.inputCount + index];
  if (isHalf(value.dtype) && !integer) {
    const Register low = evaluate(index, lane);
    const Register high = evaluate(index, lane + count - 1);
    const Register pair = ptx_.paste(Type::Bits32, "pairOf" + nameOf(value.dtype), {low, high});
    for (int part = 0; part < count; ++part) value.lanes[lane + part] = {pair, low == high ? 0 : part};
    return;
  }
  const std::string conversion = (integer ? "integerTo" : "floatTo") + nameOf(value.dtype);
  for (int at = lane; at < lane + count; ++at) {
    const Register exact = evaluate(index, at);
    const bool isKept = value.dtype == (integer ? DType::Int64 : DType::Float32);
    value.lanes[at] = {isKept ? exact : ptx_.paste(registerTypeOf(value.dtype), conversion, {exact})};
  }
}

// Two lanes at a time go through the whole program: few registers are live, and one instruction rounds both to halves.
void PackWriter::runInstructions() {
  const int count = std::min(2, width_);
  for (int lane = 0; lane < width_; lane += count) {
    for (int index = 0; index < std::ssize(structure_.instructions); ++index) runInstruction(index, lane, count);
  }
}

// A register that starts with `count` elements, in order.
Register PackWriter::wordOf(const Value& value, int lane, int count) {
  const int width = 8 * sizeOf(value.dtype);
  const auto atBottom = [&](const Element& element) {
    return element.part == 0 ? element.bits : ptx_.compute("shr.u32", {element.bits, width * element.part});
  };
  const Register start = atBottom(value.lanes[lane]);
  Register word = start;
  for (int part = 1; part < count; ++part) {
    const Element& element = value.lanes[lane + part];
    if (element.bits == start && element.part == part) continue;
    word = ptx_.compute("bfi.b32", {atBottom(element), word, width * part, width});
  }
  return word;
}

void PackWriter::storeVector(int operand, const Value& value, int lane, int count) {
  const int perRegister = std::min(count, elementsPerRegister(value.dtype));
  std::vector<Register> registers;
  for (int at = 0; at < count; at += perRegister) registers.push_back(wordOf(value, lane + at, perRegister));
  ptx_.write("st.global" + accessType(value.dtype, count), {addressOf(operand, lane), PtxWriter::vectorOf(registers)});
}

void PackWriter::storeOutputs() {
  int operand = structure_.inputCount;
  for (size_t index = 0; index < structure_.instructions.size(); ++index) {
    if (!structure_.instructions[index].isStored) continue;
    const int count = std::min(structure_.operands[operand].vectorWidth, width_);
    for (int lane = 0; lane < width_; lane += count)
      storeVector(operand, values_[structure_.inputCount + index], lane, count);
    ++operand;
  }
}

std::vector<Register> PackWriter::results() {
  std::vector<Register> floats(width_);
  for (int lane = 0; lane < width_; ++lane) floats[lane] = floatOf(static_cast<int>(values_.size()) - 1, lane);
  return floats;
}

std::string PackWriter::snippetOf(const FusedStructure::Instruction& instruction) {
  return std::string(instruction.integer ? "integer_" : "float_") + kFormulaNames[instruction.formula];
}

void PackWriter::storeFloat(PtxWriter& ptx, DType dtype, const std::string& address, const Register& value) {
  ptx.write("st.global" + accessType(dtype, 1), {address, ptx.paste(Type::Bits32, "floatTo" + nameOf(dtype), {value})});
}

void writePackOrTail(PtxWriter& ptx, const FusedStructure& structure, const Register& thread, const Register& end,
                     const std::function<void(PackWriter&)>& finish) {
  const auto writePack = [&](const Register& first, int width) {
    PackWriter pack(ptx, structure, first, width);
    pack.loadInputs();
    pack.runInstructions();
    pack.storeOutputs();
    finish(pack);
  };
  const int width = structure.packWidth;
  ptx.branchIf("ge", thread, ptx.compute("div.u32", {end, width}), structure.hasTail ? "$tail" : "$done");
  writePack(ptx.compute("mul.lo.u32", {thread, width}), width);
  if (structure.hasTail) {
    ptx.write("bra", {"$done"});
    ptx.join("$tail");
    const Register element = ptx.compute("mad.lo.u32", {ptx.compute("div.u32", {end, width}), width - 1, thread});
    ptx.branchIf("ge", element, end, "$done");
    writePack(element, 1);
  }
  ptx.join("$done");
}

}  // namespace halfcore::cuda
