import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectError, expectValues } from '../support/expect.ts';

const { allGather, allReduce, barrier, broadcast, init, noSync, replicate, shard } = hc.dist;

describe('without a launcher', () => {
  test('the world is one process, and collectives return copies', () => {
    expect(init()).toEqual({ rank: 0, worldSize: 1, localRank: 0 });
    barrier();
    const x = hc.tensor([1, 2], { requiresGrad: true });
    for (const result of [allReduce(x), allReduce(x, { op: 'min' }), broadcast(x, 0), ...allGather(x)]) {
      expectValues(result, [1, 2]);
      expect(result.requiresGrad).toBe(false);
      result.assign(0);
    }
    expectValues(x, [1, 2]);
  });

  test('replicate returns the model, and noSync what its function does', () => {
    const model = new hc.nn.Linear(1, 1);
    expect(replicate(model, { syncBatchNorm: true })).toBe(model);
    expect(noSync(() => 3)).toBe(3);
  });

  test('shard shuffles anew for each seed and epoch, and leaves the random stream alone', () => {
    hc.manualSeed(1);
    const orders = [{ seed: 1 }, { seed: 1, epoch: 1 }, { seed: 2 }, { epoch: 2 }].map((options) => shard(20, options));
    const next = [...hc.rand([3]).data()];
    hc.manualSeed(1);
    expectValues(hc.rand([3]), next);
    expect(new Set(orders.map(String)).size).toBe(4);
    for (const order of orders) expect(order.toSorted((a, b) => a - b)).toEqual(shard(20));
    expect(shard(20, { seed: 1, epoch: 0 })).toEqual(orders[0]);
  });

  test.each([
    [() => allReduce([1]), 'ARGUMENT', 'dist.allReduce: expected the tensor'],
    [() => allReduce(hc.ones([1]), { op: 'product' }), 'ARGUMENT', "one of 'sum', 'mean', 'min', 'max'"],
    [() => allReduce(hc.ones([1], { dtype: 'int64' })), 'DTYPE', 'int64'],
    [() => broadcast(hc.ones([1]), 1), 'ARGUMENT', 'the root to be a whole number from 0 to 0'],
    [() => replicate({}), 'ARGUMENT', 'to be a Module'],
    [() => replicate(new hc.nn.ReLU(), { compress: 'float16' }), 'ARGUMENT', 'compress to be true or false'],
    [() => noSync(async () => {}), 'ARGUMENT', 'dist.noSync: expected a synchronous function'],
    [() => shard(-1), 'ARGUMENT', 'dist.shard: expected the count'],
    [() => shard(4, { epoch: 0.5 }), 'ARGUMENT', 'epoch'],
    [() => shard(4, { shuffle: true }), 'ARGUMENT', "unknown option 'shuffle'"],
  ])('bad input %# is refused', (work, code, mention) => expectError(work, code, mention));
});
