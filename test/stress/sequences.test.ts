// Random chains of views and ops, each fed by any earlier result. Small integers keep every step exact.
import fc from 'fast-check';
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { Nd, product, range, total } from '../reference/array.ts';
import { reference } from '../reference/index.ts';
import { FLOATS, simulated } from '../support/device.ts';
import { EXACT, expectArray } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor, VIEWS, values } from '../support/tensors.ts';

const settings = { numRuns: simulated ? 12 : 250, seed: Number(process.env.HALFCORE_FUZZ_SEED ?? 1) };
const LARGEST_EXACT = 256;
const MOST_ELEMENTS = 600;

/** An earlier result, by its place in the chain. */
class Earlier {
  constructor(readonly place: number) {}
}

const anyDim = (shape, random) => random.integer(-shape.length, shape.length - 1);
const sameShape = (shape, random, chain) => {
  const places = range(chain.length).filter((place) => String(chain[place].shape) === String(shape));
  return new Earlier(places[random.integer(0, places.length - 1)]);
};
const broadcastable = (shape, random) =>
  random.integers(shape.slice(random.integer(0, shape.length - 1)).map((size) => (random.integer(0, 2) ? size : 1)));

/** For each op, its arguments after the first, which has this shape; or nothing if it does not apply. */
const SMOOTH = {
  permute: (shape, random) => [random.permutation(shape.length)],
  transpose: (shape, random) => [anyDim(shape, random), anyDim(shape, random)],
  reshape: (shape, random) => [[shape.at(anyDim(shape, random)), -1]],
  unsqueeze: (shape, random) => shape.length < 5 && [anyDim(shape, random)],
  expand: (shape) => [shape.map((size) => (size === 1 ? 3 : size))],
  select: (shape, random) => shape.length > 1 && [anyDim(shape, random), random.integer(-1, 0)],
  slice(shape, random) {
    const dim = anyDim(shape, random);
    return [dim, random.integer(0, shape.at(dim) - 1), shape.at(dim), random.integer(1, 2)];
  },
  flip: (shape, random) => [[anyDim(shape, random)]],
  tile: (shape, random) => [shape.map(() => random.integer(1, 2))],
  pad: (_, random) => [[[random.integer(0, 2), random.integer(0, 1)]], { value: 1 }],
  add: (shape, random, chain) => [sameShape(shape, random, chain)],
  mul: (shape, random, chain) => [sameShape(shape, random, chain)],
  sub: (shape, random) => [broadcastable(shape, random)],
  sum: (shape, random) => [{ dim: anyDim(shape, random), keepdim: true }],
  cumsum: (shape, random) => [anyDim(shape, random)],
  matmul: (shape, random) => shape.length > 1 && [random.integers([shape.at(-1), random.integer(1, 5)], -1, 1)],
  conv2d: (shape, random) =>
    shape.length === 4 && [random.integers([2, shape[1], 2, 3], -1, 1), { padding: 1, stride: random.integer(1, 2) }],
  interpolate: (shape) => shape.length === 4 && [{ scale: 2 }],
};
const KINKED = {
  relu: () => [],
  maximum: (shape, random) => [broadcastable(shape, random)],
  max: (shape, random) => [{ dim: anyDim(shape, random), keepdim: true }],
  maxPool2d: (shape) => shape.length === 4 && [2, { padding: 1 }],
};

function applyStep(library, chain, { op, source, args }, convert = (array) => array) {
  const resolve = (arg) => (arg instanceof Earlier ? chain[arg.place] : arg instanceof Nd ? convert(arg) : arg);
  return library[op](chain[source], ...args.map(resolve));
}

function replay(library, first, steps, convert?) {
  const chain = [first];
  for (const step of steps) chain.push(applyStep(library, chain, step, convert));
  return chain;
}

/** Leaves out the steps that do not apply, or whose result would be large or inexact. */
function planSteps(first: Nd, choices, ops) {
  const chain = [first];
  return choices.flatMap(({ op, back, seed }) => {
    const source = Math.max(0, chain.length - 1 - back);
    const args = ops[op](chain[source].shape, new Random(`${seed}`), chain);
    if (!args) return [];
    const result = applyStep(reference, chain, { op, source, args });
    if (product(result.shape) > MOST_ELEMENTS || result.data.some((value) => Math.abs(value) > LARGEST_EXACT))
      return [];
    chain.push(result);
    return [{ op, source, args }];
  });
}

function programs(ops) {
  const choice = fc.record({ op: fc.constantFrom(...Object.keys(ops)), back: fc.nat(1), seed: fc.nat() });
  return fc.record({
    shape: fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 2, maxLength: 4 }),
    layout: fc.constantFrom('contiguous', ...VIEWS),
    choices: fc.array(choice, { minLength: 4, maxLength: 14, size: 'max' }),
    seed: fc.nat(),
  });
}

test.each(FLOATS)('every result of a random chain is exact in %s, and nothing leaks', (dtype) => {
  const ops = { ...SMOOTH, ...KINKED };
  const property = fc.property(programs(ops), ({ shape, layout, choices, seed }) => {
    const first = new Random(`${seed}`).integers(shape);
    const steps = planSteps(first, choices, ops);
    const expected = replay(reference, first, steps);
    const before = hc.memoryStats().liveBytes;
    hc.scope(() => {
      const chain = replay(hc, toTensor(first, dtype, layout), steps, (array) => toTensor(array, dtype));
      for (const [place, result] of chain.entries()) expectArray(result, expected[place], EXACT, `result ${place}`);
    });
    expect(hc.memoryStats().liveBytes).toBeLessThanOrEqual(before);
  });
  fc.assert(property, settings);
});

test("a random chain's gradient gives the reference's slope along a random direction", () => {
  const dot = (a: ArrayLike<number>, b: ArrayLike<number>) => total(Array.from(a, (value, i) => value * b[i]));
  const property = fc.property(programs(SMOOTH), ({ shape, layout, choices, seed }) => {
    const random = new Random(`${seed}`);
    const [first, direction] = [random.integers(shape), random.integers(shape, 1, 9)];
    const steps = planSteps(first, choices, SMOOTH);
    const upstream = random.integers(replay(reference, first, steps).at(-1).shape);
    const valueAt = (distance: number) => {
      const moved = first.map((value, i) => value + distance * direction.data[i]);
      return dot(replay(reference, moved, steps).at(-1).data, upstream.data);
    };
    const slope = (valueAt(2 ** -22) - valueAt(-(2 ** -22))) * 2 ** 21;
    hc.scope(() => {
      const x = leaf(toTensor(first, 'float32', layout));
      const chain = replay(hc, x, steps, (array) => toTensor(array, 'float32'));
      chain.at(-1).backward(toTensor(upstream, 'float32'));
      expect(dot(values(x.grad), direction.data)).toBeCloseTo(slope, 1);
    });
  });
  fc.assert(property, settings);
});
