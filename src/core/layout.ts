import { fail, formatShape } from './errors.js';

export type Shape = readonly number[];
/** Dims from the slowest-varying in memory to the fastest. */
export type Order = readonly number[];

export const maxRank = 8;
const maxElements = 2 ** 48;

/** `values[index]`, where the caller knows that it exists. */
export function at<T>(values: ArrayLike<T>, index: number): T {
  return values[index] as T;
}

export function product(values: readonly number[]): number {
  let result = 1;
  for (let index = 0; index < values.length; index++) result *= at(values, index);
  return result;
}

export function sameNumbers(a: readonly number[], b: readonly number[]): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return true;
}

export function replaced(values: readonly number[], index: number, ...replacements: number[]): number[] {
  const result = [...values];
  result.splice(index, 1, ...replacements);
  return result;
}

const ranges = Array.from({ length: maxRank + 1 }, (_, rank) => Array.from({ length: rank }, (_, dim) => dim));

export function rowMajor(rank: number): Order {
  return ranges[rank] ?? fail('SHAPE', `a tensor can have up to ${maxRank} dims, not ${rank}`);
}

export const channelsLast: Order = [0, 2, 3, 1];
const channelsLastByRank: readonly (Order | undefined)[] = [...Array<undefined>(4), channelsLast, [0, 2, 3, 4, 1]];

export function withDimLast(rank: number, dim: number): Order {
  return (dim === 1 && channelsLastByRank[rank]) || [...replaced(rowMajor(rank), dim), dim];
}

/** A shape with strides in elements. Immutable, so tensors share it. Users see only frozen copies of its arrays. */
export class Layout {
  readonly numel: number;
  #order: Order | undefined;
  #isDense: boolean | undefined;
  #frozenShape: Shape | undefined;
  #frozenStrides: readonly number[] | undefined;

  /** Takes ownership of both arrays. */
  constructor(
    readonly shape: Shape,
    readonly strides: readonly number[],
  ) {
    rowMajor(shape.length);
    let span = 1;
    for (let dim = 0; dim < shape.length; dim++) span *= at(shape, dim) || 1;
    if (span > maxElements) fail('SHAPE', `shape ${formatShape(shape)} has more than 2^48 elements`);
    this.numel = product(shape);
  }

  // V8 reads, slices and spreads a frozen array many times slower, so the paths that every op takes avoid these two.

  get frozenShape(): Shape {
    this.#frozenShape ??= Object.freeze([...this.shape]);
    return this.#frozenShape;
  }

  get frozenStrides(): readonly number[] {
    this.#frozenStrides ??= Object.freeze([...this.strides]);
    return this.#frozenStrides;
  }

  static dense(shape: Shape, order: Order = rowMajor(shape.length)): Layout {
    const sizes = [...shape];
    const strides = [...sizes];
    let stride = 1;
    for (let position = order.length - 1; position >= 0; position--) {
      const dim = at(order, position);
      strides[dim] = stride;
      stride *= at(sizes, dim) || 1;
    }
    return new Layout(sizes, strides);
  }

  /** Whether the elements fill one block, in this order. Dims of size 1 fit anywhere. */
  isDenseIn(order: Order): boolean {
    let stride = 1;
    for (let position = order.length - 1; position >= 0; position--) {
      const dim = at(order, position);
      const size = at(this.shape, dim);
      if (size !== 1 && this.strides[dim] !== stride) return this.numel === 0;
      stride *= size;
    }
    return true;
  }

  get isDense(): boolean {
    this.#isDense ??= this.isDenseIn(this.order);
    return this.#isDense;
  }

  /** The order that results should keep. A dim of size 1 or stride 0 fits anywhere, and stays where row-major or channels-last has it. */
  get order(): Order {
    if (this.#order === undefined) {
      const { shape, strides } = this;
      const base = (strides[1] === 1 && channelsLastByRank[shape.length]) || rowMajor(shape.length);
      const isOrdered = (dim: number): boolean => shape[dim] !== 1 && strides[dim] !== 0;
      const sorted = base.filter(isOrdered).sort((a, b) => Math.abs(at(strides, b)) - Math.abs(at(strides, a)));
      let next = 0;
      const order = base.map((dim) => (isOrdered(dim) ? at(sorted, next++) : dim));
      this.#order = sameNumbers(order, base) ? base : order;
    }
    return this.#order;
  }

  /** Of images or volumes. */
  get isChannelsLast(): boolean {
    return this.order === channelsLastByRank[this.shape.length];
  }

  /** A dense layout of the same shape and order. */
  compacted(): Layout {
    return this.isDense ? this : Layout.dense(this.shape, this.order);
  }

  /** The strides that show these elements at a shape that they broadcast to. */
  stridesFor(shape: Shape): readonly number[] {
    if (sameNumbers(shape, this.shape)) return this.strides;
    const added = shape.length - this.shape.length;
    return shape.map((size, dim) => (this.shape[dim - added] === size ? at(this.strides, dim - added) : 0));
  }

  /** The same elements at a new shape, in row-major order, if strides can express that. */
  reshaped(shape: Shape): Layout | undefined {
    if (this.isDenseIn(rowMajor(this.shape.length))) return Layout.dense(shape);
    const strides = [...shape];
    let source = this.shape.length - 1;
    // What is left of a run of source dims that lie evenly in memory, and the stride of its next part.
    let remaining = 1;
    let stride = 1;
    for (let dim = shape.length - 1; dim >= 0; dim--) {
      const size = at(shape, dim);
      for (; remaining % size !== 0; source--) {
        if (this.shape[source] === 1) continue;
        if (remaining === 1) stride = at(this.strides, source);
        else if (this.strides[source] !== stride * remaining) return undefined;
        remaining *= at(this.shape, source);
      }
      strides[dim] = stride;
      stride *= size;
      remaining /= size;
    }
    return new Layout([...shape], strides);
  }
}

export function broadcastShapes(a: Shape, b: Shape): Shape {
  if (sameNumbers(a, b)) return a;
  const rank = Math.max(a.length, b.length);
  return (a.length === rank ? a : b).map((_, dim) => {
    const left = a[dim - rank + a.length] ?? 1;
    const right = b[dim - rank + b.length] ?? 1;
    if (left !== right && left !== 1 && right !== 1) {
      fail('SHAPE', `shapes ${formatShape(a)} and ${formatShape(b)} do not broadcast`);
    }
    return left === 1 ? right : left;
  });
}

export function broadcastsTo(shape: Shape, target: Shape): boolean {
  const added = target.length - shape.length;
  return added >= 0 && shape.every((size, dim) => size === 1 || size === target[dim + added]);
}
