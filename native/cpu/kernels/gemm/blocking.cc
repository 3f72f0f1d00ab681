#include "cpu/kernels/gemm/blocking.h"

namespace halfcore::HC_ISA {
namespace {

// A task's blocks of both operands and of the totals should stay in a second-level cache of 1 MiB.
constexpr int64_t kPrepackedRows = 192;
constexpr int64_t kPrepackedDepth = 512;
constexpr int64_t kDepth = 256;
constexpr int64_t kColumns = 256;

// Costs, in cycles for a vector.
constexpr double kMultiplyCycles = 0.5;
constexpr double kFetchCycles = 3;
constexpr double kPackCycles = 8;
constexpr double kTaskCycles = 4000;

struct Cuts {
  int64_t rows, columns, steps;
};

Blocking blockingOf(const GemmShape& shape, Cuts cuts) {
  const int64_t rows = least(shape.m, roundUp(divideUp(shape.m, cuts.rows), kTileRows));
  const int64_t columns = least(shape.n, roundUp(divideUp(shape.n, cuts.columns), kPanelWidth));
  const int64_t steps = least(shape.steps, roundUp(divideUp(shape.steps, cuts.steps), kLanes));
  const int64_t depth = roundUp(evenPiece(steps, shape.isPrepacked ? kPrepackedDepth : kDepth), kLanes);
  return {rows,
          columns,
          steps,
          divideUp(shape.m, rows),
          divideUp(shape.n, columns),
          divideUp(shape.steps, steps),
          least(depth, steps)};
}

int64_t tasksOf(const GemmShape& shape, const Blocking& blocking) {
  return shape.batch * blocking.rowBlocks * blocking.columnBlocks * blocking.splits;
}

double cyclesOfTask(const GemmShape& shape, const Blocking& blocking) {
  const auto rows = static_cast<double>(blocking.rows);
  const auto vectors = static_cast<double>(divideUp(blocking.columns, kLanes));
  const double step = rows * vectors * kMultiplyCycles + rows / kLanes * kPackCycles +
                      vectors * (shape.isPrepacked ? kFetchCycles : kPackCycles);
  const double merging = blocking.splits > 1 ? rows * vectors * 2 * kPackCycles : 0;
  return step * static_cast<double>(blocking.steps) + merging + kTaskCycles;
}

double cyclesOf(const GemmShape& shape, const Blocking& blocking, int threads) {
  return cyclesOfTask(shape, blocking) * static_cast<double>(divideUp(tasksOf(shape, blocking), threads));
}

}  // namespace

bool paysToPrepack(int64_t rowsThatShareIt, int64_t n, int64_t steps) {
  // A long, narrow operand is better split between the threads than read by them all.
  return rowsThatShareIt > kMostBlockRows && (steps <= 2 * rowsThatShareIt || n > 2 * rowsThatShareIt);
}

// Starts from the largest blocks that fit the cache, and cuts further wherever that shortens the estimated time most.
Blocking chooseBlocking(const GemmShape& shape, int threads) {
  Cuts cuts{divideUp(shape.m, shape.isPrepacked ? kPrepackedRows : kMostBlockRows),
            divideUp(shape.n, shape.isPrepacked ? kMostBlockColumns : kColumns), 1};
  Blocking best = blockingOf(shape, cuts);
  if (threads == 1 || cyclesOf(shape, best, 1) < 3 * kTaskCycles) return best;
  const auto more = [](int64_t count) { return count + 1 + count / 8; };
  for (int round = 0; round < 64 && tasksOf(shape, blockingOf(shape, cuts)) < 8 * threads; ++round) {
    const Cuts options[] = {{more(cuts.rows), cuts.columns, cuts.steps},
                            {cuts.rows, more(cuts.columns), cuts.steps},
                            {cuts.rows, cuts.columns, more(cuts.steps)}};
    const bool isOpen[] = {cuts.rows * kTileRows < shape.m, cuts.columns * kPanelWidth < shape.n,
                           shape.maySplitSums && cuts.steps * kDepth < shape.steps};
    double leastWork = 0;
    for (int option = 0; option < 3; ++option) {
      if (!isOpen[option]) continue;
      const Blocking blocking = blockingOf(shape, options[option]);
      if (cyclesOf(shape, blocking, threads) < cyclesOf(shape, best, threads)) best = blocking;
      const double work = cyclesOf(shape, blocking, 1);
      if (leastWork != 0 && work >= leastWork) continue;
      leastWork = work;
      cuts = options[option];
    }
    if (leastWork == 0) break;
  }
  return best;
}

}  // namespace halfcore::HC_ISA
