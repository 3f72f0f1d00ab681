import fc from 'fast-check';
import * as hc from 'halfcore';
import { afterAll, beforeAll, test } from 'vitest';
import { collectGarbage } from '../../dist/native/diagnostics.js';
import { library, tensorsFor } from '../ops/check.ts';
import { table } from '../ops/table/index.ts';
import { SIZES } from '../ops/table/row.ts';
import { drawInputs, isOptions, resultsOf, substitute } from '../ops/trial.ts';
import { FLOATS, simulated } from '../support/device.ts';
import { expectValues } from '../support/expect.ts';
import { Random } from '../support/random.ts';

// Valid calls are spoilt in one place each, which gets further into an op than wholly random arguments do.
// HALFCORE_FUZZ_SEED explores other inputs; a fixed seed keeps the suite repeatable.
const settings = { numRuns: simulated ? 15 : 150, seed: Number(process.env.HALFCORE_FUZZ_SEED ?? 1) };

const number = fc.oneof(
  fc.integer({ min: -3, max: 9 }),
  fc.constantFrom(0.5, -0, NaN, Infinity, -Infinity, 2 ** 31 - 1, 2 ** 31, -(2 ** 31), 2 ** 32 + 1, 2 ** 53, 1e300),
);

const tensor = fc
  .record({
    shape: fc.array(fc.integer({ min: 0, max: 4 }), { maxLength: 5 }),
    dtype: fc.constantFrom(...FLOATS, 'int32', 'int64', 'uint8', 'bool'),
    value: fc.constantFrom(0, 1, -1, 100, 2 ** 31, NaN),
  })
  .map(({ shape, dtype, value }) => ({ make: () => hc.tensor(value).to(dtype).expand(shape), shape, dtype, value }));

const impostor = fc.constantFrom(
  { make: () => Object.create(hc.Tensor.prototype) },
  { make: () => ({ ...hc.ones([2]) }) },
  { make: () => Symbol('odd') },
  { make: () => hc.relu },
  { make: () => new Array(3) },
);

const hostile = fc.oneof(
  { weight: 4, arbitrary: number },
  { weight: 4, arbitrary: tensor },
  { weight: 2, arbitrary: fc.array(number, { maxLength: 9 }) },
  { weight: 1, arbitrary: impostor },
  {
    weight: 2,
    arbitrary: fc.anything({ maxDepth: 1, withBigInt: true, withTypedArray: true, withNullPrototype: true }),
  },
);

/** Every place in an argument list that holds a value. */
function placesIn(holder: object): [object, string][] {
  return Object.entries(holder).flatMap(([key, value]) => [
    [holder, key],
    ...(Array.isArray(value) || isOptions(value) ? placesIn(value) : []),
  ]);
}

/** Either the call works, backward too, or it throws a HalfcoreError. */
function survives(work: (...args: unknown[]) => unknown, makeArguments: () => unknown[], place: number, value): void {
  hc.scope(() => {
    const args = makeArguments();
    const places = placesIn(args);
    const [holder, key] = places[place % places.length];
    holder[key] = typeof value?.make === 'function' ? value.make() : value;
    try {
      for (const result of resultsOf(work(...args))) {
        if (!(result instanceof hc.Tensor) || result.numel > 1e5) continue;
        if (result.requiresGrad) result.backward(hc.onesLike(result), { retainGraph: true });
        result.data();
      }
      hc.synchronize();
    } catch (error) {
      if (!(error instanceof hc.HalfcoreError) || error.code === 'CUDA') throw error;
    }
  });
}

beforeAll(() => {
  // A huge size that is valid is then refused, not filled.
  collectGarbage();
  hc.setMemoryLimit(hc.memoryStats().liveBytes + 2 ** 26);
});

afterAll(() => {
  hc.setMemoryLimit(Infinity);
  expectValues(hc.ones([2]).sum(), 2);
});

test.each(table)('no argument crashes $op', (row) => {
  const cases = row
    .cases(SIZES)
    .map((args) => ({ args, inputs: drawInputs(args, ['float16', 'float16'], new Random('')) }));
  const property = fc.property(fc.nat(cases.length - 1), fc.nat(), hostile, (n, place, value) => {
    const makeArguments = () => {
      const tensors = tensorsFor(cases[n].inputs);
      return substitute(cases[n].args, (_, position) => tensors[position]);
    };
    survives(library[row.op], makeArguments, place, value);
  });
  fc.assert(property, settings);
});

const options = () => ({ dtype: 'float16', device: hc.defaultDevice(), requiresGrad: false });
const pair = () => hc.ones([2], { requiresGrad: true });
const method =
  (name: string) =>
  (self, ...args) =>
    hc.Tensor.prototype[name].call(self instanceof hc.Tensor ? self : pair(), ...args);

test.each([
  ['tensor', hc.tensor, () => [[[1, 2]], { ...options(), shape: [2] }]],
  ['full', hc.full, () => [[2, 3], 1, options()]],
  ['randn', hc.randn, () => [[2, 3], options()]],
  ['arange', hc.arange, () => [0, 5, { ...options(), step: 1 }]],
  ['randperm', hc.randperm, () => [5]],
  ['zerosLike', hc.zerosLike, () => [pair(), options()]],
  ['manualSeed', hc.manualSeed, () => [1]],
  ['memoryStats', hc.memoryStats, () => ['cpu']],
  ['keep and dispose', (value) => hc.dispose(hc.keep(value)), () => [pair()]],
  ['to', method('to'), () => [pair(), 'float16']],
  ['assign', method('assign'), () => [pair(), pair()]],
  ['backward', method('backward'), () => [pair(), pair(), { retainGraph: true }]],
  ['grad', (y, inputs) => hc.grad(y, inputs), () => [pair().sum(), [pair()]]],
  ['Conv2d', (...args) => new hc.nn.Conv2d(...args).forward(hc.ones([1, 2, 3, 3])), () => [2, 2, 1, { groups: 1 }]],
  [
    'loadStateDict',
    (state) => void new hc.nn.LayerNorm(2).loadStateDict(state),
    () => [{ weight: pair(), bias: pair() }],
  ],
  ['Adam', (...args) => new hc.optim.Adam(...args).step(), () => [[pair()], { lr: 1, betas: [0.5, 0.5] }]],
  ['clipGradNorm', hc.optim.clipGradNorm, () => [[pair()], 1]],
])('no argument crashes %s', (_, work, makeArguments) => {
  const property = fc.property(fc.nat(), hostile, (place, value) => survives(work, makeArguments, place, value));
  fc.assert(property, settings);
});
