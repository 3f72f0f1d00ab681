import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { traceKernels } from '../../dist/native/diagnostics.js';
import { isFloat } from '../reference/rounding.ts';
import { FLOATS, onCuda, quick } from '../support/device.ts';
import { DTYPES, describeFormulas, runFused, runSeparately, usualPrograms } from '../support/fused-programs.js';
import { Random } from '../support/random.ts';

const { formulas, integerFormulas, arities } = hc.scope(describeFormulas);
const INTEGERS = DTYPES.filter((dtype) => !isFloat(dtype));
const EXTREME_FLOATS = [0, -0, 1, -1, 2, 0.5, Infinity, -Infinity, NaN, 1e-40, 6e-8, 65520, -3e9, 1e19, 3e38, 88, -104];
const EXTREME_INTEGERS = [0n, 1n, -1n, 255n, 2n ** 24n + 2n ** 16n + 1n, 2n ** 31n - 1n, -(2n ** 31n), -(2n ** 63n)];

const product = (sizes: number[]) => sizes.reduce((a, b) => a * b, 1);

/** Makes the same tensors for the same seed, and remembers all of their memory, including what a view skips. */
class Tensors {
  readonly memory: hc.Tensor<hc.DType>[] = [];
  readonly random: Random;

  constructor(
    seed: string,
    readonly shareOfExtremes = 0,
  ) {
    this.random = new Random(seed);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.random.integer(0, choices.length - 1)];
  }

  #values(length: number, dtype: hc.DType) {
    const draw = <T>(extremes: T[], usual: T) =>
      this.random.uniform() < this.shareOfExtremes ? this.pick(extremes) : usual;
    if (isFloat(dtype)) return Float32Array.from({ length }, () => draw(EXTREME_FLOATS, this.random.uniform(-3, 3)));
    const wide = BigInt64Array.from({ length }, () => draw(EXTREME_INTEGERS, BigInt(this.random.integer(-4, 4))));
    if (dtype === 'int64') return wide;
    const narrow = Int32Array.from(wide, (value) => Number(BigInt.asIntN(32, value)));
    return dtype === 'int32' ? narrow : Uint8Array.from(narrow, (value) => (dtype === 'bool' ? value & 1 : value));
  }

  /** `strides` may be negative. The first element in memory is `offset` into its buffer, and the last ends it. */
  strided(shape: number[], dtype: hc.DType, strides: number[], offset = 0) {
    const reaches = shape.map((size, dim) => (size - 1) * strides[dim]);
    const length = reaches.reduce((sum, reach) => sum + Math.abs(reach), offset + 1);
    const memory = hc.tensor(this.#values(length, dtype), { dtype });
    this.memory.push(memory);
    const start = reaches.reduce((sum, reach) => sum - Math.min(reach, 0), offset);
    const { storage, dtypeCode } = memory;
    return { storage, dtype, dtypeCode, offset: start, layout: { shape, strides, numel: product(shape) } };
  }

  readonly dense = (shape: number[], dtype: hc.DType) =>
    this.strided(
      shape,
      dtype,
      shape.map((_, dim) => product(shape.slice(dim + 1))),
    );

  /** Dense, shifted, padded, stepped or permuted; and if it is only read, perhaps flipped or broadcast. */
  anyLayout(extents: number[], dtype: hc.DType, isRead: boolean) {
    const often = () => this.random.uniform() < 0.5;
    const seldom = () => this.random.uniform() < 0.15;
    const shape = isRead && often() ? extents.map((size) => (often() ? 1 : size)) : extents;
    const order = seldom() ? this.random.permutation(shape.length) : [...shape.keys()];
    const strides = shape.map(() => 0);
    let stride = seldom() ? 2 : 1;
    for (const dim of order.toReversed()) {
      strides[dim] = isRead && seldom() ? -stride : stride;
      stride *= shape[dim] + (seldom() ? this.pick([1, 2, 8]) : 0);
    }
    return this.strided(shape, dtype, strides, seldom() ? this.pick([1, 2, 4, 8]) : 0);
  }
}

/** Any NaN is as good as another: which one an instruction gives is up to the card and to its compiler. */
function expectSeparateBits(seed: string, shareOfExtremes: number, build: (tensors: Tensors) => object): void {
  hc.scope(() => {
    const [fused, separate] = [0, 1].map(() => new Tensors(seed, shareOfExtremes));
    const program = build(fused);
    expect(
      traceKernels(() => runFused(program)),
      seed,
    ).toEqual([expect.stringMatching(/^fused\./)]);
    runSeparately(build(separate));
    for (const [index, memory] of fused.memory.entries()) {
      const [got, wanted] = [memory.data(), separate.memory[index].data()];
      const at = got.findIndex((value, position) => !Object.is(value, wanted[position]));
      expect(got[at], `${seed}: element ${at} of tensor ${index}`).toBe(wanted[at]);
    }
  });
}

function randomProgram(tensors: Tensors, hasSum: boolean) {
  const { random } = tensors;
  let extents: number[];
  do {
    extents = Array.from({ length: random.integer(0, 4) }, () => tensors.pick([1, 2, 3, 4, 6, 8, 9, 16, 36, 90, 301]));
  } while (product(extents) > 6000 || (product(extents) < 300 && random.uniform() < 0.9));
  const anyDtype = () => tensors.pick(random.uniform() < 0.7 ? FLOATS : INTEGERS);
  const inputs = Array.from({ length: random.integer(1, 6) }, () =>
    random.uniform() < 0.2 ? tensors.pick([2, -3, 0.1]) : tensors.anyLayout(extents, anyDtype(), true),
  );
  const isWhole = inputs.map((input) => (typeof input === 'number' ? Number.isInteger(input) : !isFloat(input.dtype)));
  const count = random.integer(1, 7);
  const overwritable = inputs.filter(
    (input) => `${input.layout?.shape}` === `${extents}` && input.layout.strides.every((stride) => stride > 0),
  );
  let outputs = 0;
  const steps = Array.from({ length: count }, (_, index) => {
    const isLast = index === count - 1;
    const formula = tensors.pick(random.uniform() < 0.5 ? integerFormulas : formulas);
    const of = Array.from({ length: arities[formula] }, () =>
      random.uniform() < 0.4 ? isWhole.length - 1 : random.integer(0, isWhole.length - 1),
    );
    const integer = integerFormulas.includes(formula) && of.every((value) => isWhole[value]);
    const isStored = (isLast && !hasSum) || (outputs < 3 && random.uniform() < 0.4);
    const reused = isStored && !(isLast && hasSum) && random.uniform() < 0.5 ? overwritable.pop() : undefined;
    const dtype = reused?.dtype ?? (isLast && hasSum ? tensors.pick(FLOATS) : anyDtype());
    outputs += Number(isStored);
    isWhole.push(!isFloat(dtype));
    const into = reused ?? (isStored ? tensors.anyLayout(extents, dtype, false) : undefined);
    return { formula, of, dtype, integer, alpha: random.uniform(), beta: tensors.pick([0.7, 2]), into };
  });
  const [from, to] = [0, 1].map(() => random.integer(0, extents.length)).sort();
  const into = tensors.dense(extents.toSpliced(from, to - from), tensors.pick(FLOATS));
  return { extents, inputs, steps, sum: hasSum ? { from, to, scale: 0.3, into } : undefined };
}

describe.runIf(onCuda)('a fused program is one generated kernel, with the bits of separate launches', () => {
  /** One step of three inputs, which the separate launch reads as whole packs or as single elements by `count`. */
  const oneStep = (step: { formula: string; dtype: hc.DType; integer?: boolean }, from: hc.DType, count: number) =>
    expectSeparateBits(`${JSON.stringify(step)} of ${count} ${from}`, 0.2, (tensors) => ({
      extents: [count],
      inputs: [0, 1, 2].map(() => tensors.dense([count], from)),
      steps: [
        {
          ...step,
          of: [0, 1, 2].slice(0, arities[step.formula]),
          alpha: 0.25,
          beta: count % 2 === 0 ? 2 : 1.5,
          into: tensors.dense([count], step.dtype),
        },
      ],
    }));

  test.each(formulas)('for %s', (formula) => {
    for (const count of [512, 515]) oneStep({ formula, dtype: 'float32' }, 'float32', count);
    if (!quick) oneStep({ formula, dtype: 'float16' }, 'float16', 512);
  });

  test.each(integerFormulas)('for %s of integers', (formula) => {
    for (const dtype of ['int32', 'int64'] as const) oneStep({ formula, dtype, integer: true }, dtype, 301);
  });

  test.each(DTYPES)('for casts from %s', (from) => {
    for (const dtype of DTYPES) {
      for (const integer of new Set([false, !isFloat(from)])) oneStep({ formula: 'copy', dtype, integer }, from, 301);
    }
  });

  test.each([
    ['float16', [2, 5, 7, 64]],
    ['float16', [2, 2, 3, 810]],
    ['bfloat16', [1, 3, 3, 819]],
    ['bfloat16', [3, 9, 12, 3]],
    ['float32', [2, 7, 5, 36]],
  ])("for a detector's programs in %s over %j", (dtype, extents) => {
    const programsOf = (tensors: Tensors) => usualPrograms(extents, dtype, tensors.dense);
    for (const [index, { name }] of programsOf(new Tensors('')).entries()) {
      expectSeparateBits(name, 0, (tensors) => programsOf(tensors)[index].build());
    }
  });

  // Between them: packs of 8, 4 and 1, along lines and across; lines that are cut, that are folded into wider rows, and
  // that give a thread several blocks of steps; lines of one element; and short lines that packs straddle.
  test.each([
    [1, 70_000, 1],
    [3, 9004, 1],
    [2, 4099, 1],
    [700, 24, 1],
    [2, 700, 40],
    [3, 301, 12],
    [2, 333, 7],
    [1, 2048, 90],
    [2, 4096, 9],
    [17, 1031, 33],
    [40, 1, 16],
    [3, 1100, 136],
    [701, 90, 1],
    [135, 15, 1],
    [1001, 3, 1],
    [9, 510, 1],
  ])('for sums of %i × %i × %i', (...extents) => {
    for (const dtype of product(extents) < 100_000 ? FLOATS : ['float16']) {
      expectSeparateBits(`${extents} ${dtype}`, 0, (tensors) => ({
        extents,
        inputs: [tensors.dense(extents, dtype), tensors.dense(extents.slice(2), 'float32')],
        steps: [{ formula: 'mul', of: [0, 1], dtype }],
        sum: { from: 1, to: 2, scale: 1 / 3, into: tensors.dense([extents[0], extents[2]], 'float32') },
      }));
    }
  });

  test.each([false, true])('for random programs over any layouts; summed: %s', (hasSum) => {
    for (let seed = 0; seed < (quick ? 25 : 150); seed++) {
      expectSeparateBits(`${seed} ${hasSum}`, hasSum ? 0 : 0.05, (tensors) => randomProgram(tensors, hasSum));
    }
  });
});
