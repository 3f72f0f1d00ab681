import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { Nd, range } from '../reference/array.ts';
import { reference } from '../reference/index.ts';
import { decodeHalf, roundoff } from '../reference/rounding.ts';
import { FLOATS, quick } from '../support/device.ts';
import { EXACT, expectArray, expectValues, float32Slack } from '../support/expect.ts';
import { int32, leaf, toTensor, values, variable } from '../support/tensors.ts';
import { call } from './check.ts';

const UNIT = roundoff('float32');
// Results below this may be flushed, or come from an exponential that has underflowed.
const TINY = 2 ** -119;
const vector = (list: number[]) => new Nd([list.length], list);
const apply = (op: string, ...args: unknown[]) => call(op, args, [])[0];

/** The float16 values cover the usual range finely, and the bfloat16 values all of float32's coarsely. */
const sweep = (dtype: 'float16' | 'bfloat16') =>
  vector(
    range(2 ** 16)
      .filter((bits) => bits % (quick ? 32 : 4) === 0)
      .map((bits) => decodeHalf(bits, dtype)),
  );

const relative = (y: number) => 8 * UNIT * Math.abs(y) + TINY;
const ofExponential = (y: number, x: number) => relative(y) + UNIT * Math.min(Math.abs(x), 100) * Math.abs(y);

/** The error allowed for a result `y` of an input `x`. */
const FORMULAS = {
  neg: EXACT,
  abs: EXACT,
  floor: EXACT,
  ceil: EXACT,
  round: EXACT,
  relu: EXACT,
  square: relative,
  sqrt: relative,
  rsqrt: relative,
  log: relative,
  log1p: relative,
  atan: relative,
  tanh: relative,
  exp: relative,
  sigmoid: relative,
  softplus: relative,
  silu: ofExponential,
  sin: (y: number, x: number) => relative(y) + UNIT * Math.min(Math.abs(x), 1),
  cos: (y: number) => relative(y) + UNIT,
  // Its 1 + erf cancels for negative inputs.
  gelu: (y: number, x: number) => relative(y) + 2 * UNIT * Math.min(Math.abs(x), 10),
};

describe.each(['float16', 'bfloat16'] as const)('over the whole range of %s', (range) => {
  const x = sweep(range);
  test.each(Object.keys(FORMULAS))('%s is accurate in float32', (op) => {
    // Infinity times zero has no agreed answer.
    const inputs = op === 'silu' || op === 'gelu' ? vector([...x.data].filter(Number.isFinite)) : x;
    const slack = (y: number, i: number) => FORMULAS[op](y, inputs.data[i]);
    hc.scope(() => expectArray(apply(op, toTensor(inputs, 'float32')), reference[op](inputs), slack));
  });

  test.each([1.5, 0.5, 3, -2.25, 40.5])('the power %d is accurate in float32', (exponent) => {
    hc.scope(() => expectArray(toTensor(x, 'float32').pow(exponent), reference.pow(x, vector([exponent])), relative));
  });
});

describe.each(FLOATS)('special values in %s', (dtype) => {
  const special = [0, 1, -1, 2, -3, 0.5, -2.5, Infinity, -Infinity, NaN];
  const tensor = (data: unknown) => hc.tensor(data, { dtype });

  test.each('add sub mul div pow remainder minimum maximum eq ne lt le gt ge'.split(' '))('%s of every pair', (op) => {
    const [column, row] = [new Nd([special.length, 1], special), vector(special)];
    const result = apply(op, toTensor(column, dtype), toTensor(row, dtype));
    expectArray(result, reference[op](column, row), float32Slack());
  });

  test('NaN passes through clamp, the activations and the extremes', () => {
    const x = tensor([1, NaN, 2]);
    expectValues(x.clamp({ min: 0, max: 1 }), [1, NaN, 1]);
    expectValues(x.leakyRelu(), [1, NaN, 2]);
    const pooled = x.reshape([1, 1, 1, 3]).maxPool2d([1, 3]);
    expect([x.max(), x.min(), pooled, x.argmax(), x.argmin()].flatMap(values)).toEqual([NaN, NaN, NaN, 1, 1]);
  });

  test('NaN sorts as the largest value, and the zeros as equal', () => {
    const x = tensor([NaN, 0, Infinity, -0, -Infinity, NaN]);
    expectValues(x.sort().indices, [4, 1, 3, 2, 0, 5]);
    expectValues(x.sort({ descending: true }).indices, [0, 5, 2, 1, 3, 4]);
  });

  test('softmax and its relatives survive huge and masked logits', () => {
    const logits = [4096, 4096, -4096, -Infinity];
    const close = float32Slack();
    expectValues(tensor(logits).softmax(0), [0.5, 0.5, 0, 0], close);
    expectValues(tensor(logits).logSoftmax(0), [-Math.LN2, -Math.LN2, -8192 - Math.LN2, -Infinity], close);
    expectValues(tensor(logits).logSumExp(), 4096 + Math.LN2, close);
    expectValues(tensor([-Infinity, -Infinity]).logSumExp(), -Infinity);
    expectValues(tensor([Infinity, 0]).logSumExp(), Infinity);
    const x = variable([logits], dtype);
    const loss = hc.crossEntropy(x, int32([0]));
    loss.backward();
    expectValues(loss, Math.LN2, close);
    expectValues(x.grad, [-0.5, 0.5, 0, 0], close);
  });

  test('saturated activations and losses have finite gradients', () => {
    const slopes = { sigmoid: [0, 0], tanh: [0, 0], silu: [0, 1], gelu: [0, 1], softplus: [0, 1] };
    for (const [op, expected] of Object.entries(slopes)) {
      const x = variable([-4096, 4096], dtype);
      apply(op, x).sum().backward();
      expectValues(x.grad, expected, float32Slack());
    }
    const x = variable([-4096, 4096], dtype);
    const loss = hc.binaryCrossEntropyWithLogits(x, tensor([1, 1]), { reduction: 'sum' });
    loss.backward();
    expectValues(loss, 4096);
    expectValues(x.grad, [-1, 0]);
  });

  test.each([
    ['relu', (x) => x.relu(), [0], [0]],
    ['abs', (x) => x.abs(), [0], [0]],
    ['leakyRelu', (x) => x.leakyRelu({ slope: 0.25 }), [0], [0.25]],
    ['clamp', (x) => x.clamp({ min: 0, max: 1 }), [-1, 0, 1, 2], [0, 1, 1, 0]],
    ['maximum', (x) => x.maximum(tensor([1, 1, 1])), [0, 1, 2], [0, 0.5, 1]],
    ['max', (x) => x.max(), [3, 1, 3, 3], [1 / 3, 0, 1 / 3, 1 / 3]],
    ['min', (x) => x.min({ dim: 0 }), [1, 1, 3], [0.5, 0.5, 0]],
    ['maxPool2d', (x) => x.reshape([1, 1, 2, 2]).maxPool2d(2), [1, 3, 3, 3], [0, 1, 0, 0]],
    ['a power of 0', (x) => x.pow(0), [0, 2], [0, 0]],
    ['a square by pow', (x) => x.pow(2), [0, -3], [0, -6]],
    ['0 to a power', (x) => tensor([0]).pow(x), [2], [0]],
    ['where', (x) => hc.where(x.gt(0), x, Infinity).mul(Infinity), [-1], [0]],
  ])('the gradient of %s at its kink', (_, formula, at, expected) => {
    const x = leaf(tensor(at));
    formula(x).sum().backward();
    expectValues(x.grad, expected, float32Slack());
  });
});

test('integer division by zero, or of the most negative int32 by -1, does not stop the process', () => {
  const [a, b] = [int32([1, -(2 ** 31), 7]), int32([0, -1, -2])];
  expect([values(a.floorDiv(b))[2], values(a.remainder(b))[2]]).toEqual([-4, -1]);
});
