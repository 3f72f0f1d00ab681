// The mbarrier instructions. Operand 0 is always the barrier's address.
#include <utility>

#include "instructions/families.h"
#include "memory/access.h"

namespace halfcore::sim {
namespace {

constexpr int kMbarrierBytes = 8;
enum ArriveFlag : uint8_t { kExpectsBytes = 1 };
enum WaitFlag : uint8_t { kMaySuspend = 1 };

SharedLocation locate(const Warp& warp, const Instruction& instruction, int lane) {
  return locateShared(warp, lane, instruction.space, warp.address(instruction.operands[0], lane), kMbarrierBytes,
                      kMbarrierBytes);
}

Mbarrier& barrierOf(const Warp& warp, const Instruction& instruction, int lane) {
  return locateMbarrier(warp, instruction, lane, locate(warp, instruction, lane));
}

void runInit(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) {
    const auto [block, address] = locate(warp, instruction, lane);
    const Mbarrier fresh(*block, address, warp.word(instruction.operands[1], lane));
    const auto [existing, isNew] = block->mbarriers.try_emplace(address, fresh);
    // Several warps may initialise one barrier alike, as they may store one value.
    block->races.visit(warp.accessor(instruction.line))
        .write(address / RaceDetector::kGranule, 0xff << address % RaceDetector::kGranule,
               isNew || existing->second.describe() != fresh.describe());
    existing->second = fresh;
  }
}

void runInvalidate(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) {
    const Mbarrier& barrier = barrierOf(warp, instruction, lane);
    if (barrier.hasCopiesInFlight())
      failAt(lane, FaultKind::Hazard, "missing wait: a TMA load will signal this mbarrier");
    barrier.block().mbarriers.erase(locate(warp, instruction, lane).address);
  }
}

void runExpectBytes(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask))
    barrierOf(warp, instruction, lane).expectBytes(warp.word(instruction.operands[1], lane));
}

// The state that an arrival returns is the phase's number, so a wait on a state is a wait on its parity.
void runArrive(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : Lanes(mask)) {
    Mbarrier& barrier = barrierOf(warp, instruction, lane);
    barrier.block().noteVisit(warp);
    const uint32_t amount = warp.word(instruction.operands[1], lane);
    warp.setScalar(instruction.operands[2], lane, barrier.phase());
    if (instruction.flags == kExpectsBytes) barrier.expectBytes(amount);
    barrier.arrive(warp, instruction.flags == kExpectsBytes ? 1 : amount);
  }
}

void runWait(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto request = [&](int lane) {
    return std::pair(warp.address(instruction.operands[0], lane), warp.word(instruction.operands[1], lane) % 2);
  };
  Mask done = 0;
  int tested = -1;
  for (const int lane : Lanes(mask)) {
    const bool repeats = tested >= 0 && request(lane) == request(tested);
    done |= Mask{repeats ? hasLane(done, tested) : barrierOf(warp, instruction, lane).test(warp, request(lane).second)}
            << lane;
    if (!repeats) tested = lane;
  }
  const bool timedOut = std::exchange(warp.waitTimedOut, false);
  if (done != mask && instruction.flags == kMaySuspend && !timedOut) return warp.retryLater(WarpState::AtMbarrier);
  warp.setPredicate(instruction.operands[2], done, mask);
  if (done != mask) warp.poll();
}

void runAsyncCopyArrival(Warp& warp, const Instruction& instruction, Mask mask) {
  while (mask != 0) {
    const int first = firstLane(mask);
    uint32_t count = 0;
    for (const int lane : Lanes(mask)) {
      if (warp.address(instruction.operands[0], lane) != warp.address(instruction.operands[0], first)) continue;
      mask &= ~(Mask{1} << lane);
      ++count;
    }
    barrierOf(warp, instruction, first).arriveAfterAsyncCopies(warp, count, instruction.flags != 0);
  }
}

void takeCommonModifiers(Decoder& decoder) {
  decoder.takeMemoryOrder();
  decoder.instruction.space = decoder.takeSpace();
  decoder.require("b64");
}

void decodeMbarrier(Decoder& decoder) {
  enum { kArrive, kTryWait, kTestWait, kInit, kInvalidate, kExpect };
  static constexpr Handler kHandlers[] = {runArrive, runWait, runWait, runInit, runInvalidate, runExpectBytes};
  Instruction& instruction = decoder.instruction;
  const int operation = decoder.requireOneOf({"arrive", "try_wait", "test_wait", "init", "inval", "expect_tx"});
  takeCommonModifiers(decoder);
  if (operation == kArrive && decoder.take("expect_tx")) instruction.flags = kExpectsBytes;
  if (operation == kTryWait) instruction.flags = kMaySuspend;
  if (operation == kTryWait || operation == kTestWait) decoder.take("parity");
  const bool hasResult = operation <= kTestWait;
  decoder.readAddress(decoder.term(hasResult));
  decoder.read(decoder.termCount() > hasResult + 1 ? decoder.term(hasResult + 1) : Term{.value = 1}, kB32);
  if (hasResult) decoder.write(decoder.term(0));
  instruction.run = kHandlers[operation];
}

}  // namespace

void decodeAsyncCopyArrival(Decoder& decoder) {
  decoder.require("arrive");
  decoder.instruction.flags = decoder.take("noinc");
  takeCommonModifiers(decoder);
  decoder.readAddress(decoder.term(0));
  decoder.instruction.run = runAsyncCopyArrival;
}

Opcodes mbarrierOpcodes() { return {{"mbarrier", decodeMbarrier}}; }

}  // namespace halfcore::sim
