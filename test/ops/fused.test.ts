// The families that stand for several maps must give the bits of those maps.
import * as hc from 'halfcore';
import { describe, test } from 'vitest';
import { launch, withStrides } from '../../dist/launch/launch.js';
import { formulas } from '../../src/launch/formulas.ts';
import { build, range } from '../reference/array.ts';
import { isFloat } from '../reference/rounding.ts';
import { FLOATS } from '../support/device.ts';
import { expectSameBits } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { type AnyTensor, type Layout, toTensor, VIEWS } from '../support/tensors.ts';

const DTYPES = [...FLOATS, 'int32', 'int64', 'uint8', 'bool'];
const INTEGER_FORMULAS = { copy: 1, neg: 1, add: 2, mul: 2, floorDiv: 2, maximum: 2, eq: 2, logicalOr: 2, where: 3 };
const FLOAT_FORMULAS = { copy: 1, silu: 1, exp: 1, add: 2, sub: 2, mul: 2, div: 2, lt: 2, pow: 2, fma: 3, clamp: 3 };
const coefficients = { alpha: 0.25, beta: 1.5 };

type Value = AnyTensor | number;

interface Instruction {
  formula: string;
  sources: number[];
  dtype: string;
  integer?: boolean;
  /** Where the result is stored. */
  out?: AnyTensor;
}

interface Sum {
  dims: [firstLength: number, firstInner: number];
  dtype: string;
}

const seenAs = (shape: number[], value: Value) =>
  typeof value === 'number' ? value : withStrides(value, value.layout.stridesFor(shape));
const sizeOf = (shape: number[]) => shape.reduce((product, size) => product * size, 1);
const blank = (shape: number[], dtype: string) => hc.ones(shape, { dtype });

function randomTensor(random: Random, shape: number[], dtype: string, layout?: Layout): AnyTensor {
  const largest = { bool: 1, uint8: 255 }[dtype] ?? 2 ** 30;
  const integer = () => random.integer(dtype.startsWith('int') ? -3 : 0, random.uniform() < 0.1 ? largest : 1);
  return toTensor(isFloat(dtype) ? random.reals(shape, dtype, -4, 4) : build(shape, integer), dtype, layout);
}

function expectSameAsMaps(shape: number[], inputs: Value[], instructions: Instruction[], sum?: Sum): void {
  const label = JSON.stringify({ shape, sum, instructions: instructions.map(({ out, ...rest }) => rest) });
  const values = [...inputs];
  for (const { formula, sources, dtype, integer = false } of instructions) {
    const [a, b, c] = sources.map((source) => seenAs(shape, values[source]));
    const out = blank(shape, dtype);
    launch('map', { formula, integer, coefficients, extents: shape }, { out, a, b, c });
    values.push(out);
  }
  const [firstLengthDim, firstInnerDim] = sum?.dims ?? [0, 0];
  const [outer, length, inner] = [[0, firstLengthDim], [firstLengthDim, firstInnerDim], [firstInnerDim]].map((ends) =>
    sizeOf(shape.slice(...ends)),
  );
  const scale = 1 / 3;
  const [expectedSums, sums] = sum ? [0, 1].map(() => blank([outer, inner], sum.dtype)) : [];
  if (sum)
    launch('reduce', { kind: 'sum', lines: { outer, length, inner }, scale }, { x: values.at(-1), out: expectedSums });

  launch(
    'fused',
    {
      extents: shape,
      instructions: instructions.map(({ formula, integer = false, sources: [a, b = 0, c = 0], out }, index) => {
        const dtype = values[inputs.length + index].dtypeCode;
        return { formula, integer, coefficients, a, b, c, dtype, isStored: out !== undefined };
      }),
      sum: { firstLengthDim, firstInnerDim, scale },
    },
    {
      inputs: inputs.map((input) => ({ value: seenAs(shape, input) })),
      outputs: instructions.flatMap(({ out }) => (out ? [{ value: out }] : [])),
      sums,
    },
  );
  for (const [index, { out }] of instructions.entries()) {
    if (out) expectSameBits(out, values[inputs.length + index], `result ${index} of ${label}`);
  }
  if (sum) expectSameBits(sums, expectedSums, `the sums of ${label}`);
}

/** `x * clamp(x + 3, 0, 6) / 6` of `x * scale + shift`, which are the first three inputs. */
const HARDSWISH_NUMBERS = [3, 0, 6];
const hardswish = (dtype: string): Instruction[] => [
  { formula: 'fma', sources: [0, 1, 2], dtype },
  { formula: 'add', sources: [6, 3], dtype },
  { formula: 'clamp', sources: [7, 4, 5], dtype },
  { formula: 'mul', sources: [6, 8], dtype },
  { formula: 'div', sources: [9, 5], dtype },
];

function hardswishInputs(shape: number[], dtype: string): Value[] {
  hc.manualSeed(0);
  const perImage = shape.map((size, dim) => (dim === 1 && shape.length > 2 ? 1 : size));
  return [hc.randn(shape, { dtype }), hc.randn(perImage, { dtype }), hc.randn(shape.slice(-1)), ...HARDSWISH_NUMBERS];
}

describe('a fused program', () => {
  test.each(FLOATS)('rounds each formula to %s as its map does', (dtype) => {
    const random = new Random(dtype);
    const special = [0, -0, 1, 2, Infinity, -Infinity, 1e-40, 65504];
    const value = () => (random.uniform() < 0.3 ? special[random.integer(0, 7)] : random.uniform(-4, 4));
    const inputs = range(3).map(() => toTensor(build([3, 45], value), 'float32'));
    const takes = (formula: string, arity: number) => {
      const [a, b, c] = inputs.slice(0, arity);
      try {
        launch(
          'map',
          { formula, integer: false, coefficients, extents: [3, 45] },
          { out: blank([3, 45], dtype), a, b, c },
        );
        return true;
      } catch {
        return false;
      }
    };
    for (const formula of formulas) {
      const sources = range([1, 2, 3].find((arity) => takes(formula, arity)));
      expectSameAsMaps([3, 45], inputs, [
        { formula, sources, dtype },
        { formula: 'copy', sources: [3], dtype: 'float32', out: blank([3, 45], 'float32') },
      ]);
    }
  });

  test.each(range(8))('of random formulas, dtypes and layouts, from seed %i', (seed) => {
    const random = new Random(`fused ${seed}`);
    const pick = <T>(list: readonly T[]) => list[random.integer(0, list.length - 1)];
    const shapes = [[], [1], [1031], [37, 3], [3, 700], [2, 35, 24], [2, 19, 5, 7], [3, 1, 70, 2], [2, 40, 33]];
    for (let trial = 0; trial < 12; trial++) {
      const shape = pick(shapes);
      const layout = () => (shape.length === 0 || random.uniform() < 0.5 ? 'contiguous' : pick(VIEWS));
      const anyDtype = () => pick(random.uniform() < 0.6 ? FLOATS : DTYPES);
      const inputs = range(random.integer(1, 6)).map(() => {
        if (random.uniform() < 0.2) return pick([2, -1, 0.1, 1 + 2 ** -8 + 2 ** -30, 2 ** 24 + 1]);
        const keeps = pick([1, 1, 0.5]);
        const sizes = shape.map((size) => (random.uniform() < keeps ? size : 1));
        return randomTensor(random, sizes, anyDtype(), layout());
      });
      const isWhole = inputs.map((input) => (typeof input === 'number' ? input % 1 === 0 : !isFloat(input.dtype)));
      const count = random.integer(1, 12);
      const stored = new Set([count - 1, ...range(2).map(() => random.integer(0, count - 1))]);
      const instructions = range(count).map((index) => {
        const wholes = range(isWhole.length).filter((value) => isWhole[value]);
        const integer = wholes.length > 0 && random.uniform() < 0.3;
        const [formula, arity] = pick(Object.entries(integer ? INTEGER_FORMULAS : FLOAT_FORMULAS));
        const sources = range(arity).map(() => pick(integer ? wholes : range(isWhole.length)));
        const dtype = anyDtype();
        isWhole.push(!isFloat(dtype));
        const out = stored.has(index) ? randomTensor(random, shape, dtype, layout()) : undefined;
        return { formula, sources, dtype, integer, out };
      });
      const dims = range(2).map(() => random.integer(0, shape.length));
      const sums = !isWhole.at(-1) && random.uniform() < 0.4;
      expectSameAsMaps(shape, inputs, instructions, sums ? { dims: dims.toSorted(), dtype: pick(FLOATS) } : undefined);
    }
  });

  test.each([
    ['add', 2],
    ['mul', 2],
    ['div', 2],
    ['maximum', 2],
    ['fma', 3],
    ['clamp', 3],
  ])('gives the NaN that a map gives, from %s of several', (formula, arity) => {
    // Every triple of these, and a last vector that is not whole.
    const words = [0x7fc00000, 0xffc00000, 0x7fc12000, 0x7f800000, 0];
    const shape = [words.length ** 3];
    const inputs = range(arity).map((input) => {
      const bits = Uint32Array.from(
        range(shape[0]),
        (i) => words[Math.floor(i / words.length ** input) % words.length],
      );
      return hc.tensor(new Float32Array(bits.buffer));
    });
    expectSameAsMaps(shape, inputs, [
      { formula, sources: range(arity), dtype: 'float32', out: blank(shape, 'float32') },
    ]);
  });

  test('reads all of an integer result in a half dtype before a later result takes its memory', () => {
    const shape = [1000];
    const inputs = [hc.arange(0, 1000, { dtype: 'int32' })];
    expectSameAsMaps(shape, inputs, [
      { formula: 'neg', sources: [0], dtype: 'float16', integer: true },
      { formula: 'abs', sources: [1], dtype: 'float32' },
      { formula: 'square', sources: [2], dtype: 'float32' },
      { formula: 'sub', sources: [2, 3], dtype: 'float32', out: blank(shape, 'float32') },
    ]);
  });

  test.each([[[2, 301, 24]], [[3, 50, 72]], [[2, 9, 672]], [[5, 4099]]])('over %j, with broadcasts', (shape) => {
    for (const dtype of FLOATS) {
      const instructions = hardswish(dtype);
      for (const index of [0, 4]) instructions[index].out = blank(shape, dtype);
      expectSameAsMaps(shape, hardswishInputs(shape, dtype), instructions);
    }
  });

  test.each([
    ['everything', [3, 700, 9], [0, 3]],
    ['short rows', [2, 600, 9], [2, 3]],
    ['long rows', [2, 3, 4099], [2, 3]],
    ['the pixels of each image', [2, 301, 24], [1, 2]],
    ['a few pixels of many images', [90, 7, 12], [1, 2]],
    ['all pixels', [2, 131, 72], [0, 2]],
    ['wide columns', [1, 9, 2100], [1, 2]],
    ['columns of many stretches', [1, 16_500, 2], [1, 2]],
    ['no dim', [2, 30, 5], [1, 1]],
  ])('sums %s in the order of a reduction', (_, shape, dims) => {
    for (const dtype of FLOATS) {
      const instructions = hardswish(dtype);
      instructions[2].out = blank(shape, dtype);
      expectSameAsMaps(shape, hardswishInputs(shape, dtype), instructions, { dims, dtype: 'float32' });
    }
  });

  test.each(DTYPES)('sees a %s input unchanged after storing over it', (dtype) => {
    for (const layout of ['contiguous', 'strided']) {
      const x = randomTensor(new Random(dtype), [7, 300], dtype, layout);
      expectSameAsMaps(
        [7, 300],
        [x, 1],
        [
          { formula: 'sub', sources: [1, 0], dtype, integer: !isFloat(dtype), out: x },
          { formula: 'fma', sources: [0, 0, 2], dtype: 'float32', out: blank([7, 300], 'float32') },
        ],
      );
    }
  });

  test('may have the most inputs, instructions and outputs', () => {
    const [random, shape] = [new Random('largest'), [5, 130]];
    const inputs = range(20).map((n) => randomTensor(random, n % 2 ? shape : [130], n % 3 ? 'int32' : 'uint8'));
    const instructions = range(40).map((n) => {
      const dtype = n === 39 ? 'float32' : 'int64';
      const out = n % 10 === 9 ? blank(shape, dtype) : undefined;
      return { formula: 'add', sources: [n % 20, n < 20 ? 19 + n : n], dtype, integer: n % 3 === 0, out };
    });
    expectSameAsMaps(shape, inputs, instructions, { dims: [0, 1], dtype: 'float32' });
  });
});

describe('mapEach', () => {
  test.each([
    ['copy', false, FLOATS, DTYPES],
    ['copy', true, DTYPES.slice(3), DTYPES],
    ['add', false, FLOATS, FLOATS],
    ['add', true, DTYPES.slice(3), DTYPES.slice(3)],
  ])('gives the bits of a %s of each tensor (integer: %s)', (kind, integer, from, to) => {
    const random = new Random(kind);
    const tensors = [1, 7, 256, 257, 40_001, 3, 1000, 64, 1, 4100, 15, 2].map((count, n) => {
      const make = (dtypes: readonly string[]) =>
        randomTensor(random, [count], dtypes[random.integer(0, dtypes.length - 1)], n % 2 ? 'offset' : 'contiguous');
      const a = make(from);
      const b = kind === 'copy' ? undefined : n % 3 === 0 ? (integer ? 3 : 0.1) : make(from);
      return { a, b, out: n % 4 === 2 ? a : make(to) };
    });
    const expected = tensors.map(({ a, b, out: { shape, dtype } }) => {
      const out = blank(shape, dtype);
      launch('map', { formula: kind, integer, coefficients, extents: shape }, { out, a, b });
      return out;
    });
    launch('mapEach', { kind, integer }, { tensors });
    for (const [n, { out }] of tensors.entries()) expectSameBits(out, expected[n], `tensor ${n}`);
  });
});

test("an element's power does not depend on its neighbours' exponents", () => {
  const x = hc.rand([1 << 14]).add(1);
  const evenPowers = (exponents: number[]) => x.pow(hc.tensor(exponents).tile([1 << 13])).slice(0, 0, 1 << 14, 2);
  expectSameBits(evenPowers([2, 3]), evenPowers([2, 2]));
});
