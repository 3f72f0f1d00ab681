import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { FLOATS } from '../support/device.ts';
import { expectError, expectValues, float32Slack, relativeSlack } from '../support/expect.ts';
import { float16, int32, leaf, parameter, values, variable } from '../support/tensors.ts';

// Inputs of kinds that other libraries get wrong. Inexact values are from float64, given to six digits.
const SIX_DIGITS = relativeSlack(2e-6);
const counting = (count: number) => range(count).map((i) => i + 1);
const boxes = (...corners: number[][]) => float16(corners);

describe('boxes', () => {
  test('an area that overflows float16', () => {
    const large = boxes([0, 0, 400, 300], [10, 10, 410, 310]);
    expectValues(hc.boxIou(large, large), [1, 0.891253, 0.891253, 1], SIX_DIGITS);
    expect(values(hc.nms(large, float16([0.9, 0.8])))).toEqual([0]);
  });

  test('classes are not offsets added to coordinates', () => {
    const apart = boxes([100, 100, 120, 120], [102, 102, 122, 122], [900, 900, 1000, 1000]);
    expect(values(hc.nms(apart, float16([0.9, 0.8, 0.7]), { classes: int32([70, 70, 0]) }))).toEqual([0, 2]);
  });

  test('tied scores', () => {
    const close = boxes([0, 0, 10, 10], [1, 0, 11, 10], [2, 0, 12, 10]);
    expect(values(hc.nms(close, float16([0.5, 0.5, 0.5])))).toEqual([0]);
  });

  test('a NaN score', () => {
    const three = boxes([0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]);
    expect(values(hc.nms(three, float16([0.9, NaN, 0.5])))).toEqual([0, 2]);
  });

  test('no boxes', () => {
    const kept = hc.nms(hc.zeros([0, 4]), hc.zeros([0]));
    expect([kept.dtype, kept.shape]).toEqual(['int32', [0]]);
  });
});

describe('batch norm', () => {
  test('a large mean', () => {
    const x = float16([...Array(63).fill(8192), 8200], { shape: [64, 1] });
    expectValues(hc.batchNorm(x, { training: true }), [...Array(63).fill(-0.125988), 7.937214], SIX_DIGITS);
  });

  test('a variance past 65504', () => {
    const norm = new hc.nn.BatchNorm1d(1).to('float16');
    expectValues(norm.forward(float16([[-1000], [1000], [-1000], [1000]])), [-1, 1, -1, 1]);
    expectValues(norm.stateDict().running_var, 133334.23, SIX_DIGITS);
  });

  test('one value a channel is an error in training', () => {
    expectError(() => hc.batchNorm(hc.ones([1, 3]), { training: true }), undefined, 'batchNorm');
    expectError(() => new hc.nn.BatchNorm1d(3).forward(hc.ones([1, 3])));
  });

  test('a checkpointed norm updates its statistics once', () => {
    const norm = new hc.nn.BatchNorm1d(1);
    hc.checkpoint((x) => norm.forward(x), variable([[2], [6]]))
      .sum()
      .backward();
    const state = norm.stateDict();
    expectValues(hc.cat([state.running_mean, state.running_var], 0), [0.4, 1.7], float32Slack());
    expectValues(state.num_batches_tracked, 1);
  });

  test('backward follows the mode that forward ran in', () => {
    const norm = new hc.nn.BatchNorm1d(1);
    const state = { weight: [3], bias: [0], running_mean: [1], running_var: [4] };
    norm.loadStateDict(Object.fromEntries(Object.entries(state).map(([key, data]) => [key, hc.tensor(data)])));
    const x = variable([[1], [2], [6]], 'float16');
    norm.eval();
    const y = norm.forward(x);
    norm.train();
    y.sum().backward();
    expectValues(x.grad, Array(3).fill(1.499998), SIX_DIGITS);
    expectValues(norm.weight.grad, 2.999996, SIX_DIGITS);
    expectValues(norm.bias.grad, 3);
  });
});

describe.each(FLOATS)('convolution in %s', (dtype) => {
  test('strides that fit two layouts', () => {
    const x = hc.tensor(counting(9), { shape: [1, 1, 3, 3], dtype });
    const weight = hc.tensor(counting(8), { shape: [2, 2, 2, 1], dtype }).permute([0, 3, 1, 2]);
    expect([...weight.strides]).toEqual([4, 1, 2, 1]);
    expectValues(hc.conv2d(x, weight), [37, 47, 67, 77, 85, 111, 163, 189]);
  });

  test('odd channels', () => {
    const x = hc.tensor(counting(12), { shape: [1, 2, 2, 3], dtype }).permute([0, 3, 1, 2]);
    const y = hc.conv2d(x, hc.tensor(counting(15), { shape: [5, 3, 1, 1], dtype }));
    expectValues(y.select(3, 1).select(2, 1), [68, 167, 266, 365, 464]);
  });

  test('a stride that leaves a remainder', () => {
    const x = leaf(hc.ones([1, 1, 4, 5], { dtype }));
    const y = hc.conv2d(x, hc.ones([1, 1, 3, 3], { dtype }), { stride: 2 });
    y.sum().backward();
    const covered = [1, 1, 2, 1, 1];
    expectValues(x.grad, [...covered, ...covered, ...covered, 0, 0, 0, 0, 0]);
  });

  test('an empty batch', () => {
    const weight = parameter(
      [0, 1, 2, 3].map(() => [Array(3).fill([1, 1, 1])]),
      dtype,
    );
    const y = hc.conv2d(hc.zeros([0, 4, 5, 5], { dtype }), weight, { groups: 4 });
    expect(y.shape).toEqual([0, 4, 3, 3]);
    y.sum().backward();
    expectValues(weight.grad, Array(36).fill(0));
  });
});

describe('halves', () => {
  test('long rows', () => {
    const y = hc.logSoftmax(hc.zeros([70_000], { dtype: 'float16' }), 0);
    expect(new Set(values(y))).toEqual(new Set([-11.15625]));
  });

  test('a saturated focal loss', () => {
    const options = { alpha: 0.25, gamma: 0.5, reduction: 'none' } as const;
    const [half, wide] = [variable([12, -12], 'float16'), parameter([12, -12], 'float16')];
    const fourDigits = (expected: number) => Math.abs(expected) * (Math.abs(expected) < 1e-8 ? 2e-4 : 2e-6);
    for (const logits of [half, wide]) {
      const loss = hc.sigmoidFocalLoss(logits, float16([1, 1]), options);
      expectValues(loss, [3.807e-9, 2.999992], fourDigits);
      loss.sum().backward();
      expectValues(logits.grad, [-5.711e-9, -0.250007], fourDigits);
    }
  });

  test('numbers round once', () => {
    const numbers = [2 + 2 ** -10 + 2 ** -30, 2 ** -25 + 2 ** -60, 65519.999];
    const rounded = [2.001953125, 2 ** -24, 65504];
    expect(values(float16(numbers))).toEqual(rounded);
    expect(values(float16(Float64Array.from(numbers)))).toEqual(rounded);
    expect(numbers.map((number) => hc.full([1], number, { dtype: 'float16' }).item())).toEqual(rounded);
  });

  test('where mixes a float32 parameter with a half input', () => {
    const [weight, x] = [parameter([1.1, 2.2]), variable([3, 4], 'float16')];
    const y = hc.where(hc.tensor([true, false]), weight, x);
    y.backward(hc.tensor([5, 7]));
    expect([y.dtype, weight.grad.dtype, x.grad.dtype]).toEqual(['float32', 'float32', 'float16']);
    expectValues(y, [1.1, 4]);
    expectValues(weight.grad, [5, 0]);
    expectValues(x.grad, [0, 7]);
  });
});
