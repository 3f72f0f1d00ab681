import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { mean, variance } from '../reference/reductions.ts';
import { expectError, expectValues } from '../support/expect.ts';
import { parameter, values } from '../support/tensors.ts';

const init = { ...hc.nn.init };
const SHAPE = [80, 20, 3, 3];
const [FAN_IN, FAN_OUT] = [20 * 9, 80 * 9];

test.each([
  ['uniform', undefined, 0.5, 1 / 12],
  ['uniform', { a: -3, b: 1 }, -1, 16 / 12],
  ['normal', undefined, 0, 1],
  ['normal', { mean: 2, std: 0.5 }, 2, 0.25],
  ['kaimingNormal', undefined, 0, 2 / FAN_IN],
  ['kaimingNormal', { mode: 'fanOut', nonlinearity: 'relu' }, 0, 2 / FAN_OUT],
  ['kaimingUniform', { a: Math.sqrt(5) }, 0, 1 / (3 * FAN_IN)],
  ['kaimingUniform', { nonlinearity: 'tanh' }, 0, 25 / (9 * FAN_IN)],
  ['xavierNormal', undefined, 0, 2 / (FAN_IN + FAN_OUT)],
  ['xavierUniform', { gain: 3 }, 0, 18 / (FAN_IN + FAN_OUT)],
])("%s with %j has PyTorch's distribution", (name, options, centre, spread) => {
  hc.manualSeed(8);
  const drawn = values(init[name](hc.zeros(SHAPE, { dtype: 'float16' }), options));
  const standard = drawn.map((value) => (value - centre) / Math.sqrt(spread));
  const fiveErrors = 5 / Math.sqrt(drawn.length);
  expect(Math.abs(mean(standard))).toBeLessThan(fiveErrors);
  expect(Math.abs(variance(standard, 1) - 1)).toBeLessThan(fiveErrors * Math.SQRT2);
  // A uniform distribution ends at 1.73 deviations.
  expect(standard.some((value) => Math.abs(value) > 1.75)).toBe(/normal/i.test(name));
});

test('the constants fill a parameter or a view of it in place, outside the graph', () => {
  const weight = parameter([5, 5, 5, 5]);
  expect(init.ones(weight)).toBe(weight);
  init.zeros(weight.slice(0, 1, 2));
  init.constant(weight.slice(0, 3), -4.5);
  expectValues(weight, [1, 0, 1, -4.5]);
  weight.sum().backward();
  expectValues(weight.grad, [1, 1, 1, 1]);
});

test('a seed gives the same weights whatever their strides', () => {
  const [dense, transposed] = [hc.zeros([3, 4]), hc.zeros([4, 3]).transpose(0, 1)].map((weight) => {
    hc.manualSeed(1);
    return values(init.normal(weight));
  });
  expect(transposed).toEqual(dense);
});

test.each([
  ['kaimingNormal', [4], undefined, 'SHAPE'],
  ['kaimingUniform', [4, 4], { mode: 'fan_in' }, 'ARGUMENT'],
  ['uniform', [4], { a: 2, b: 1 }, 'ARGUMENT'],
  ['normal', [4], { std: -1 }, 'ARGUMENT'],
])('%s refuses %j with %j', (name, shape, options, code) => {
  expectError(() => init[name](hc.zeros(shape), options), code, name);
});

test.each([
  [undefined, 0, 0.77374],
  [{ std: 0.02 }, 0, 0.0004],
  [{ a: -0.5, b: 1 }, 0.20663, 0.17277],
  [{ mean: 1, std: 2, a: 11, b: Infinity }, 11.37301, 0.13079],
  [{ a: -3.2, b: -3 }, -3.08975, 0.003266],
])('truncNormal with %j has the moments of the truncated distribution', (options, centre, spread) => {
  hc.manualSeed(8);
  const drawn = values(init.truncNormal(hc.zeros(SHAPE), options));
  const { a = -2, b = 2 } = options ?? {};
  expect(drawn.filter((value) => !(value >= a && value <= b))).toEqual([]);
  const standard = drawn.map((value) => (value - centre) / Math.sqrt(spread));
  const fiveErrors = 5 / Math.sqrt(drawn.length);
  expect(Math.abs(mean(standard))).toBeLessThan(fiveErrors);
  expect(Math.abs(variance(standard, 1) - 1)).toBeLessThan(3 * fiveErrors);
});

test.each([
  [{ std: 0, mean: 1 }, 1],
  [{ a: 1, b: 1 }, 1],
  [{ mean: 5, std: 1e-6 }, 2],
])('truncNormal with %j has one value', (options, value) => {
  expectValues(init.truncNormal(hc.zeros([2]), options), [value, value]);
});
