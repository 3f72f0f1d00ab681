#include "cuda/kernels/fused/ptx_writer.h"

namespace halfcore::cuda {
namespace {

// nvcc's own names differ from these, so a snippet hides none.
constexpr struct {
  const char* type;
  const char* prefix;
} kRegisters[] = {{".pred", "%test"}, {".b32", "%word"}, {".b64", "%wide"}};

std::string spell(const std::string& opcode, const PtxWriter::Operands& operands) {
  std::string text = opcode;
  for (size_t index = 0; index < operands.size(); ++index) text += (index == 0 ? " " : ", ") + operands[index].text;
  return text;
}

template <class Visit>
void forEachVector(const Register& base, std::span<const Register> floats, Visit visit) {
  const int64_t width = floats.size() == 1 ? 1 : 4;
  for (int64_t at = 0; at < std::ssize(floats); at += width) {
    visit(width == 1 ? ".f32" : ".v4.f32", PtxWriter::address(base, at * int64_t{sizeof(float)}),
          PtxWriter::vectorOf(floats.subspan(at, width)));
  }
}

}  // namespace

Register PtxWriter::newRegister(Type type) {
  const auto index = static_cast<size_t>(type);
  return kRegisters[index].prefix + std::to_string(registerCounts_[index]++);
}

void PtxWriter::write(const std::string& opcode, const Operands& operands) { body_ += spell(opcode, operands) + ";\n"; }

Register PtxWriter::compute(Type type, const std::string& opcode, const Operands& operands) {
  Register& result = computed_[spell(opcode, operands)];
  if (!result.empty()) return result;
  result = newRegister(type);
  write(opcode + " " + result + ",", operands);
  return result;
}

Register PtxWriter::paste(Type type, const std::string& snippet, const Operands& operands) {
  Register& result = computed_[spell(snippet, operands)];
  if (!result.empty()) return result;
  result = newRegister(type);
  const std::string& text = snippets_[snippet];
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '#') {
      body_ += text[at];
    } else {
      const int number = text[++at] - '0';
      body_ += number == 0 ? result : operands.at(number - 1).text;
    }
  }
  return result;
}

Register PtxWriter::argument(Type type, size_t offset) {
  return compute(type, type == Type::Bits64 ? "ld.param.b64" : "ld.param.b32",
                 {address("arguments", static_cast<int64_t>(offset))});
}

Register PtxWriter::variable(const Operand& start) {
  Register result = newRegister(Type::Bits32);
  write("mov.b32", {result, start});
  return result;
}

void PtxWriter::branchIf(const std::string& comparison, const Operand& a, const Operand& b, const std::string& target) {
  const Register holds = newRegister(Type::Predicate);
  write("setp." + comparison + ".u32", {holds, a, b});
  write("@" + holds + " bra", {target});
}

std::vector<Register> PtxWriter::loadFloats(const std::string& space, const Register& base, size_t count) {
  std::vector<Register> values(count);
  for (Register& name : values) name = newRegister(Type::Bits32);
  forEachVector(base, values, [&](const char* type, const std::string& place, const std::string& vector) {
    write("ld." + space + type, {vector, place});
  });
  return values;
}

void PtxWriter::storeFloats(const std::string& space, const Register& base, const std::vector<Register>& values) {
  forEachVector(base, values, [&](const char* type, const std::string& place, const std::string& vector) {
    write("st." + space + type, {place, vector});
  });
}

std::string PtxWriter::vectorOf(std::span<const Register> registers) {
  if (registers.size() == 1) return registers[0];
  std::string text;
  for (const Register& name : registers) text += (text.empty() ? "{" : ", ") + name;
  return text + "}";
}

std::string PtxWriter::address(const Register& base, int64_t offset) {
  return "[" + base + "+" + std::to_string(offset) + "]";
}

std::string PtxWriter::module(const char* kernelName, size_t argumentBytes, const std::string& directives) const {
  // The version is that of the oldest driver that the module runs on. A newer nvcc's would be refused there.
  std::string text = ".version 9.0\n" + snippets_.target() + "\n.address_size 64\n" + snippets_.tablesFor(body_);
  text += ".visible .entry " + std::string(kernelName) + "(.param .align 8 .b8 arguments[" +
          std::to_string(argumentBytes) + "])\n";
  text += directives + "{\n";
  for (size_t index = 0; index < registerCounts_.size(); ++index) {
    const auto [type, prefix] = kRegisters[index];
    text += std::string(".reg ") + type + " " + prefix + "<" + std::to_string(registerCounts_[index] + 1) + ">;\n";
  }
  return text + body_ + "ret;\n}\n";
}

}  // namespace halfcore::cuda
