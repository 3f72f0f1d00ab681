import { checkBoolean, checkInteger, checkOptions } from '../core/checks.js';
import { at } from '../core/layout.js';
import { withCommonStream } from '../core/random.js';
import { data } from '../core/reading.js';
import { operation } from '../core/scope.js';
import { randperm } from '../ops/creation.js';
import { requireWorld } from './world.js';

export interface ShardOptions {
  /** Given either of these two, the indices are shuffled, differently for each pair. The other is then 0. */
  seed?: number;
  epoch?: number;
  /** Whether to repeat the first indices until every rank has equally many. Default true. */
  pad?: boolean;
}

/**
 * This rank's share of the indices below `count`. The ranks take turns from one order, which does not depend on their
 * number, so their batches joined are the batches of one process. It leaves the random stream as it is.
 */
export function shard(count: number, options?: ShardOptions): number[] {
  return operation('dist.shard', () => {
    checkInteger(count, 'the count', 0, 2 ** 31 - 1);
    const { seed, epoch, pad = true } = checkOptions(options, ['seed', 'epoch', 'pad']);
    const start = {
      seed: BigInt.asUintN(64, BigInt(checkInteger(seed ?? 0, 'seed'))),
      // Far from the numbers that the same seed gives to weights and masks.
      counter: 2 ** 52 + checkInteger(epoch ?? 0, 'epoch', 0, 2 ** 23 - 1) * 2 ** 29,
    };
    const { rank, worldSize } = requireWorld();
    const length = Math.ceil((checkBoolean(pad, 'pad') ? count : count - rank) / worldSize);
    const positions = Array.from({ length }, (_, turn) => (turn * worldSize + rank) % count);
    if (seed === undefined && epoch === undefined) return positions;
    const order = data(withCommonStream(start, () => randperm(count, { device: 'cpu' })));
    return positions.map((position) => at(order, position));
  });
}
