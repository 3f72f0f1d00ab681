#include "cuda/kernels/fused/kernel_ptx.h"

#include <algorithm>
#include <cstddef>

#include "cuda/kernels/fused/pack_writer.h"

namespace halfcore::cuda {
namespace {

using Type = PtxWriter::Type;

void writePack(PtxWriter& ptx, const FusedStructure& structure, const Register& first, int width) {
  PackWriter pack(ptx, structure, first, width);
  pack.loadInputs();
  pack.runInstructions();
  pack.storeOutputs();
}

// A thread for each pack, and then one for each element of the tail.
void writeMap(PtxWriter& ptx, const FusedStructure& structure) {
  const Register block = ptx.compute("mov.u32", {"%ctaid.x"});
  const Register thread = ptx.compute("mad.lo.u32", {block, kBlockThreads, ptx.compute("mov.u32", {"%tid.x"})});
  const Register packs = ptx.argument(Type::Bits32, offsetof(FusedArguments, packs));
  ptx.branchIf("ge", thread, packs, "$tail");
  writePack(ptx, structure, ptx.compute("mul.lo.u32", {thread, structure.packWidth}), structure.packWidth);
  ptx.write("ret");

  ptx.label("$tail");
  if (!structure.hasTail) return;
  ptx.forget();
  const Register element = ptx.compute("mad.lo.u32", {packs, structure.packWidth - 1, thread});
  ptx.branchIf("ge", element, ptx.argument(Type::Bits32, offsetof(FusedArguments, count)), "$end");
  writePack(ptx, structure, element, 1);
  ptx.label("$end");
}

// Adds in the order of reduceChunks in reduce.cu, under the names of LineShare and mergeLanes.
class SumWriter {
 public:
  SumWriter(PtxWriter& ptx, const FusedStructure& structure, FusedStructure::Sum sum)
      : ptx_(ptx), structure_(structure), sum_(sum) {}

  void write() {
    findShare();
    addShare();
    if (sum_.isAlongLine) {
      for (size_t lane = 1; lane < totals_.size(); ++lane) add(totals_[0], totals_[lane]);
      totals_.resize(1);
    }
    mergeLanes();
    storeTotals();
  }

 private:
  using Sum = FusedArguments::Sum;

  Register argument(size_t field, Type type = Type::Bits32) {
    return ptx_.argument(type, offsetof(FusedArguments, sum) + field);
  }
  Register lowBits(const Register& value, const Register& powerOfTwo) {
    return ptx_.compute("and.b32", {value, ptx_.compute("sub.u32", {powerOfTwo, 1})});
  }
  void add(const Register& total, const Register& term) { ptx_.write("add.rn.f32", {total, total, term}); }

  std::vector<Register> zeros() {
    std::vector<Register> registers(structure_.packWidth);
    for (Register& name : registers) name = ptx_.variable(0);
    return registers;
  }

  // (outer * length + position) * inner + this thread's place in a row.
  Register indexOf(const Register& length, const Register& position) {
    const Register row = ptx_.compute("mad.lo.u32", {outer_, length, position});
    return ptx_.compute("mad.lo.u32", {row, argument(offsetof(Sum, inner)), inner_});
  }

  void findShare() {
    const Register neighbourShift = argument(offsetof(Sum, neighbourShift));
    const Register laneShift = argument(offsetof(Sum, laneShift));
    const Register chunks = argument(offsetof(Sum, chunks));
    const Register block = ptx_.compute("mov.u32", {"%ctaid.x"});
    thread_ = ptx_.compute("mov.u32", {"%tid.x"});
    lanes_ = ptx_.compute("shl.b32", {1, laneShift});
    laneStride_ = ptx_.compute("shl.b32", {1, neighbourShift});
    chunk_ = ptx_.compute("rem.u32", {block, chunks});

    const Register row = ptx_.compute("shr.u32", {thread_, neighbourShift});
    lane_ = lowBits(row, lanes_);
    const Register bundle = ptx_.compute("shr.u32", {row, laneShift});
    const Register lineInBlock = ptx_.compute("mad.lo.u32", {bundle, laneStride_, lowBits(thread_, laneStride_)});
    const Register linesPerBlock = ptx_.compute("shr.u32", {kBlockThreads, laneShift});
    line_ = ptx_.compute("mad.lo.u32", {ptx_.compute("div.u32", {block, chunks}), linesPerBlock, lineInBlock});
    outer_ = ptx_.compute("div.u32", {line_, argument(offsetof(Sum, inner))});
    inner_ = ptx_.compute("rem.u32", {line_, argument(offsetof(Sum, inner))});
  }

  // Of a few instructions an element, and with registers to spare.
  bool isShort() const {
    constexpr int kMostInputs = 6;
    constexpr int64_t kMostLines = 48;
    int64_t lines = 0;
    for (const auto& instruction : structure_.instructions) {
      lines += std::ranges::count(ptx_.snippets()[PackWriter::snippetOf(instruction)], ';');
    }
    return structure_.inputCount <= kMostInputs && lines <= kMostLines;
  }

  PackWriter loadPackAt(const Register& position) {
    const Register index = indexOf(argument(offsetof(Sum, length)), position);
    PackWriter pack(ptx_, structure_, ptx_.compute("mul.lo.u32", {index, structure_.packWidth}), structure_.packWidth);
    pack.loadInputs();
    return pack;
  }

  // A short program waits for memory, so it takes two steps at once, to have twice the loads in flight. A second step
  // past the end repeats the first, stores the same values again, and adds nothing.
  void addSteps(const std::vector<Register>& block, const Register& position, const Register& end) {
    std::vector<std::pair<PackWriter, std::string>> steps;  // Each with the guard of its additions.
    steps.emplace_back(loadPackAt(position), "");
    if (isShort()) {
      const Register next = ptx_.compute("add.u32", {position, lanes_});
      const Register exists = ptx_.compute(Type::Predicate, "setp.lt.u32", {next, end});
      steps.emplace_back(loadPackAt(ptx_.compute("selp.b32", {next, position, exists})), "@" + exists + " ");
    }
    for (auto& [pack, guard] : steps) {
      pack.runInstructions();
      pack.storeOutputs();
      for (int lane = 0; lane < structure_.packWidth; ++lane) {
        ptx_.write(guard + "add.rn.f32", {block[lane], block[lane], pack.result(lane)});
      }
    }
    ptx_.write("mad.lo.u32", {position, lanes_, steps.size(), position});
  }

  void addShare() {
    const Register length = argument(offsetof(Sum, length));
    const Register chunkLength = argument(offsetof(Sum, chunkLength));
    const Register end =
        ptx_.compute("min.u32", {ptx_.compute("mad.lo.u32", {chunk_, chunkLength, chunkLength}), length});
    const Register position = ptx_.variable(ptx_.compute("mad.lo.u32", {chunk_, chunkLength, lane_}));
    totals_ = zeros();
    ptx_.branchIf("ge", line_, argument(offsetof(Sum, lineCount)), "$merge");

    ptx_.label("$block");
    ptx_.branchIf("ge", position, end, "$merge");
    const std::vector<Register> block = zeros();
    const Register blockEnd =
        ptx_.compute("min.u32", {ptx_.compute("mad.lo.u32", {lanes_, ReducePlan::kStepsPerBlock, position}), end});

    ptx_.label("$step");
    addSteps(block, position, blockEnd);
    ptx_.branchIf("lt", position, blockEnd, "$step");

    for (int lane = 0; lane < structure_.packWidth; ++lane) add(totals_[lane], block[lane]);
    ptx_.write("bra", {"$block"});
    ptx_.label("$merge");
    ptx_.forget();
  }

  // All of a thread's totals climb the tree together.
  void mergeLanes() {
    constexpr int64_t kRowBytes = kBlockThreads * sizeof(float);
    ptx_.write(".shared .align 4 .b8 totals[" + std::to_string(totals_.size() * kRowBytes) + "]");
    const Register own = ptx_.compute("mad.lo.u32", {thread_, sizeof(float), ptx_.compute("mov.u32", {"totals"})});
    const Register half = ptx_.variable(lanes_);

    ptx_.label("$level");
    ptx_.branchIf("le", half, 1, "$merged");
    ptx_.write("shr.u32", {half, half, 1});
    // Only the upper half writes, and never again, so one barrier serves a level.
    ptx_.branchIf("ne", ptx_.compute("and.b32", {lane_, ptx_.compute("neg.s32", {half})}), half, "$written");
    for (int index = 0; index < std::ssize(totals_); ++index) {
      ptx_.write("st.shared.b32", {PtxWriter::address(own, index * kRowBytes), totals_[index]});
    }
    ptx_.label("$written");
    ptx_.write("barrier.sync", {0});
    ptx_.branchIf("ge", lane_, half, "$level");
    const Register other =
        ptx_.compute("mad.lo.u32", {ptx_.compute("mul.lo.u32", {half, laneStride_}), sizeof(float), own});
    for (int index = 0; index < std::ssize(totals_); ++index) {
      add(totals_[index], ptx_.compute("ld.shared.b32", {PtxWriter::address(other, index * kRowBytes)}));
    }
    ptx_.write("bra", {"$level"});
    ptx_.label("$merged");
    ptx_.forget();
  }

  // To [outer, chunks, inner].
  void storeTotals() {
    const int64_t bytes = sizeOf(sum_.dtype);
    ptx_.branchIf("ne", lane_, 0, "$end");
    ptx_.branchIf("ge", line_, argument(offsetof(Sum, lineCount)), "$end");
    const Register out = ptx_.compute(Type::Bits64, "cvta.to.global.u64", {argument(offsetof(Sum, out), Type::Bits64)});
    const Register index = indexOf(argument(offsetof(Sum, chunks)), chunk_);
    const Register first = ptx_.compute(Type::Bits64, "mad.wide.u32", {index, std::ssize(totals_) * bytes, out});
    for (int at = 0; at < std::ssize(totals_); ++at) {
      const Register scaled = ptx_.compute("mul.rn.f32", {totals_[at], argument(offsetof(Sum, scale))});
      PackWriter::storeFloat(ptx_, sum_.dtype, PtxWriter::address(first, at * bytes), scaled);
    }
    ptx_.label("$end");
  }

  PtxWriter& ptx_;
  const FusedStructure& structure_;
  FusedStructure::Sum sum_;
  Register thread_, lanes_, laneStride_, lane_, chunk_, line_, outer_, inner_;
  std::vector<Register> totals_;
};

}  // namespace

std::string ptxOf(const FusedStructure& structure, const Snippets& snippets) {
  PtxWriter ptx(snippets);
  std::string directives = ".maxntid " + std::to_string(kBlockThreads) + ", 1, 1\n";
  if (structure.sum) {
    directives += ".minnctapersm 1\n";  // Or ptxas saves registers by putting off the second step's loads.
    SumWriter(ptx, structure, *structure.sum).write();
  } else {
    writeMap(ptx, structure);
  }
  return ptx.module(structure.kernelName(), sizeof(FusedArguments), directives);
}

}  // namespace halfcore::cuda
