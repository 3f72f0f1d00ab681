// What the table cannot say of the small ops: their edges, and those that make tensors or give no tensor.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { mean, variance } from '../reference/reductions.ts';
import { onCuda } from '../support/device.ts';
import { expectError, expectSameBits, expectValues, float32Slack } from '../support/expect.ts';
import { float16, int32, leaf, values, variable } from '../support/tensors.ts';

const gradientOf = (x, forward) => {
  const input = leaf(x);
  forward(input).sum().backward();
  return input.grad;
};

test('a mask that selects nothing gives no rows, changes none, and sends zeros', () => {
  const [x, nothing] = [hc.ones([3, 2]), hc.zeros([3], { dtype: 'bool' })];
  expect(x.index([nothing]).shape).toEqual([0, 2]);
  expectValues(
    gradientOf(x, (each) => each.index([nothing])),
    range(6).fill(0),
  );
  expectSameBits(x.indexPut([nothing], hc.zeros([0, 2])), x);
});

test('of repeated indices, the last that is put wins, and alone gets a gradient', () => {
  const put = (source) => hc.zeros([2]).indexPut([int32([1, -1, 1])], source);
  expectValues(put(hc.tensor([4, 5, 6])), [0, 6]);
  expectValues(gradientOf(hc.ones([3]), put), [0, 0, 1]);
});

test.each(['uint8', 'bool', 'int64'])('indexPut keeps %s', (dtype) => {
  const put = hc.zeros([3], { dtype }).indexPut([int32([2])], 1);
  expectSameBits(put, hc.tensor([0, 0, 1], { dtype }));
});

test.each([
  ['norm', (x) => x.norm()],
  ['norm with p = 3', (x) => x.norm({ p: 3 })],
  ['std', (x) => x.std()],
  ['cdist', (x) => x.cdist(x)],
  ['atan2', (x) => x.atan2(x)],
])('the gradient of %s at zero is 0', (_, forward) => {
  expectValues(gradientOf(hc.zeros([2, 2]), forward), [0, 0, 0, 0]);
});

test('squares past the range of float16, and an eps below it, do no harm', () => {
  expectValues(float16([3000, 4000]).norm(), 5000);
  expectValues(float16([-3000, 3000]).std({ correction: 0 }), 3000);
  expectValues(
    float16([
      [0, 0],
      [3000, 4000],
    ]).normalize(),
    [0, 0, 0.6, 0.8],
  );
  const rows = float16(range(3).map(() => [60_000, 60_000]));
  const sums = hc.amp.autocast('float16', () => hc.einsum('ij,kl->ik', [rows, float16([[2 ** -10]])]));
  expectValues(sums, range(3).fill(120_000 / 1024));
});

test.skipIf(onCuda)('cdist of many long vectors holds no differences, and keeps its digits far from the origin', () => {
  hc.scope(() => {
    const [a, b] = [hc.randn([600, 128]).add(1000), hc.randn([500, 128]).add(1000)];
    const before = hc.memoryStats().liveBytes;
    hc.resetPeakMemory();
    const distances = a.cdist(b);
    expect(hc.memoryStats().peakBytes - before).toBeLessThan(10 * 4 * distances.numel);
    hc.assertClose(distances.slice(0, 0, 9), a.slice(0, 0, 9).cdist(b), { rtol: 1e-5 });
  });
});

describe.each(['generalizedBoxIouLoss', 'distanceBoxIouLoss', 'completeBoxIouLoss'])('%s', (op) => {
  test('is 0 for equal half boxes whose area no half holds, and over no boxes', () => {
    const box = float16([[0, 0, 1000, 1000]]);
    expectValues(box[op](box), 0, float32Slack());
    expectValues(hc.zeros([0, 4])[op](hc.zeros([0, 4])), 0);
  });

  test('is finite, with its gradient, for boxes of no area', () => {
    const boxes = variable([
      [0, 0, 0, 0],
      [1, 1, 3, 1],
      [2, 2, 2, 2],
    ]);
    const loss = boxes[op](
      hc.tensor([
        [0, 0, 0, 0],
        [1, 1, 3, 1],
        [0, 0, 4, 4],
      ]),
    );
    loss.backward();
    expect([...values(loss), ...values(boxes.grad)].filter(Number.isFinite)).toHaveLength(13);
  });
});

test('generalizedBoxIou is 0 for one point twice, and -1 for two', () => {
  const points = hc.tensor([
    [1, 1, 1, 1],
    [2, 2, 2, 2],
  ]);
  expectValues(points.generalizedBoxIou(points), [0, -1, -1, 0]);
});

test('a weighted cross entropy is 0 where all weights are, and refuses a weight that wants a gradient', () => {
  const [logits, labels] = [hc.ones([2, 2]), int32([0, 0])];
  expectValues(logits.crossEntropy(labels, { weight: hc.tensor([0, 1]) }), 0);
  expectError(() => logits.crossEntropy(labels, { weight: variable([1, 1]) }), 'AUTOGRAD', 'detach');
});

test('klDiv is 0 where the target is, even against a log-probability of -Infinity', () => {
  expectValues(
    hc
      .tensor([-Infinity, 0])
      .klDiv(hc.tensor([0, 1]), { reduction: 'none' })
      .abs(),
    [0, 0],
  );
});

test('gelu serves as the callback of a map', () => {
  const x = hc.tensor([1, -1]);
  expectSameBits([x, x].map(hc.gelu)[1], x.gelu());
});

test('allclose weighs by its second argument, and knows infinities, NaN and large integers', () => {
  const close = (a, b, options?) => hc.allclose(hc.tensor(a), hc.tensor(b), options);
  expect([close([1, 1], 1.000005), close([1, 1.1], 1), close([], [])]).toEqual([true, false, true]);
  expect([close(1, 2, { rtol: 0.5 }), close(2, 1, { rtol: 0.5 }), close(2, 1, { atol: 1 })]).toEqual([
    true,
    false,
    true,
  ]);
  expect([close(Infinity, Infinity), close(1, Infinity), close(NaN, NaN)]).toEqual([true, false, false]);
  expect([close(NaN, NaN, { equalNan: true }), hc.ones([2]).allclose(1)]).toEqual([true, true]);
  expect(int32([2 ** 24 + 1]).allclose(int32([2 ** 24]), { rtol: 0 })).toBe(false);
  expectError(() => close([1, 2], [1, 2, 3]), 'SHAPE', 'allclose');
});

test('eye and linspace', () => {
  expectValues(hc.eye(2), [1, 0, 0, 1]);
  expectSameBits(
    hc.eye(3, 2, { dtype: 'int32' }),
    int32([
      [1, 0],
      [0, 1],
      [0, 0],
    ]),
  );
  expect([hc.eye(0).shape, hc.linspace(0, 1, 0).shape]).toEqual([[0, 0], [0]]);
  expectValues(hc.linspace(1, -1, 5), [1, 0.5, 0, -0.5, -1]);
  expectValues(hc.linspace(3, 9, 1), [3]);
  expect(values(hc.linspace(-0.7, 0, 38)).at(-1)).toBe(0);
  expectError(() => hc.eye(-1), 'SHAPE', 'eye');
  expectError(() => hc.linspace(0, 1, 2.5), 'SHAPE', 'linspace');
  expectError(() => hc.linspace(0, 1, 3, { dtype: 'int32' }), 'DTYPE', 'linspace');
});

test.each([
  [-2, 3, 'int32'],
  [0, 256, 'uint8'],
  [0, 3 * 2 ** 30, 'int64'],
])('randint from %i to %i in %s is uniform', (low, high, dtype) => {
  hc.manualSeed(2);
  const drawn = values(hc.randint(low, high, [6000], { dtype }));
  expect(drawn.filter((value) => !(value >= low && value < high))).toEqual([]);
  const standard = drawn.map((value) => (value - (low + high - 1) / 2) / Math.sqrt(((high - low) ** 2 - 1) / 12));
  expect(Math.abs(mean(standard))).toBeLessThan(5 / Math.sqrt(6000));
  expect(Math.abs(variance(standard, 1) - 1)).toBeLessThan(5 / Math.sqrt(6000));
});

test.each([
  [1, 1, 'int32'],
  [0, 257, 'uint8'],
  [0, 300, 'bfloat16'],
  [0.5, 2, 'int32'],
])('randint refuses %d to %d in %s', (low, high, dtype) => {
  expectError(() => hc.randint(low, high, [1], { dtype }), 'ARGUMENT', 'randint');
});

test('bernoulli follows each chance, also one too small for a half to draw', () => {
  hc.manualSeed(2);
  const chances = [0.001, 0.3];
  const shares = values(
    hc.tensor(chances, { dtype: 'bfloat16' }).expand([40_000, 2]).bernoulli().sum({ dim: 0 }).div(40_000),
  );
  for (const [n, chance] of chances.entries())
    expect(Math.abs(shares[n] - chance)).toBeLessThan(5 * Math.sqrt(chance / 40_000));
});
