// Launches the kernels that work along dims, with no autograd.
import { type Lines, type ReduceKind, reduce as reduceKernel } from '../native/general-kernels.js';
import { arranged, reshaped } from './arrange.js';
import type { DType } from './dtype.js';
import { at, Layout, type Order, product, rowMajor, type Shape, sameNumbers } from './layout.js';
import { filled } from './map.js';
import { type AnyTensor, empty, type Tensor } from './tensor.js';

export interface TensorLines<D extends DType> extends Lines {
  /** Dense in `order`, where the chosen dims lie side by side. */
  readonly data: Tensor<D>;
  readonly order: Order;
}

/**
 * Sees `x` as lines along `dims`, copying only if they are not neighbours in memory. With `inOrder`, a position along
 * a line is also the row-major position within `dims`.
 */
export function linesOf<D extends DType>(x: Tensor<D>, dims: readonly number[], inOrder = false): TensorLines<D> {
  const isChosen = (dim: number): boolean => dims.includes(dim);
  const sizeOfDims = (list: readonly number[]): number => product(list.map((dim) => at(x.shape, dim)));
  let order = x.layout.order;
  const real = order.filter((dim) => x.shape[dim] !== 1);
  const run = real.slice(real.findIndex(isChosen), real.findLastIndex(isChosen) + 1);
  const serves = run.every((dim, index) => isChosen(dim) && (!inOrder || index === 0 || dim > at(run, index - 1)));
  if (!serves) order = [...order.filter((dim) => !isChosen(dim)), ...rowMajor(x.ndim).filter(isChosen)];

  const length = sizeOfDims(dims);
  const last = order.findLastIndex((dim) => isChosen(dim) && x.shape[dim] !== 1);
  const inner = sizeOfDims(order.slice(last + 1).filter((dim) => !isChosen(dim)));
  const outer = sizeOfDims(order.slice(0, last + 1).filter((dim) => !isChosen(dim)));
  return { data: x.layout.isDenseIn(order) ? x : arranged(x, x.dtype, order), order, outer, length, inner };
}

/** The shape with `dims` set to 1. */
export function keptShape(shape: Shape, dims: readonly number[]): number[] {
  return Array.from(shape, (size, dim) => (dims.includes(dim) ? 1 : size));
}

export interface ReduceSettings {
  scale?: number;
  /** An earlier float32 result over the same dims of the same tensor. */
  center?: AnyTensor;
}

/** The result keeps the reduced dims, at size 1. A sum of nothing is 0 * scale; the other kinds need elements. */
export function reduce<D extends DType>(
  kind: ReduceKind,
  x: AnyTensor,
  dims: readonly number[],
  dtype: D,
  { scale = 1, center }: ReduceSettings = {},
): Tensor<D> {
  const shape = keptShape(x.shape, dims);
  if (x.numel === 0) return filled(Layout.dense(shape), dtype, x.device, 0 * scale);
  const lines = linesOf(x, dims, kind === 'argmax' || kind === 'argmin');
  const centers = center && arranged(center, 'float32', lines.order);
  const out = empty(Layout.dense(shape, lines.order), dtype, x.device);
  reduceKernel(kind, lines, lines.data, out, scale, centers);
  return out;
}

/** Undoes broadcasting: sums `x` down to `shape`. */
export function sumTo<D extends DType>(x: AnyTensor, shape: Shape, dtype: D): Tensor<D> {
  const added = x.ndim - shape.length;
  const dims = rowMajor(x.ndim).filter((dim) => x.shape[dim] !== shape[dim - added]);
  const sums = reduce('sum', x, dims, dtype);
  return sameNumbers(sums.shape, shape) ? sums : reshaped(sums, shape);
}
