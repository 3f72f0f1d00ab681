/** A dense row-major float64 array. Integers and booleans are held as numbers too. */
export class Nd {
  readonly shape: number[];
  readonly data: Float64Array;
  /** Once the data has been nudged for a gradient, what it was before. */
  detached?: Nd;
  /** For the ops that treat a mask and numbers differently. */
  isBool?: boolean;

  constructor(shape: number[], data: ArrayLike<number> = new Float64Array(product(shape))) {
    if (data.length !== product(shape)) throw new Error(`${data.length} values do not fill [${shape}]`);
    this.shape = shape;
    this.data = data instanceof Float64Array ? data : Float64Array.from(data);
  }

  offset(index: number[]): number {
    let offset = 0;
    for (let dim = 0; dim < this.shape.length; dim++) offset = offset * this.shape[dim] + index[dim];
    return offset;
  }

  at(index: number[]): number {
    return this.data[this.offset(index)];
  }

  /** The element that broadcasting puts at `index` of a larger shape. */
  broadcastAt(index: number[]): number {
    const lead = index.length - this.shape.length;
    return this.at(this.shape.map((size, dim) => (size === 1 ? 0 : index[lead + dim])));
  }

  map(formula: (value: number, position: number) => number): Nd {
    return new Nd(this.shape, this.data.map(formula));
  }
}

export type Operand = Nd | number;

/** Thrown where an op has no answer, so that a test can demand an error of the library. */
export class NoAnswer extends Error {}

export const product = (values: number[]) => values.reduce((a, b) => a * b, 1);
export const total = (values: number[]) => values.reduce((a, b) => a + b, 0);
export const range = (count: number) => Array.from({ length: count }, (_, i) => i);
export const wrap = (position: number, size: number) => (position < 0 ? position + size : position);
export const along = (value: number | number[], axis: number) => (typeof value === 'number' ? value : value[axis]);
export const asArray = (value: Operand) => (typeof value === 'number' ? new Nd([], [value]) : value);

/** Visits each index in row-major order. The array passed to `visit` is reused. */
export function eachIndex(shape: number[], visit: (index: number[], position: number) => void): void {
  const index = shape.map(() => 0);
  const count = product(shape);
  for (let position = 0; position < count; position++) {
    visit(index, position);
    for (let dim = shape.length - 1; dim >= 0 && ++index[dim] === shape[dim]; dim--) index[dim] = 0;
  }
}

export function build(shape: number[], element: (index: number[]) => number): Nd {
  const result = new Nd(shape);
  eachIndex(shape, (index, position) => {
    result.data[position] = element(index);
  });
  return result;
}

export function broadcastShape(shapes: number[][]): number[] {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return range(rank).map((dim) => shapes.map((shape) => shape.at(dim - rank) ?? 1).find((size) => size !== 1) ?? 1);
}

/** Turns a formula on numbers into a broadcasting op. */
export function lift(formula: (...values: number[]) => number) {
  return (...operands: Operand[]): Nd => {
    const arrays = operands.map(asArray);
    const shape = broadcastShape(arrays.map((array) => array.shape));
    return build(shape, (index) => formula(...arrays.map((array) => array.broadcastAt(index))));
  };
}

/** Replaces each line of `x` along `dim` by `transform(line)`, which has `length` elements. */
export function mapLines(x: Nd, dim: number, transform: (line: number[]) => number[], length?: number): Nd {
  const axis = wrap(dim, x.shape.length);
  const result = new Nd(x.shape.with(axis, length ?? x.shape[axis]));
  eachIndex(x.shape.with(axis, 1), (index) => {
    const line = range(x.shape[axis]).map((i) => x.at(index.with(axis, i)));
    transform(line).forEach((value, i) => {
      result.data[result.offset(index.with(axis, i))] = value;
    });
  });
  return result;
}
