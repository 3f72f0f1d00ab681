#include "executor/warp.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "checks/fault.h"
#include "executor/block.h"
#include "memory/device_memory.h"

namespace halfcore::sim {
namespace {

// After this many fruitless polls a spinning path lets the warp's other lanes go first; after the second, it has hung.
constexpr uint32_t kPollsBeforeSwitching = 16;
constexpr uint32_t kPollsBeforeDeadlock = 1 << 20;

uint32_t specialValue(const Warp& warp, const SpecialRegister& special, int lane) {
  const Launch& launch = *warp.launch;
  const int axis = special.axis;
  const Mask own = Mask{1} << lane;
  switch (special.kind) {
    case Special::ThreadIndex: {
      uint32_t thread = warp.index * kLanes + lane;
      for (int inner = 0; inner < axis; ++inner) thread /= launch.block[inner];
      return thread < launch.block[axis] ? thread : thread % launch.block[axis];
    }
    case Special::BlockExtent:
      return launch.block[axis];
    case Special::BlockIndex:
      return warp.block->index[axis];
    case Special::GridExtent:
      return launch.grid[axis];
    case Special::ClusterIndex:
      return warp.block->cluster->index[axis];
    case Special::ClusterCount:
      return launch.grid[axis] / launch.cluster[axis];
    case Special::IndexInCluster:
      return warp.block->indexInCluster[axis];
    case Special::ClusterExtent:
      return launch.cluster[axis];
    case Special::RankInCluster:
      return warp.block->rank;
    case Special::BlocksInCluster:
      return volume(launch.cluster);
    case Special::Lane:
      return lane;
    case Special::WarpIndex:
      return warp.index;
    case Special::LanesEqual:
      return own;
    case Special::LanesBelow:
      return own - 1;
    case Special::LanesAtOrBelow:
      return own | (own - 1);
    case Special::LanesAbove:
      return ~(own | (own - 1));
    case Special::LanesAtOrAbove:
      return ~(own - 1);
    case Special::DynamicSharedBytes:
      return launch.dynamicSharedBytes;
  }
  return 0;
}

}  // namespace

void Warp::start(Block& owner, int warpIndex) {
  block = &owner;
  launch = owner.cluster->launch;
  index = warpIndex;
  const Program& program = *launch->program;
  if (registers.size() != program.registerRows) {
    Row poisoned;
    std::memset(&poisoned, kPoison, sizeof poisoned);
    registers.assign(program.registerRows, poisoned);
  }
  local.assign(size_t{program.localBytes} * kLanes, std::byte{kPoison});
  banks[Operand::Registers] = reinterpret_cast<std::byte*>(registers.data());
  banks[Operand::Constants] = reinterpret_cast<std::byte*>(const_cast<Row*>(program.constants.data()));
  for (const SpecialRegister& special : program.specials) {
    for (int lane = 0; lane < kLanes; ++lane)
      values<uint32_t>(special.operand)[lane] = specialValue(*this, special, lane);
  }

  const uint64_t threads = std::min<uint64_t>(volume(launch->block) - index * kLanes, kLanes);
  active = alive = kAllLanes >> (kLanes - threads);
  pc = 0;
  paths.clear();
  state = WarpState::Ready;

  agent = owner.cluster->addAgent(AgentKind::Warp, owner, index);
  clock.clear();
  clockAtFence.clear();
  tick();
  wgmmaRegisters.reset();
  asyncCopies.reset();
  bulkStores.clear();
  wgmmaGroups = {};
  registerLimit = static_cast<int>(roundUp(launch->registersPerThread, 8));
  clusterArrivals = 0;
  waitTimedOut = false;
}

void Warp::run(int instructions) {
  const Instruction* const code = launch->program->code.data();
  int executed = 0;
  turnOver = false;
  while (!turnOver && executed < instructions) {
    if (!paths.empty() && !steer()) continue;
    const Instruction& instruction = code[pc++];
    const Mask mask = instruction.guarded ? active & predicate(instruction.guard) : active;
    ++executed;
    if (mask == 0) continue;
    instruction.hasRun = true;
    instruction.run(*this, instruction, mask);
  }
  launch->counters.instructions += executed;
}

void Warp::branch(Mask taken, int target) {
  if (taken == active) {
    pc = target;
    return;
  }
  paths.push_back({target, taken});
  active &= ~taken;
  switchRank_ = 0;
}

void Warp::exit(Mask lanes) {
  alive &= ~lanes;
  active &= ~lanes;
  switchRank_ = 0;
  if (alive != 0) return;
  suspend(WarpState::Exited);
  block->onWarpExit(*this);
}

void Warp::retryLater(WarpState reason) {
  --pc;
  --launch->counters.instructions;
  suspend(reason);
}

void Warp::poll() {
  turnOver = true;
  if (++launch->idlePolls > kPollsBeforeDeadlock) {
    fail(FaultKind::Deadlock, "deadlock: this thread spins on a value that no running thread changes");
  }
  if (paths.empty() || launch->idlePolls < kPollsBeforeSwitching) return;
  paths.push_back({pc, active, Path::Spinning});
  active = 0;
}

// For a diverged warp: says whether the running path may go on, and if not, changes path.
bool Warp::steer() {
  if (active != 0) {
    const Path running{pc, active};
    if (launch->program->code[pc].rank < switchRank_ && hasItsLanes(running)) return true;
    paths.push_back(running);
  }
  choosePath();
  return false;
}

bool Warp::hasItsLanes(const Path& path) const {
  const Instruction& instruction = launch->program->code[path.pc];
  if (instruction.convergence == Convergence::None) return true;
  const Mask executing = instruction.guarded ? path.lanes & predicate(instruction.guard) : path.lanes;
  Mask needed = 0;
  for (const int lane : Lanes(executing)) {
    needed |= instruction.convergence == Convergence::Members ? word(instruction.operands.back(), lane) : kAllLanes;
  }
  return (needed & alive & ~path.lanes) == 0;
}

void Warp::choosePath() {
  const std::vector<Instruction>& code = launch->program->code;
  std::sort(paths.begin(), paths.end(),
            [&](const Path& a, const Path& b) { return code[a.pc].rank < code[b.pc].rank; });
  for (size_t i = paths.size() - 1; i > 0; --i) {
    if (paths[i].pc != paths[i - 1].pc) continue;
    paths[i - 1].lanes |= paths[i].lanes;
    paths.erase(paths.begin() + static_cast<ptrdiff_t>(i));
  }
  for (Path& path : paths) {
    if (path.status != Path::Spinning) path.status = hasItsLanes(path) ? Path::Runnable : Path::AwaitsLanes;
  }
  const auto isRunnable = [](const Path& path) { return path.status == Path::Runnable; };
  const auto chosen = std::find_if(paths.begin(), paths.end(), isRunnable);
  if (chosen == paths.end()) {
    if (unblockPaths()) return choosePath();
    pc = paths.front().pc + 1;
    failAt(firstLane(paths.front().lanes), FaultKind::Deadlock,
           "deadlock: lanes 0x%08x wait here for the rest of their warp, which waits at PTX line %d",
           paths.front().lanes, code[paths.back().pc].line);
  }
  pc = chosen->pc;
  active = chosen->lanes;
  const auto rest = paths.erase(chosen);
  const auto next = std::find_if(rest, paths.end(), isRunnable);
  switchRank_ = next == paths.end() ? INT_MAX : code[next->pc].rank;
}

// With no path runnable: resumes those that spin, or else lets lanes that wait at different bar.warp.sync meet.
bool Warp::unblockPaths() {
  bool unblocked = false;
  Mask syncing = 0;
  const std::vector<Instruction>& code = launch->program->code;
  for (Path& path : paths) {
    if (code[path.pc].role == Role::WarpSync) syncing |= path.lanes;
    if (path.status != Path::Spinning) continue;
    path.status = Path::Runnable;
    unblocked = true;
  }
  if (unblocked) return true;
  for (Path& path : paths) {
    if (!(path.lanes & syncing)) continue;
    if (word(code[path.pc].operands.back(), firstLane(path.lanes)) & alive & ~syncing) continue;
    ++path.pc;
    ++warpSyncs;
    unblocked = true;
  }
  return unblocked;
}

}  // namespace halfcore::sim
