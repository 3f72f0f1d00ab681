// What one family of instructions offers to another, or to the executor.
#pragma once

#include "decode/decoder.h"
#include "executor/block.h"

namespace halfcore::sim {

// Writes the result of bar.red, if that is what the warp waits at.
void deliverBarrierVotes(Warp& warp, const NamedBarrier& barrier);

// cp.async.bulk and its tensor forms, and the cp.async.mbarrier.arrive that belongs with mbarriers.
void decodeBulkCopy(Decoder& decoder);
void decodeAsyncCopyArrival(Decoder& decoder);
// Writes out the TMA stores of a block that has ended.
void finishBulkStores(Warp& warp);

// Takes cache hints, which have no effect on values. Says whether the last operand is a cache policy.
bool takeCacheHints(Decoder& decoder);

// For an instruction that, being a hint or an ordering that the simulator always keeps, has nothing left to do.
void doNothing(Warp& warp, const Instruction& instruction, Mask mask);

// Fails unless every thread of the warp runs the instruction.
void requireWholeWarp(Mask mask);

}  // namespace halfcore::sim
