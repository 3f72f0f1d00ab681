// Shape ops that share their input's memory.
import { type JointRule, passThrough, type Rule, recordJoint, recordMove } from '../autograd/graph.js';
import { expanded, narrowed, permuted, reshapeNoGrad } from '../core/arrange.js';
import {
  checkArray,
  checkDim,
  checkDims,
  checkInteger,
  checkRank,
  checkRealDim,
  checkSameDevice,
  checkShape,
  checkTensor,
  type Nameable,
  unnamed,
} from '../core/checks.js';
import type { DType } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { checkFitsHeap } from '../core/heap.js';
import { at, broadcastsTo, Layout, type Order, product, replaced, rowMajor, type Shape } from '../core/layout.js';
import { copyInto, filled } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';

/** An op whose one tensor argument is `x`. */
export function shapeOp<T>(name: string, x: AnyTensor, body: () => T): T {
  return operation(name, () => {
    checkTensor(x, 'the input');
    return body();
  });
}

const reshapeRule: Rule<object> = (gradient, _saved, [want]) => [want && reshapeNoGrad(gradient, want.shape)];

function recordReshape<D extends DType>(x: Tensor<D>, shape: Shape): Tensor<D> {
  return recordMove(reshapeNoGrad(x, shape), [x], reshapeRule, {});
}

/** One size may be -1, to be worked out. A view where strides allow, and a copy otherwise. */
export function reshape<D extends DType>(x: Tensor<D>, shape: readonly number[]): Tensor<D> {
  return shapeOp('reshape', x, () => {
    const sizes = checkShape(shape, -1);
    const unknown = sizes.indexOf(-1);
    if (unknown >= 0) sizes[unknown] = x.numel / product(replaced(sizes, unknown));
    if (product(sizes) !== x.numel || !sizes.every((size) => Number.isInteger(size) && size >= 0)) {
      fail('SHAPE', `shape ${formatShape(x.shape)}, of ${x.numel} elements, cannot become ${formatShape(shape)}`);
    }
    return recordReshape(x, sizes);
  });
}

/** Merges the dims from `start` to `end`, both included. By default, all. */
export function flatten<D extends DType>(x: Tensor<D>, start = 0, end?: Nameable<'end', number>): Tensor<D> {
  return shapeOp('flatten', x, () => {
    const [first, last] = [checkDim(start, x), checkDim(unnamed(end, 'end') ?? -1, x)];
    if (last < first)
      fail('SHAPE', `the end, dim ${last}, comes before the start, dim ${first}, of ${formatShape(x.shape)}`);
    return recordReshape(x, x.sizes.toSpliced(first, last + 1 - first, product(x.sizes.slice(first, last + 1))));
  });
}

/** Removes `dim` if its size is 1. */
export function squeeze<D extends DType>(x: Tensor<D>, dim: number): Tensor<D> {
  return shapeOp('squeeze', x, () => {
    const axis = checkDim(dim, x);
    return recordReshape(x, x.shape[axis] === 1 ? replaced(x.shape, axis) : x.shape);
  });
}

/** Inserts a dim of size 1, which becomes `dim`. */
export function unsqueeze<D extends DType>(x: Tensor<D>, dim: number): Tensor<D> {
  return shapeOp('unsqueeze', x, () => {
    const axis = checkDim(dim, x, x.ndim + 1);
    return recordReshape(x, [...x.shape.slice(0, axis), 1, ...x.shape.slice(axis)]);
  });
}

const permuteRule: Rule<{ dims: Order }> = (gradient, { dims }) => [
  permuted(
    gradient,
    rowMajor(dims.length).map((dim) => dims.indexOf(dim)),
  ),
];

/** The result's dim `i` is `x`'s dim `dims[i]`. */
export function permute<D extends DType>(x: Tensor<D>, dims: readonly number[]): Tensor<D> {
  return shapeOp('permute', x, () => {
    checkArray(dims, 'the dims', 'SHAPE');
    if (dims.length !== x.ndim)
      fail('SHAPE', `expected each dim of ${formatShape(x.shape)} once, got ${describe(dims)}`);
    const order = checkDims(dims, x);
    return recordMove(permuted(x, order), [x], permuteRule, { dims: order });
  });
}

/** Swaps two dims. */
export function transpose<D extends DType>(x: Tensor<D>, a: number, b: number): Tensor<D> {
  return shapeOp('transpose', x, () => {
    const [first, second] = [checkDim(a, x), checkDim(b, x)];
    return permute(
      x,
      rowMajor(x.ndim).map((dim) => (dim === first ? second : dim === second ? first : dim)),
    );
  });
}

/** Broadcasts to `shape`, where -1 keeps a size. */
export function expand<D extends DType>(x: Tensor<D>, shape: readonly number[]): Tensor<D> {
  return shapeOp('expand', x, () => {
    const sizes = checkShape(shape, -1).map((size, dim) =>
      size < 0 ? (x.shape[dim - shape.length + x.ndim] ?? -1) : size,
    );
    if (sizes.includes(-1) || !broadcastsTo(x.shape, sizes)) {
      fail('SHAPE', `shape ${formatShape(x.shape)} does not broadcast to ${formatShape(shape)}`);
    }
    return recordMove(expanded(x, sizes), [x], passThrough, {});
  });
}

const sliceRule: Rule<{ dim: number; start: number; step: number; order: Order }> = (gradient, saved, [want]) => {
  if (want === undefined) return [];
  const whole = filled(Layout.dense(want.shape, saved.order), want.dtype, want.device, 0);
  copyInto(narrowed(whole, saved.dim, saved.start, at(gradient.shape, saved.dim), saved.step), gradient);
  return [whole];
};

export function recordSlice<D extends DType>(
  x: Tensor<D>,
  dim: number,
  start: number,
  length: number,
  step = 1,
): Tensor<D> {
  return recordMove(narrowed(x, dim, start, length, step), [x], sliceRule, { dim, start, step, order: x.layout.order });
}

/** `x[start:end:step]` along `dim`. Negative positions count from the end, and those out of range are clamped. */
export function slice<D extends DType>(x: Tensor<D>, dim: number, start: number, end?: number, step = 1): Tensor<D> {
  return shapeOp('slice', x, () => {
    const axis = checkRealDim(dim, x);
    const size = at(x.shape, axis);
    const clamped = (position: number): number =>
      Math.min(size, Math.max(0, position < 0 ? position + size : position));
    const from = clamped(checkInteger(start, 'start'));
    const until = end === undefined ? size : clamped(checkInteger(end, 'end'));
    return recordSlice(x, axis, from, Math.max(0, Math.ceil((until - from) / checkInteger(step, 'step', 1))), step);
  });
}

/** One position along `dim`, without that dim. A negative index counts from the end. */
export function select<D extends DType>(x: Tensor<D>, dim: number, index: number): Tensor<D> {
  return shapeOp('select', x, () => {
    const axis = checkRealDim(dim, x);
    const size = at(x.shape, axis);
    checkInteger(index, `the index along dim ${axis} of ${formatShape(x.shape)}`, -size, size - 1);
    return recordReshape(recordSlice(x, axis, index < 0 ? index + size : index, 1), replaced(x.shape, axis));
  });
}

const splitRule: JointRule<{ dim: number; lengths: readonly number[]; order: Order }> = (gradients, saved, [want]) => {
  if (want === undefined) return [];
  const layout = Layout.dense(want.shape, saved.order);
  const whole = gradients.includes(undefined)
    ? filled(layout, want.dtype, want.device, 0)
    : empty(layout, want.dtype, want.device);
  let start = 0;
  for (const [index, length] of saved.lengths.entries()) {
    const gradient = gradients[index];
    if (gradient !== undefined) copyInto(narrowed(whole, saved.dim, start, length), gradient);
    start += length;
  }
  return [whole];
};

/** The least that a tensor object and its layout take of JavaScript's heap. */
const viewBytes = 360;

function checkPartsFit(count: number): void {
  checkFitsHeap(count, count * viewBytes, () => `${count} parts`, 'take them one at a time with slice()');
}

export type Parts<Sizes, D extends DType> = Sizes extends readonly number[]
  ? { -readonly [Index in keyof Sizes]: Tensor<D> }
  : Tensor<D>[];

/** Cuts along `dim` into parts of the given sizes, or into parts of one size and a shorter last one. */
export function split<D extends DType, const Sizes extends number | readonly number[]>(
  x: Tensor<D>,
  sizes: Sizes,
  dim = 0,
): NoInfer<Parts<Sizes, D>> {
  return shapeOp('split', x, () => {
    const axis = checkRealDim(dim, x);
    const size = at(x.shape, axis);
    const checkSize = (value: unknown, low: number): number => checkInteger(value, 'a size', low, undefined, 'SHAPE');
    const count = Array.isArray(sizes) ? sizes.length : Math.max(1, Math.ceil(size / checkSize(sizes, 1)));
    checkPartsFit(count);
    const lengths = Array.from({ length: count }, (_, part) =>
      typeof sizes === 'number' ? Math.min(sizes, size - part * sizes) : checkSize(sizes[part], 0),
    );
    if (lengths.reduce((total, length) => total + length, 0) !== size) {
      fail('SHAPE', `sizes ${describe(sizes)} do not add up to ${size}, dim ${axis} of ${formatShape(x.shape)}`);
    }
    let end = 0;
    const parts = lengths.map((length) => {
      end += length;
      return narrowed(x, axis, end - length, length);
    });
    recordJoint(parts, [x], splitRule, { dim: axis, lengths, order: x.layout.order }, true);
    return parts as Parts<Sizes, D>;
  });
}

/** Cuts along `dim` (default 0) into up to `count` parts of one size, and a shorter last one. */
export function chunk<D extends DType>(x: Tensor<D>, count: number, dim?: Nameable<'dim', number>): Tensor<D>[] {
  return shapeOp('chunk', x, () => {
    const axis = checkRealDim(unnamed(dim, 'dim') ?? 0, x);
    const size = Math.ceil(x.size(axis) / checkInteger(count, 'the count', 1));
    if (size > 0) return split(x, size, axis);
    checkPartsFit(count);
    return split(x, Array<number>(count).fill(0), axis);
  });
}

/** Each position along `dim` (default 0), without that dim. */
export function unbind<D extends DType>(x: Tensor<D>, dim?: Nameable<'dim', number>): Tensor<D>[] {
  return shapeOp('unbind', x, () => {
    const axis = checkRealDim(unnamed(dim, 'dim') ?? 0, x);
    return x.size(axis) === 0 ? [] : split(x, 1, axis).map((part) => squeeze(part, axis));
  });
}

/** Two [a.numel, b.numel] views: the first varies down the rows, and the second along them. */
export function meshgrid<A extends DType, B extends DType>(a: Tensor<A>, b: Tensor<B>): [Tensor<A>, Tensor<B>] {
  return operation('meshgrid', () => {
    for (const input of [a, b]) {
      checkTensor(input, 'each input');
      checkRank(input, 'each input', 1, '[n]');
    }
    checkSameDevice(a, b);
    return [expand(unsqueeze(a, 1), [a.numel, b.numel]), expand(b, [a.numel, b.numel])];
  });
}
