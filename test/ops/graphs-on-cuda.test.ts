// A graph moves the products' helper kernels, to run many in one launch. Eager mode is the oracle for each move.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { FLOATS, onCuda, quick } from '../support/device.ts';

const CALLS = 4;
const HELPER = /^layout\.(pad|fold|transpose)$|\.addSplits$/;

interface Program {
  inputs(): hc.Tensor[];
  step(...inputs: hc.Tensor[]): hc.Tensor[];
}

const image = ([n, c, h, w]: number[], dtype: hc.FloatType) => hc.randn([n, h, w, c], { dtype }).permute([0, 3, 1, 2]);

/** The results of each call, and how often the last one ran each helper. */
function history(make: () => Program, wrap: (step: Program['step']) => Program['step'] & Partial<Disposable>) {
  return hc.scope(() => {
    hc.manualSeed(3);
    const program = make();
    const step = wrap(program.step);
    const results = [];
    const call = () => results.push(step(...program.inputs()).map((result) => result.data()));
    for (let index = 1; index < CALLS; index++) call();
    const helpers: Record<string, number> = {};
    for (const { kernel } of hc.profile(call).launches)
      if (HELPER.test(kernel)) helpers[kernel] = (helpers[kernel] ?? 0) + 1;
    step[Symbol.dispose]?.();
    return { results, helpers };
  });
}

function helpersOf(make: () => Program) {
  const [eager, compiled] = [history(make, (step) => step), history(make, hc.compile)];
  expect(compiled.results).toEqual(eager.results);
  return { eager: eager.helpers, compiled: compiled.helpers };
}

describe.runIf(onCuda)("a graph gives eager's bits", () => {
  test.each(quick ? FLOATS.slice(0, 1) : FLOATS)('with fewer launches of every helper, in %s', (dtype) => {
    const { eager, compiled } = helpersOf(() => {
      const layers = [
        new hc.nn.Conv2d(2, 6, 3),
        new hc.nn.Conv2d(6, 10, 3, { padding: 1 }),
        new hc.nn.Conv2d(10, 10, 3, { padding: 1, groups: 10 }),
        new hc.nn.Conv2d(10, 8, 1),
        new hc.nn.Conv2d(8, 8, 3, { padding: 1, groups: 8 }),
        new hc.nn.Conv2d(8, 8, 1),
      ];
      const model = new hc.nn.Sequential(...layers);
      return {
        inputs: () => [image([2, 2, 26, 26], dtype)],
        step(x) {
          for (const parameter of model.parameters()) parameter.grad = null;
          const y = hc.amp.autocast(dtype !== 'float32' && dtype, () => model.forward(x));
          y.square().mean().backward();
          return [y.detach(), ...layers.map(({ weight }) => weight.grad)];
        },
      };
    });
    expect(Object.keys(eager).sort()).toEqual([
      'conv.addSplits',
      'gemm.addSplits',
      'layout.fold',
      'layout.pad',
      'layout.transpose',
    ]);
    for (const [name, count] of Object.entries(eager)) expect(compiled[name], name).toBeLessThan(count);
  });

  // Rows of 7 must be padded, and those of 8 need not be.
  const rows = (count: number, length: number) => hc.randn([count, length], { dtype: 'float16' });

  test('when a weight is written between its uses', () => {
    const { compiled } = helpersOf(() => {
      const weight = rows(8, 7);
      return {
        inputs: () => [rows(5, 8), rows(5, 8)],
        step(x, y) {
          const before = [x.matmul(weight), y.matmul(weight)];
          weight.assign(weight.mul(0.75));
          return [...before, x.matmul(weight), y.matmul(weight)];
        },
      };
    });
    expect(compiled).toEqual({ 'layout.pad': 2 });
  });

  test('when second operands take turns in the same memory', () => {
    const { compiled } = helpersOf(() => ({
      inputs: () => [rows(5, 8), rows(8, 7)],
      step: (x, weight) => [1, 2, 3].map((seed) => x.matmul(weight.mul(seed).cumsum(0))),
    }));
    expect(compiled).toEqual({ 'layout.pad': 3 });
  });

  test('when a sum of splits that was put off is the source of a copy', () => {
    const long = (count: number) => hc.randn([count, 4096]);
    const { eager, compiled } = helpersOf(() => ({
      inputs: () => [long(8), long(8), long(7), hc.randn([8, 7])],
      step(a, b, c, weight) {
        const first = a.matmul(c.transpose(0, 1));
        // This one's copy runs after the first product, and before the first product's sum.
        const between = b.slice(1, 0, 8).matmul(weight);
        const second = b.matmul(c.transpose(0, 1));
        return [between, second, a.slice(1, 0, 8).matmul(first)];
      },
    }));
    expect([eager['gemm.addSplits'], compiled['gemm.addSplits']]).toEqual([2, 1]);
  });

  test('with more copies than one launch takes', () => {
    const { compiled } = helpersOf(() => {
      const weights = Array.from({ length: 400 }, () => rows(8, 7));
      return { inputs: () => [rows(1, 8)], step: (x) => weights.map((weight) => x.matmul(weight)) };
    });
    expect(compiled).toEqual({ 'layout.pad': 2 });
  });
});
