#include "cuda/kernels/fused/sum_writer.h"

#include <algorithm>
#include <cstddef>

#include "cuda/kernels/fused/pack_writer.h"

namespace halfcore::cuda {
namespace {

using Type = PtxWriter::Type;
using Sum = FusedArguments::Sum;
using Packs = FusedStructure::Sum::Packs;
using Registers = std::vector<Register>;

constexpr int64_t kFloatBytes = sizeof(float);

// Its names are those of LineShare, mergeLanes and blockArrivesLast.
class SumWriter {
 public:
  SumWriter(PtxWriter& ptx, const FusedStructure& structure, FusedStructure::Sum sum)
      : ptx_(ptx), structure_(structure), sum_(sum), width_(sum.packs == Packs::Staged ? 1 : structure.packWidth) {}

  void write() {
    findShare();
    if (sum_.packs == Packs::Staged) stageTerms();
    addShare();
    if (sum_.packs == Packs::AlongLine) {
      for (size_t lane = 1; lane < totals_.size(); ++lane) add(totals_[0], totals_[lane]);
      totals_.resize(1);
    }
    if (sum_.packs == Packs::Staged) {
      mergeLanes();
    } else {
      mergeLanesAndChunks();
    }
    storeTotals();
    ptx_.label("$end");
  }

 private:
  Register argument(size_t field, Type type = Type::Bits32) {
    return ptx_.argument(type, offsetof(FusedArguments, sum) + field);
  }
  Register elementOf(size_t arrayField, const Register& index, int64_t bytes) {
    const Register array = ptx_.compute(Type::Bits64, "cvta.to.global.u64", {argument(arrayField, Type::Bits64)});
    return ptx_.compute(Type::Bits64, "mad.wide.u32", {index, bytes, array});
  }
  Register sharedFloat(const char* array, const Register& index) {
    return ptx_.compute("mad.lo.u32", {index, kFloatBytes, ptx_.compute("mov.u32", {array})});
  }
  Register lowBits(const Register& value, const Register& powerOfTwo) {
    return ptx_.compute("and.b32", {value, ptx_.compute("sub.u32", {powerOfTwo, 1})});
  }
  void add(const Register& total, const Register& term, const std::string& guard = "") {
    ptx_.write(guard + "add.rn.f32", {total, total, term});
  }
  void skipIfNoLine(const std::string& target) {
    ptx_.branchIf("ge", line_, argument(offsetof(Sum, lineCount)), target);
  }
  void skipUnlessLeading(const std::string& target) {
    ptx_.branchIf("ne", lane_, 0, target);
    skipIfNoLine(target);
  }

  Registers zeros() {
    Registers registers(width_);
    for (Register& name : registers) name = ptx_.variable(0);
    return registers;
  }

  // (outer * length + position) * inner + this thread's place in a row.
  Register indexOf(const Register& length, const Register& position) {
    Register row = ptx_.compute("mad.lo.u32", {outer_, length, position});
    if (sum_.packs != Packs::AcrossLines) return row;
    return ptx_.compute("mad.lo.u32", {row, argument(offsetof(Sum, inner)), inner_});
  }

  void findShare() {
    const bool isAcross = sum_.packs == Packs::AcrossLines;
    const Register neighbourShift = isAcross ? argument(offsetof(Sum, neighbourShift)) : "0";
    const Register laneShift = argument(offsetof(Sum, laneShift));
    const Register chunks = sum_.packs == Packs::Staged ? "1" : argument(offsetof(Sum, chunks));
    const Register block = ptx_.compute("mov.u32", {"%ctaid.x"});
    thread_ = ptx_.compute("mov.u32", {"%tid.x"});
    lanes_ = ptx_.compute("shl.b32", {1, laneShift});
    laneStride_ = ptx_.compute("shl.b32", {1, neighbourShift});
    chunk_ = ptx_.compute("rem.u32", {block, chunks});
    lineGroup_ = ptx_.compute("div.u32", {block, chunks});

    const Register row = ptx_.compute("shr.u32", {thread_, neighbourShift});
    lane_ = lowBits(row, lanes_);
    const Register bundle = ptx_.compute("shr.u32", {row, laneShift});
    lineInBlock_ = ptx_.compute("mad.lo.u32", {bundle, laneStride_, lowBits(thread_, laneStride_)});
    linesPerBlock_ = ptx_.compute("shr.u32", {kBlockThreads, laneShift});
    outer_ = line_ = ptx_.compute("mad.lo.u32", {lineGroup_, linesPerBlock_, lineInBlock_});
    if (!isAcross) return;
    outer_ = ptx_.compute("div.u32", {line_, argument(offsetof(Sum, inner))});
    inner_ = ptx_.compute("rem.u32", {line_, argument(offsetof(Sum, inner))});
  }

  // Runs the program on all of the block's lines, as a map would, and leaves the results in shared memory.
  void stageTerms() {
    ptx_.write(".shared .align 16 .b8 terms[" + std::to_string(kMostStagedTerms * kFloatBytes) + "]");
    const Register span = ptx_.compute("mul.lo.u32", {linesPerBlock_, argument(offsetof(Sum, length))});
    const Register start = ptx_.compute("mul.lo.u32", {lineGroup_, span});
    const Register count = ptx_.argument(Type::Bits32, offsetof(FusedArguments, count));
    const Register end = ptx_.compute("min.u32", {ptx_.compute("add.u32", {start, span}), count});
    const Register thread = ptx_.compute("add.u32", {ptx_.compute("div.u32", {start, structure_.packWidth}), thread_});
    writePackOrTail(ptx_, structure_, thread, end, [&](PackWriter& pack) {
      const Register place = sharedFloat("terms", ptx_.compute("sub.u32", {pack.first(), start}));
      ptx_.storeFloats("shared", place, pack.results());
    });
    ptx_.write("bar.sync", {0});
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

  // Takes several steps at once, to have all their loads in flight. A step past the end repeats the first, stores the
  // same values again, and adds nothing.
  template <class Load, class Finish>
  void addSteps(const Registers& sums, const Register& position, const Register& end, int count, Load load,
                Finish finish) {
    std::vector steps{std::pair(load(position), std::string())};  // Each with the guard of its additions.
    for (int step = 1; step < count; ++step) {
      const Register next = ptx_.compute("mad.lo.u32", {lanes_, step, position});
      const Register exists = ptx_.compute(Type::Predicate, "setp.lt.u32", {next, end});
      steps.emplace_back(load(ptx_.compute("selp.b32", {next, position, exists})), "@" + exists + " ");
    }
    for (auto& [loaded, guard] : steps) {
      const Registers& terms = finish(loaded);
      for (size_t lane = 0; lane < sums.size(); ++lane) add(sums[lane], terms[lane], guard);
    }
    ptx_.write("mad.lo.u32", {position, lanes_, count, position});
  }

  void addStagedTerm(const Registers& sums, const Register& position, const Register& end) {
    const auto load = [&](const Register& at) {
      const Register index = ptx_.compute("mad.lo.u32", {lineInBlock_, argument(offsetof(Sum, length)), at});
      return ptx_.loadFloats("shared", sharedFloat("terms", index), 1);
    };
    addSteps(sums, position, end, 1, load, std::identity());
  }

  // A short program waits for memory, and so takes two steps at once.
  void addPacks(const Registers& sums, const Register& position, const Register& end) {
    const auto load = [&](const Register& at) {
      const Register index = indexOf(argument(offsetof(Sum, length)), at);
      PackWriter pack(ptx_, structure_, ptx_.compute("mul.lo.u32", {index, width_}), width_);
      pack.loadInputs();
      return pack;
    };
    addSteps(sums, position, end, isShort() ? 2 : 1, load, [](PackWriter& pack) {
      pack.runInstructions();
      pack.storeOutputs();
      return pack.results();
    });
  }

  void addShare() {
    const Register length = argument(offsetof(Sum, length));
    const Register chunkLength = argument(offsetof(Sum, chunkLength));
    const Register end =
        ptx_.compute("min.u32", {ptx_.compute("mad.lo.u32", {chunk_, chunkLength, chunkLength}), length});
    const Register position = ptx_.variable(ptx_.compute("mad.lo.u32", {chunk_, chunkLength, lane_}));
    totals_ = zeros();
    skipIfNoLine("$added");

    ptx_.label("$block");
    ptx_.branchIf("ge", position, end, "$added");
    const Registers block = zeros();
    const Register blockEnd =
        ptx_.compute("min.u32", {ptx_.compute("mad.lo.u32", {lanes_, ReducePlan::kStepsPerBlock, position}), end});

    ptx_.label("$step");
    if (sum_.packs == Packs::Staged) {
      addStagedTerm(block, position, blockEnd);
    } else {
      addPacks(block, position, blockEnd);
    }
    ptx_.branchIf("lt", position, blockEnd, "$step");

    for (int lane = 0; lane < width_; ++lane) add(totals_[lane], block[lane]);
    ptx_.write("bra", {"$block"});
    ptx_.join("$added");
  }

  // All of a thread's totals climb the tree together.
  void mergeLanes() {
    constexpr int64_t kRowBytes = kBlockThreads * kFloatBytes;
    ptx_.write(".shared .align 4 .b8 totals[" + std::to_string(totals_.size() * kRowBytes) + "]");
    const Register own = sharedFloat("totals", thread_);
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
    ptx_.write("bar.sync", {0});
    ptx_.branchIf("ge", lane_, half, "$read");
    const Register other =
        ptx_.compute("mad.lo.u32", {ptx_.compute("mul.lo.u32", {half, laneStride_}), kFloatBytes, own});
    for (int index = 0; index < std::ssize(totals_); ++index) {
      add(totals_[index], ptx_.compute("ld.shared.b32", {PtxWriter::address(other, index * kRowBytes)}));
    }
    ptx_.label("$read");
    ptx_.write("bra.uni", {"$level"});
    ptx_.join("$merged");
  }

  Register partialsOf(const Register& chunk) {
    const Register index = indexOf(argument(offsetof(Sum, chunks)), chunk);
    return elementOf(offsetof(Sum, partials), index, std::ssize(totals_) * kFloatBytes);
  }

  void endUnlessLastToArrive() {
    const Register isLast = ptx_.newRegister(Type::Predicate);
    const Register last = ptx_.compute("sub.u32", {argument(offsetof(Sum, chunks)), 1});
    const Register earlier = ptx_.variable(ptx_.compute("not.b32", {last}));
    ptx_.write("bar.sync", {0});
    ptx_.branchIf("ne", thread_, 0, "$counted");
    const Register counter = elementOf(offsetof(Sum, arrivals), lineGroup_, sizeof(uint32_t));
    ptx_.write("atom.acq_rel.gpu.global.inc.u32", {earlier, PtxWriter::address(counter), last});
    ptx_.join("$counted");
    ptx_.write("bar.red.or.pred", {isLast, 0, ptx_.compute(Type::Predicate, "setp.eq.u32", {earlier, last})});
    ptx_.write("@!" + isLast + " bra", {"$end"});
  }

  void addPartials() {
    constexpr int kStepsAtOnce = 4;
    const Register chunks = argument(offsetof(Sum, chunks));
    const Register chunk = ptx_.variable(lane_);
    for (const Register& total : totals_) ptx_.write("mov.b32", {total, 0});
    skipIfNoLine("$gathered");
    ptx_.label("$chunk");
    ptx_.branchIf("ge", chunk, chunks, "$gathered");
    const auto load = [&](const Register& at) { return ptx_.loadFloats("global", partialsOf(at), totals_.size()); };
    addSteps(totals_, chunk, chunks, kStepsAtOnce, load, std::identity());
    ptx_.write("bra", {"$chunk"});
    ptx_.join("$gathered");
  }

  // The last block of a line's chunks goes round again, with their totals in place of its own.
  void mergeLanesAndChunks() {
    const Register ending = ptx_.variable(argument(offsetof(Sum, ending)));
    ptx_.join("$round");
    mergeLanes();
    ptx_.branchIf("eq", ending, static_cast<int>(ReducePlan::Ending::None), "$total");
    skipUnlessLeading("$stored");
    ptx_.storeFloats("global", partialsOf(chunk_), totals_);
    ptx_.join("$stored");
    ptx_.branchIf("eq", ending, static_cast<int>(ReducePlan::Ending::SecondKernel), "$end");
    endUnlessLastToArrive();
    addPartials();
    ptx_.write("mov.b32", {ending, static_cast<int>(ReducePlan::Ending::None)});
    ptx_.write("bra.uni", {"$round"});
    ptx_.join("$total");
  }

  void storeTotals() {
    const int64_t bytes = sizeOf(sum_.dtype);
    skipUnlessLeading("$end");
    const Register first = elementOf(offsetof(Sum, out), line_, std::ssize(totals_) * bytes);
    for (int at = 0; at < std::ssize(totals_); ++at) {
      const Register scaled = ptx_.compute("mul.rn.f32", {totals_[at], argument(offsetof(Sum, scale))});
      PackWriter::storeFloat(ptx_, sum_.dtype, PtxWriter::address(first, at * bytes), scaled);
    }
  }

  PtxWriter& ptx_;
  const FusedStructure& structure_;
  FusedStructure::Sum sum_;
  int width_;  // So many terms does a thread add in a step.
  Register thread_, lanes_, laneStride_, lane_, chunk_, lineGroup_, linesPerBlock_, lineInBlock_, line_, outer_, inner_;
  Registers totals_;
};

}  // namespace

void writeSum(PtxWriter& ptx, const FusedStructure& structure, FusedStructure::Sum sum) {
  SumWriter(ptx, structure, sum).write();
}

}  // namespace halfcore::cuda
