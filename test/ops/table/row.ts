import { build, mapLines, Nd, range } from '../../reference/array.ts';
import { isFloat, roundTo } from '../../reference/rounding.ts';
import type { Random } from '../../support/random.ts';

/** Stands for a tensor among an op's arguments. */
export class Input {
  constructor(
    readonly shape: number[],
    readonly draw: (random: Random, dtype: string) => Nd,
    /** Without a `dtype`, the input takes the one under test. A `constant` gets no gradient. */
    readonly traits: { dtype?: string; constant?: boolean } = {},
  ) {}

  with(traits: Input['traits']): Input {
    return new Input(this.shape, this.draw, { ...this.traits, ...traits });
  }
}

/** The sizes that cases are written in. All are 2 or more, but for `n`, which is 0 in the test of empty inputs. */
export interface Sizes {
  n: number;
  a: number;
  b: number;
  c: number;
}

export const SIZES: Sizes = { n: 2, a: 3, b: 5, c: 4 };

export interface Row {
  op: string;
  /** Argument lists. The first is the one that the cheaper tests use. */
  cases: (sizes: Sizes) => unknown[][];
  /** The dtype of each result for float inputs: their `widest` (the default), the `first` one's, or a fixed one. */
  result?: string | string[] | ((args) => string);
  /** For each other dtype that the op takes, the dtype of each result. */
  integers?: Record<string, string | string[]>;
  /** What autocast does to it. */
  autocast?: 'half' | 'float32';
  /** Whether a result sums many terms. */
  sums?: boolean;
  /** Whether a factor of its last product is rounded to the result's dtype, as attention's weights are. */
  roundsFactor?: boolean;
  /** Whether a case's result, or its work, has a size that depends on the data. */
  isSizedByData?: (args: unknown[]) => boolean;
  /** False if the result is a float that has no gradient. */
  differentiable?: boolean;
  /** Argument lists that must throw, by error code. */
  errors?: Record<string, unknown[][]>;
}

/** Rows for ops that differ only in name. */
export const rows = (ops: string, row: Omit<Row, 'op'>): Row[] => ops.split(' ').map((op) => ({ op, ...row }));

export const always = () => true;

export const ARITHMETIC = { int32: 'int32', uint8: 'int32', bool: 'int32' };
export const STORAGE = { int32: 'int32', int64: 'int64', uint8: 'uint8', bool: 'bool' };

function drawInteger(random: Random, dtype: string, signed: boolean): number {
  if (dtype === 'bool') return random.integer(0, 1);
  if (dtype === 'uint8') return random.integer(1, 255);
  return random.integer(1, 5) * (signed && random.integer(0, 1) ? -1 : 1);
}

/** Values in a range that, as far as the dtype allows, differ from each other and from multiples of a quarter. */
export function within(low: number, high: number, shape: number[]): Input {
  return new Input(shape, (random, dtype) => {
    if (!isFloat(dtype)) return build(shape, () => drawInteger(random, dtype, low < 0));
    const used = new Set<number>();
    return build(shape, () => {
      for (let attempt = 0; ; attempt++) {
        const value = roundTo(random.uniform(low, high), dtype);
        if (Number.isInteger(4 * value) || (used.has(value) && attempt < 8)) continue;
        used.add(value);
        return value;
      }
    });
  });
}

export const real = (...shape: number[]) => within(-2, 2, shape);
export const positive = (...shape: number[]) => within(0.25, 2, shape);
export const share = (...shape: number[]) => within(0, 1, shape);

/** Few distinct values, so that ties and zeros are common. */
export const coarse = (...shape: number[]) =>
  new Input(shape, (random, dtype) => random.integers(shape, 0, dtype === 'bool' ? 1 : 2), { constant: true });

export const given = (list: number[], shape = [list.length]) =>
  new Input(shape, (_, dtype) => new Nd(shape, list).map((value) => roundTo(value, dtype)), { constant: true });

export const mask = (...shape: number[]) => coarse(...shape).with({ dtype: 'bool' });

export const indices = (low: number, count: number, shape: number[], dtype = 'int32') =>
  new Input(shape, (random) => random.integers(shape, low, count - 1), { dtype });

/** Indices below `count` that do not repeat along `dim`. */
export function distinctIndices(count: number, shape: number[], dim: number, dtype = 'int32'): Input {
  const draw = (random: Random) =>
    mapLines(new Nd(shape), dim, (line) => random.permutation(count).slice(0, line.length));
  return new Input(shape, draw, { dtype });
}

/** Boxes that overlap often. */
export function boxes(...leading: number[]): Input {
  const shape = [...leading, 4];
  return new Input(shape, (random, dtype) =>
    mapLines(new Nd(shape), -1, () =>
      range(4).map((k) => roundTo(random.uniform(-1, 1) + (k < 2 ? -1.1 : 1.1), dtype)),
    ),
  );
}

/** Boxes that are often apart. */
export function scatteredBoxes(...leading: number[]): Input {
  const shape = [...leading, 4];
  return new Input(shape, (random, dtype) =>
    mapLines(new Nd(shape), -1, () => {
      const corner = [random.uniform(-2, 1), random.uniform(-2, 1)];
      return [...corner, ...corner.map((value) => value + random.uniform(0.5, 2))].map((value) =>
        roundTo(value, dtype),
      );
    }),
  );
}
