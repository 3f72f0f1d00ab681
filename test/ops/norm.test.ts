import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { Nd, product } from '../reference/array.ts';
import { analyseBatchNorm } from '../reference/norm.ts';
import { roundoff } from '../reference/rounding.ts';
import { expectKernels, FLOATS, quick } from '../support/device.ts';
import { expectArray, expectValues, float32Slack, relativeSlack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor, values } from '../support/tensors.ts';

const MODES = [true, false].flatMap((training) =>
  [undefined, 'relu', 'silu', { leakyRelu: 0.1 }].flatMap((activation) =>
    [false, true].map((residual) => ({ training, activation, residual })),
  ),
);
const FUSED = { training: true, activation: 'relu', residual: true };

function checkNorm(shape: number[], dtype: string, layout: string, { training, activation, residual }): void {
  const random = new Random(`${shape} ${dtype}`);
  const perChannel = (low: number, high: number) => random.reals([shape[1]], 'float32', low, high);
  const x = random.reals(shape, dtype, -1, 3);
  const arrays = {
    weight: perChannel(-1.5, 1.5),
    bias: perChannel(-1, 1),
    runningMean: perChannel(0, 2),
    runningVar: perChannel(1, 2),
    residual: residual ? random.reals(shape, dtype) : undefined,
  };
  const settings = { training, activation, momentum: 0.3 };
  const expected = analyseBatchNorm(x, { ...arrays, ...settings });
  // Nothing flows back through values so near a kink that float32 could put them on its other side.
  const upstream = random.reals(shape, dtype).map((g, i) => (Math.abs(expected.linear.data[i]) < 1e-4 ? 0 : g));
  const gradients = expected.gradients(upstream);

  const input = leaf(toTensor(x, dtype, layout));
  const tensors = {
    weight: hc.nn.parameter(toTensor(arrays.weight, 'float32')),
    bias: hc.nn.parameter(toTensor(arrays.bias, 'float32')),
    runningMean: toTensor(arrays.runningMean, 'float32'),
    runningVar: toTensor(arrays.runningVar, 'float32'),
    residual: arrays.residual && leaf(toTensor(arrays.residual, dtype, layout)),
  };
  const count = product(shape) / shape[1];
  // Blocked sums: a mean's error grows with the logarithm of its length, and a sum's with the length.
  const ofMeans = float32Slack(4 * Math.log2(count));
  const ofSums = float32Slack(2 * count);
  const result = expectKernels(['norm'], [], () => hc.batchNorm(input, { ...tensors, ...settings }));
  expect(result.dtype).toBe(dtype);
  expectArray(result, expected.output, ofMeans);
  expectArray(tensors.runningMean, expected.runningMean, ofMeans, 'running mean');
  expectArray(tensors.runningVar, expected.runningVar, ofMeans, 'running variance');
  expectKernels(['norm'], [], () => result.backward(toTensor(upstream, dtype, layout)));
  expectArray(input.grad, gradients.x, ofMeans, 'input gradient');
  expectArray(tensors.weight.grad, gradients.weight, ofSums, 'weight gradient');
  expectArray(tensors.bias.grad, gradients.bias, ofSums, 'bias gradient');
  if (residual) expectArray(tensors.residual.grad, gradients.residual, ofMeans, 'residual gradient');
}

describe.each(FLOATS)('batch norm in %s', (dtype) => {
  test.each(quick && dtype !== 'float16' ? [FUSED] : MODES)('%j', (mode) => {
    hc.scope(() => checkNorm([3, 24, 7, 5], dtype, 'channelsLast', mode));
    hc.scope(() => checkNorm([5, 7, 9], dtype, 'contiguous', mode));
  });

  test.each(
    [
      { shape: [4, 16, 33, 31], layout: 'channelsLast' },
      { shape: [2, 67, 9, 9], layout: 'channelsLast' },
      { shape: [600, 296], layout: 'contiguous' },
      { shape: [9, 2056], layout: 'contiguous' },
      { shape: [9001, 1], layout: 'contiguous' },
      { shape: [3, 3, 41, 40], layout: 'contiguous' },
      { shape: [3, 8, 3, 4, 5], layout: 'offset' },
    ].slice(0, quick ? 2 : undefined),
  )('over several blocks: %j', ({ shape, layout }) => {
    hc.scope(() => checkNorm(shape, dtype, layout, FUSED));
  });

  test('leaves alone the running statistics of a channel that is not finite', () => {
    const x = hc.tensor([1, Infinity, NaN, 3, 1, 1], { shape: [2, 3], dtype });
    const [runningMean, runningVar] = [hc.full([3], 4), hc.full([3], 6)];
    const result = hc.batchNorm(x, { runningMean, runningVar, training: true, momentum: 0.5, eps: 3 });
    expectValues(result, [-0.5, NaN, NaN, 0.5, NaN, NaN], float32Slack());
    expectValues(runningMean, [3, 4, 4]);
    expectValues(runningVar, [4, 6, 6]);
  });

  test('leaves the running statistics alone after an empty batch', () => {
    const [runningMean, runningVar] = [hc.full([2], 4), hc.full([2], 6)];
    hc.batchNorm(hc.zeros([0, 2, 3, 3], { dtype }), { runningMean, runningVar, training: true });
    expect([values(runningMean), values(runningVar)].flat()).toEqual([4, 4, 6, 6]);
  });

  test('gives the bias for a constant channel', () => {
    const x = hc.full([300, 2], 96, { dtype });
    expectValues(hc.batchNorm(x, { bias: hc.full([2], 0.5), training: true }), Array(600).fill(0.5));
  });
});

test('batch norm finds a small variance beside a large mean, across blocks', () => {
  const x = new Random('large mean').reals([6000, 2], 'float32', 4095, 4097);
  const runningVar = hc.ones([2]);
  hc.batchNorm(toTensor(x, 'float32'), { runningMean: hc.zeros([2]), runningVar, training: true, momentum: 1 });
  const expected = analyseBatchNorm(x, { runningVar: new Nd([2]), training: true, momentum: 1 }).runningVar;
  // A partial mean is known to one rounding at 4096. A sum of squares would be wrong by 4096 times as much.
  expectArray(runningVar, expected, relativeSlack(4096 * roundoff('float32')));
});
