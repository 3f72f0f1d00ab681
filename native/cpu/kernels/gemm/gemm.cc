#include "cpu/kernels/gemm/gemm.h"

#include "cpu/kernels/gemm/blocking.h"
#include "cpu/kernels/norm/moments.h"

namespace halfcore::HC_ISA {
namespace {

const char* elementOf(const Matrix& matrix, DType dtype, int64_t batch, int64_t row, int64_t column) {
  const int64_t offset = batch * matrix.batchStride + row * matrix.rowStride + column * matrix.columnStride;
  return static_cast<const char*>(matrix.data) + offset * sizeOf(dtype);
}

void packMatrix(const void* source, Encoding encoding, const RightBlock& block, Panels target) {
  const Matrix& b = *static_cast<const Matrix*>(source);
  const char* corner = elementOf(b, encoding.dtype, block.batch, block.firstTerm, block.firstColumn);
  if (b.columnStride == 1 && (b.rowStride != 1 || block.columns > 1)) {
    packAcross(encoding, {corner, block.terms, block.columns, b.rowStride}, target);
  } else {
    packAlong(encoding, {corner, block.columns, block.terms, b.columnStride}, target);
  }
}

// Packs a whole right operand, in blocks that are long in the direction in which it is dense.
void prepack(const CpuContext& context, const MatmulParams& params, Encoding encoding, Panels target) {
  const bool isDenseAcross = params.b.columnStride == 1;
  const int64_t terms = isDenseAcross ? 32 : 2048;
  const int64_t columns = isDenseAcross ? 1024 : kPanelWidth;
  const int64_t columnBlocks = divideUp(params.n, columns);
  const int64_t cost = least(terms, params.k) * least(columns, params.n);
  parallelRanges(context, divideUp(params.k, terms) * columnBlocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t term = item / columnBlocks * terms;
      const int64_t column = item % columnBlocks * columns;
      packMatrix(&params.b, encoding,
                 {0, term, least(terms, params.k - term), column, least(columns, params.n - column)},
                 target.from(encoding.stepsFor(term), column));
    }
  });
}

// More would push the block in hand out of the second-level cache.
constexpr int64_t kMostStreamedBytes = 256 << 10;

struct Task {
  int64_t batch, split, rowBlock;
  int64_t firstRow, rows, firstColumn, columns, firstStep, endStep;
};

class Multiplication {
 public:
  Multiplication(const Gemm& problem, Encoding encoding, const Blocking& blocking, Panels prepacked)
      : problem_(problem),
        params_(problem.matmul),
        encoding_(encoding),
        blocking_(blocking),
        prepacked_(prepacked),
        leftPanels_(Panels::layOut(blocking.depth, blocking.rows, kLanes)),
        rightPanels_(Panels::layOut(blocking.depth, blocking.columns, kPanelWidth)) {
    const Matrix& a = params_.a;
    // Rows a multiple of 4 KiB apart would crowd into a few cache sets, which a copy is worth avoiding.
    const bool crowds = a.rowStride * sizeOf(params_.dtype) % 4096 == 0 && blocking.columns >= 4 * kPanelWidth;
    const bool isDenseAlong = a.columnStride == 1 || params_.k == 1;
    left_ = !isDenseAlong ? Left::Transposed : (encoding.isNative(params_.k) && !crowds ? Left::InPlace : Left::Copied);
    leftPitch_ = roundUp(blocking.depth, kLanes) + (blocking.depth % 256 == 0 ? 16 : 0);
    leftWords_ =
        left_ == Left::InPlace ? 0 : roundUp(most(leftPanels_.wordsFor(blocking.rows), blocking.rows * leftPitch_), 16);
    rightWords_ = prepacked.data != nullptr ? 0 : rightPanels_.wordsFor(blocking.columns);
  }

  int64_t tasks() const { return params_.batch * blocking_.splits * blocking_.columnBlocks * blocking_.rowBlocks; }

  int64_t scratchBytes() const {
    const int64_t totals =
        blocking_.steps > blocking_.depth ? blocking_.rows * roundUp(blocking_.columns, kPanelWidth) : 0;
    return (leftWords_ + rightWords_ + totals) * kWordBytes;
  }

  // Neighbouring tasks share their rows, so that a thread tends to keep the same part of a network's activations.
  Task taskAt(int64_t number) const {
    const int64_t column = number % blocking_.columnBlocks * blocking_.columns;
    number /= blocking_.columnBlocks;
    const int64_t rowBlock = number % blocking_.rowBlocks;
    number /= blocking_.rowBlocks;
    const int64_t split = number % blocking_.splits;
    const int64_t row = rowBlock * blocking_.rows;
    const int64_t step = split * blocking_.steps;
    return {number / blocking_.splits,
            split,
            rowBlock,
            row,
            least(blocking_.rows, params_.m - row),
            column,
            least(blocking_.columns, params_.n - column),
            step,
            least(step + blocking_.steps, encoding_.stepsFor(params_.k))};
  }

  // `output` starts at the task's first row and column, and lacks its row offsets.
  void run(const Task& task, Output output, float* scratch) const {
    int64_t leftOffsets[kMostBlockRows];
    int64_t outputOffsets[kMostBlockRows];
    for (int64_t row = 0; row < task.rows; ++row) {
      leftOffsets[row] = leftOffsetOf(row);
      outputOffsets[row] = row * params_.n;
    }
    output.rowOffsets = outputOffsets;
    float* totals = scratch + leftWords_ + rightWords_;

    for (int64_t step = task.firstStep; step < task.endStep; step += blocking_.depth) {
      const int64_t steps = least(blocking_.depth, task.endStep - step);
      const int64_t term = step * encoding_.elementsInWord();
      const int64_t terms = least(steps * encoding_.elementsInWord(), params_.k - term);
      const LeftBlock left = LeftBlock::ofOneSegment(stageLeft(task, term, terms, scratch), leftOffsets, task.rows,
                                                     steps, left_ == Left::Transposed ? leftPanels_.pitch : 1);
      const Panels right = prepacked_.data != nullptr ? prepacked_.from(step, task.firstColumn)
                                                      : packRight(task, term, terms, scratch + leftWords_);
      const bool isLast = step + steps == task.endStep;
      const Streams streams = streamsAfter(task, output, term + terms, terms);
      const int64_t panels = divideUp(task.columns, kPanelWidth);
      for (int64_t panel = 0; panel < panels; ++panel) {
        const int64_t column = panel * kPanelWidth;
        PanelProduct product{encoding_.pairs,
                             left,
                             right.at(0, column),
                             right.pitch,
                             least(kPanelWidth, task.columns - column),
                             step == task.firstStep,
                             isLast,
                             totals + column * task.rows,
                             output.fromColumn(column),
                             {}};
        if (streams.count == 0) product.upcoming[0] = upcomingAfter(task, step, column);
        for (int index = 0; index < streams.count; ++index) {
          const int64_t share = streams[index].bytes / panels;
          product.upcoming[index] = {static_cast<const char*>(streams[index].data) + panel * share, share};
        }
        multiplyPanel(product);
      }
    }
  }

 private:
  enum class Left { InPlace, Copied, Transposed };

  using Streams = FixedList<Upcoming, kMostUpcoming>;

  // A product with two short sides would wait for memory, so each block fetches the next one along the long side.
  Streams streamsAfter(const Task& task, const Output& output, int64_t nextTerm, int64_t terms) const {
    Streams streams;
    int64_t allBytes = 0;
    const auto add = [&](const void* data, int64_t bytes) HC_LAMBDA {
      if (data == nullptr) return;
      streams[streams.count++] = {data, bytes};
      allBytes += bytes;
    };
    const Matrix &a = params_.a, &b = params_.b;
    const DType dtype = params_.dtype;
    if (left_ == Left::Transposed) {
      if (task.rows == a.columnStride)
        add(elementOf(a, dtype, task.batch, 0, nextTerm), terms * task.rows * sizeOf(dtype));
      if (prepacked_.data == nullptr && problem_.packer.pack == nullptr && task.columns == b.rowStride) {
        add(elementOf(b, dtype, task.batch, nextTerm, 0), terms * task.columns * sizeOf(dtype));
      }
    } else if (terms == a.rowStride && task.columns == params_.n && task.firstRow + task.rows < params_.m) {
      add(elementOf(a, dtype, task.batch, task.firstRow + task.rows, 0), task.rows * terms * sizeOf(dtype));
      const void* results = advance(output.array, task.rows * task.columns).data;
      const int64_t bytes = task.rows * task.columns * sizeOf(output.array.dtype);
      add(results, bytes);
      if (output.epilogue != nullptr) {
        add(output.epilogue->residualAt(results), bytes);
        add(output.epilogue->gateAt(results), bytes);
      }
    }
    if (allBytes > kMostStreamedBytes) streams.count = 0;
    return streams;
  }

  int64_t leftOffsetOf(int64_t row) const {
    if (left_ == Left::InPlace) return row * params_.a.rowStride * sizeOf(params_.dtype);
    return (left_ == Left::Copied ? row * leftPitch_ : leftPanels_.offsetOf(row)) * kWordBytes;
  }

  const void* stageLeft(const Task& task, int64_t term, int64_t terms, float* memory) const {
    const Matrix& a = params_.a;
    const char* corner = elementOf(a, params_.dtype, task.batch, task.firstRow, term);
    if (left_ == Left::InPlace) return corner;
    if (left_ == Left::Copied) {
      encodeRows(encoding_, {corner, task.rows, terms, a.rowStride}, memory, leftPitch_);
    } else {
      packAcross(encoding_, {corner, terms, task.rows, a.columnStride}, leftPanels_.placedAt(memory));
    }
    return memory;
  }

  Panels packRight(const Task& task, int64_t term, int64_t terms, float* memory) const {
    const RightPacker packer = problem_.packer.pack != nullptr ? problem_.packer : RightPacker{packMatrix, &params_.b};
    const Panels target = rightPanels_.placedAt(memory);
    packer.pack(packer.source, encoding_, {task.batch, term, terms, task.firstColumn, task.columns}, target);
    return target;
  }

  // The prepacked panel that comes next, in this task or the next one.
  Upcoming upcomingAfter(const Task& task, int64_t step, int64_t column) const {
    if (prepacked_.data == nullptr) return {};
    column += task.firstColumn + kPanelWidth;
    if (column >= task.firstColumn + task.columns) {
      const bool isLast = step + blocking_.depth >= task.endStep;
      step = isLast ? task.firstStep : step + blocking_.depth;
      column = !isLast ? task.firstColumn : (column < params_.n ? column : 0);
    }
    return {prepacked_.at(step, column), least(blocking_.depth, task.endStep - step) * prepacked_.pitch * kWordBytes};
  }

  const Gemm& problem_;
  const MatmulParams& params_;
  Encoding encoding_;
  Blocking blocking_;
  Panels prepacked_, leftPanels_, rightPanels_;
  Left left_;
  int64_t leftPitch_, leftWords_, rightWords_;
};

void multiplyBlocks(const CpuContext& context, const Gemm& problem, Encoding encoding, Panels prepacked) {
  const MatmulParams& params = problem.matmul;
  const bool maySplitSums = problem.moments == nullptr && problem.activation.kind == Activation::Kind::None;
  const Blocking blocking = chooseBlocking(
      {params.batch, params.m, params.n, encoding.stepsFor(params.k), prepacked.data != nullptr, maySplitSums},
      context.threads);
  const Multiplication multiplication(problem, encoding, blocking, prepacked);
  const int64_t outputs = params.batch * params.m * params.n;
  const bool isSplit = blocking.splits > 1;
  const Scratch splitSums(context.host, isSplit ? blocking.splits * outputs * kWordBytes : 0);
  const Scratch momentParts(context.host,
                            problem.moments != nullptr ? blocking.rowBlocks * 3 * params.n * kWordBytes : 0);
  const ThreadScratch scratch(context, multiplication.tasks(), multiplication.scratchBytes());
  const Epilogue epilogue(params.epilogue, params.out, params.n);
  const Output whole = isSplit ? Output{{splitSums.as<float>(), DType::Float32}, nullptr, nullptr, {}}
                               : Output{params.out, nullptr, params.bias, problem.activation, epilogue.orNull()};

  const auto runTask = [&](int64_t number, int thread) {
    const Task task = multiplication.taskAt(number);
    Output output = whole.fromColumn(task.firstColumn);
    output.array = advance(output.array, task.split * outputs + (task.batch * params.m + task.firstRow) * params.n);
    multiplication.run(task, output, scratch.of<float>(thread));
    if (problem.moments == nullptr) return;
    measureRows(output.array, task.rows, task.columns, params.n,
                {momentParts.as<float>() + task.rowBlock * 3 * params.n + task.firstColumn, params.n});
  };
  parallelTasks(context, multiplication.tasks(), runTask, outputs * (params.k / 16 + 1));
  if (isSplit) {
    addSplits(context, {splitSums.as<float>(), blocking.splits, params.batch * params.m, params.n}, params.bias,
              params.out, epilogue.orNull());
  }
  if (problem.moments != nullptr) mergeParts(momentParts.as<float>(), blocking.rowBlocks, params.n, problem.moments);
}

}  // namespace

void addSplits(const CpuContext& context, const SplitSums& sums, const float* bias, Array out,
               const Epilogue* epilogue) {
  parallelRanges(context, sums.rows, sums.columns * sums.splits, [&](int64_t begin, int64_t end) {
    for (int64_t start = begin * sums.columns; start < end * sums.columns; start += sums.columns) {
      forEachVector(sums.columns, [&](int64_t column, auto lanes) HC_LAMBDA {
        Vec sum = 0.0f;
        for (int64_t split = 0; split < sums.splits; ++split) {
          sum = sum + load(sums.data + split * sums.rows * sums.columns + start + column, lanes);
        }
        store(out, start + column, bias != nullptr ? sum + load(bias + column, lanes) : sum, lanes);
      });
      if (epilogue != nullptr) epilogue->apply({out.data, &start, 1, 0, sums.columns});
    }
  });
}

void gemm(const CpuContext& context, const Gemm& problem) {
  const MatmulParams& params = problem.matmul;
  const Encoding encoding = encodingOf(context, params.dtype);
  const int64_t steps = encoding.stepsFor(params.k);
  const bool isOneMatrix = problem.packer.pack == nullptr && (params.batch == 1 || params.b.batchStride == 0);
  if (!isOneMatrix || (params.cacheOfB == nullptr && !paysToPrepack(params.batch * params.m, params.n, steps))) {
    return multiplyBlocks(context, problem, encoding, {});
  }
  const Panels layout = Panels::layOut(steps, params.n, kPanelWidth);
  const WeightCopies::Key key{{reinterpret_cast<int64_t>(params.b.data), kMatrixKey, static_cast<int64_t>(params.dtype),
                               params.n, params.k, params.b.rowStride, params.b.columnStride}};
  const PackedCopy copy(context.host, params.cacheOfB, key, layout.wordsFor(params.n));
  if (copy.needsFilling()) prepack(context, params, encoding, layout.placedAt(copy.data()));
  multiplyBlocks(context, problem, encoding, layout.placedAt(copy.data()));
}

void matmul(const CpuContext& context, const MatmulParams& params) {
  context.host.noteKernel("matmul.packed");
  if (params.n != 1 || params.bias != nullptr) return gemm(context, {params, {}, {}, nullptr});
  // A column has the layout of a row, and as a row it fills the lanes.
  const auto transposed = [](const Matrix& x) { return Matrix{x.data, x.batchStride, x.columnStride, x.rowStride}; };
  const MatmulParams row{params.dtype,         params.batch, 1,          params.m, params.k, transposed(params.b),
                         transposed(params.a), nullptr,      params.out, {},       nullptr};
  gemm(context, {row, {}, {}, nullptr});
  Epilogue(params.epilogue, params.out, 1).applyToAll(context, params.batch * params.m);
}

}  // namespace halfcore::HC_ISA
