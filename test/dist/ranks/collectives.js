import * as hc from 'halfcore';
import { errorOf, summary, valuesOf } from './support.js';

const { allGather, allReduce, barrier, broadcast, shard } = hc.dist;
const OPS = ['sum', 'mean', 'min', 'max'];
const DTYPES = ['float16', 'bfloat16', 'float32', 'int32', 'int64', 'uint8', 'bool'];

export const place = (world) => ({ ...world, isKept: hc.dist.init() === world, device: hc.defaultDevice() });

export function halfMean({ rank }) {
  const x = hc.tensor([[40000], [48000], [44000]][rank], { dtype: 'float16' });
  return { mean: summary(allReduce(x, { op: 'mean' })), sum: summary(allReduce(x)) };
}

export function reductions({ rank }) {
  const byDtype = (dtype) => {
    const x = hc.tensor([3 * rank, 120 - 6 * rank], { dtype });
    return [dtype, Object.fromEntries(OPS.map((op) => [op, summary(allReduce(x, { op }))]))];
  };
  return Object.fromEntries(['float16', 'bfloat16', 'float32', 'int32', 'uint8'].map(byDtype));
}

export function notANumber({ rank }) {
  const x = hc.tensor([rank === 0 ? Number.NaN : 1, rank === 1 ? Number.NaN : 1]);
  return OPS.map((op) => valuesOf(allReduce(x, { op })));
}

/** Rank 0 holds the same matrix as the others, in another order in memory. */
export function views({ rank }) {
  const rows = hc.arange(0, 6).reshape([2, 3]);
  const x = rank === 0 ? rows.transpose(0, 1).contiguous().transpose(0, 1) : rows.flip([1]).flip([1]);
  const results = [allReduce(x, { op: 'mean' }), allReduce(x, { op: 'max' }), broadcast(x, 0), ...allGather(x)];
  const before = results.map(valuesOf);
  for (const result of results) result.assign(-1);
  return [...before, valuesOf(x)];
}

export const emptyAndScalar = ({ rank }) => [
  ...OPS.map((op) => summary(allReduce(hc.zeros([0, 4]), { op }))),
  summary(broadcast(hc.zeros([0, 4]), 1)),
  summary(allGather(hc.zeros([0, 4]))[1]),
  summary(allReduce(hc.tensor(rank), { op: 'max' })),
];

export const gathers = ({ rank }) =>
  DTYPES.map((dtype) => allGather(hc.full([rank, 3], rank).to(dtype)).map((x) => summary(x.to('int32'))));

export const broadcasts = ({ rank, worldSize }) =>
  DTYPES.map((dtype) => summary(broadcast(hc.tensor([rank, 0, 1]).to(dtype), worldSize - 1)));

/** Past the size of one MPI message. On the CPU whatever the default device, where it is quick. */
export function large({ rank, worldSize }) {
  const ramp = hc.arange(0, 2 ** 23 + 5, { dtype: 'int32', device: 'cpu' });
  const isEqual = (a, b) => hc.scope(() => a.eq(b).all().item());
  const own = ramp.add(rank);
  return [
    isEqual(allReduce(own), ramp.mul(worldSize).add((worldSize * (worldSize - 1)) / 2)),
    isEqual(broadcast(own, 1), ramp.add(1)),
    isEqual(allGather(own)[1], ramp.add(1)),
  ];
}

export function waiting({ rank }) {
  if (rank === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  const arrived = process.hrtime.bigint();
  barrier();
  return { arrived, left: process.hrtime.bigint() };
}

export function disagreements({ rank }) {
  const x = hc.ones([2]);
  const odd = rank === 1;
  const errors = {
    shape: errorOf(() => allReduce(hc.ones(odd ? [3, 2] : [2, 3]))),
    dtype: errorOf(() => allGather(odd ? x.to('float16') : x)),
    op: errorOf(() => allReduce(x, { op: odd ? 'mean' : 'sum' })),
    root: errorOf(() => broadcast(x, odd ? 1 : 0)),
    call: errorOf(() => (odd ? barrier() : allReduce(x))),
    emptiness: errorOf(() => allReduce(hc.ones([odd ? 0 : 1]))),
  };
  return { errors, afterwards: valuesOf(allReduce(x)) };
}

export const shards = () => ({
  padded: shard(7, { seed: 3, epoch: 1 }),
  exact: shard(7, { seed: 3, epoch: 1, pad: false }),
  inOrder: shard(7, { pad: false }),
  tooFew: [shard(1), shard(1, { pad: false }), shard(0, { seed: 1 })],
});

export function leaks() {
  hc.emptyCache();
  const liveBytes = () => [hc.memoryStats().liveBytes, hc.memoryStats('cpu').liveBytes];
  const before = liveBytes();
  hc.scope(() => {
    const x = hc.ones([100], { dtype: 'float16' });
    for (const op of OPS) allReduce(x, { op });
    broadcast(allGather(x)[1], 0);
    barrier();
  });
  return { before, after: liveBytes() };
}
