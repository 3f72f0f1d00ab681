// Shape ops that copy.
import { type Rule, recordMove } from '../autograd/graph.js';
import { narrowed, permuted, reshapeNoGrad } from '../core/arrange.js';
import {
  checkArray,
  checkDim,
  checkDims,
  checkInteger,
  checkRank,
  checkRealDim,
  checkSameDevice,
  checkShape,
  checkShapeOf,
  checkTensor,
  type Nameable,
  unnamed,
} from '../core/checks.js';
import type { DType, FloatType } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, Layout, product, replaced, sameNumbers } from '../core/layout.js';
import { copyInto, filled, map, sequence } from '../core/map.js';
import { commonDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import { maskedFill } from './binary.js';
import { clone } from './convert.js';
import { expand, flatten, reshape, shapeOp, unsqueeze } from './views.js';

/** Repeats the whole tensor along each dim. The repeats go with the trailing dims, and extra ones add dims in front. */
export function tile<D extends DType>(x: Tensor<D>, repeats: readonly number[]): Tensor<D> {
  return shapeOp('tile', x, () => {
    const counts = checkShape(repeats);
    const shape = [...Array<number>(Math.max(0, counts.length - x.ndim)).fill(1), ...x.shape];
    let result = x;
    for (let dim = shape.length - 1, count = counts.pop(); count !== undefined; dim--, count = counts.pop()) {
      if (count === 1) continue;
      const [outer, inner] = [product(shape.slice(0, dim)), product(shape.slice(dim))];
      result = expand(reshape(result, [outer, 1, inner]), [outer, count, inner]);
      shape[dim] = at(shape, dim) * count;
    }
    return reshape(clone(result), shape);
  });
}

const flipRule: Rule<{ dims: number[] }> = (gradient, { dims }) => [flip(gradient, dims)];

/** Reverses the order along each of `dims`. */
export function flip<D extends DType>(x: Tensor<D>, dims: number | readonly number[]): Tensor<D> {
  return shapeOp('flip', x, () => {
    const axes = checkDims(dims, x);
    const backwards = axes.reduce((seen, dim) => narrowed(seen, dim, at(x.shape, dim) - 1, at(x.shape, dim), -1), x);
    return recordMove(filled(x.layout.compacted(), x.dtype, x.device, backwards), [x], flipRule, { dims: axes });
  });
}

/** A list with a float in it gives a float. */
export type Joined<D extends DType> = [Extract<D, FloatType>] extends [never] ? D : FloatType;

function checkTensors(tensors: readonly AnyTensor[]): AnyTensor {
  checkArray(tensors, 'the tensors');
  const first = tensors[0];
  if (tensors.length === 0) fail('ARGUMENT', 'expected at least one tensor, got an empty array');
  checkTensor(first, 'tensor 0');
  for (const [index, each] of tensors.entries()) {
    checkTensor(each, `tensor ${index}`);
    checkSameDevice(first, each);
  }
  return first;
}

function partsOf<D extends DType>(whole: Tensor<D>, dim: number, lengths: readonly number[]): Tensor<D>[] {
  let end = 0;
  return lengths.map((length) => {
    end += length;
    return narrowed(whole, dim, end - length, length);
  });
}

const catRule: Rule<{ dim: number; lengths: number[] }> = (gradient, { dim, lengths }) =>
  partsOf(gradient, dim, lengths);

/** Joins tensors along a dim that they have. */
export function cat<D extends DType>(tensors: readonly Tensor<D>[], dim = 0): Tensor<NoInfer<Joined<D>>> {
  return operation('cat', () => {
    const first = checkTensors(tensors);
    const axis = checkRealDim(dim, first);
    for (const { shape } of tensors) {
      if (shape.length !== first.ndim || !sameNumbers(replaced(shape, axis), replaced(first.shape, axis))) {
        fail('SHAPE', `shapes ${formatShape(first.shape)} and ${formatShape(shape)} differ outside dim ${axis}`);
      }
    }
    const lengths = tensors.map((each) => at(each.shape, axis));
    const shape = replaced(
      first.shape,
      axis,
      lengths.reduce((total, length) => total + length),
    );
    const order = tensors.find((each) => each.layout.isChannelsLast)?.layout.order;
    const output = empty(Layout.dense(shape, order), commonDtype(tensors), first.device);
    for (const [index, part] of partsOf(output, axis, lengths).entries()) copyInto(part, at(tensors, index));
    return recordMove(output, tensors, catRule, { dim: axis, lengths }) as Tensor<Joined<D>>;
  });
}

/** Joins tensors of one shape along a new dim. */
export function stack<D extends DType>(tensors: readonly Tensor<D>[], dim = 0): Tensor<NoInfer<Joined<D>>> {
  return operation('stack', () => {
    const first = checkTensors(tensors);
    const axis = checkDim(dim, first, first.ndim + 1);
    for (const [index, each] of tensors.entries()) checkShapeOf(each, `tensor ${index}`, first.shape);
    return cat(
      tensors.map((each) => unsqueeze(each, axis)),
      axis,
    );
  });
}

const rollRule: Rule<{ shifts: number[] }> = (gradient, { shifts }) => [
  roll(
    gradient,
    shifts.map((shift) => -shift),
    [...shifts.keys()],
  ),
];

/** Each shifted dim cuts the copy in two, so an element moves once however many dims roll. */
function copyRolled(out: AnyTensor, source: AnyTensor, shifts: readonly number[]): void {
  const dim = shifts.findIndex((shift) => shift !== 0);
  if (dim < 0) {
    copyInto(out, source);
    return;
  }
  const [wrapped, rest] = [at(shifts, dim), replaced(shifts, dim, 0)];
  const kept = at(source.shape, dim) - wrapped;
  copyRolled(narrowed(out, dim, 0, wrapped), narrowed(source, dim, kept, wrapped), rest);
  copyRolled(narrowed(out, dim, wrapped, kept), narrowed(source, dim, 0, kept), rest);
}

/** Shifts elements along each of `dims`, and brings those that fall off round again. Without dims, `x` counts as flat. */
export function roll<D extends DType>(
  x: Tensor<D>,
  shifts: number | readonly number[],
  dims?: Nameable<'dims', number | readonly number[]>,
): Tensor<D> {
  return shapeOp('roll', x, () => {
    const given = unnamed(dims, 'dims');
    const source = given === undefined ? flatten(x) : x;
    const axes = [given ?? 0].flat().map((dim) => checkRealDim(dim, source));
    const steps = [shifts].flat().map((shift) => checkInteger(shift, 'a shift'));
    if (steps.length !== axes.length)
      fail('ARGUMENT', `expected a shift for each dim, got shifts ${describe(shifts)} and dims ${describe(given)}`);
    const totals = source.shape.map((size, dim) => {
      const total = steps.reduce((sum, step, index) => (axes[index] === dim ? sum + (step % size) : sum), 0);
      return ((total % size) + size) % size || 0;
    });
    const rolled = empty(source.layout.compacted(), x.dtype, x.device);
    copyRolled(rolled, source, totals);
    return reshape(recordMove(rolled, [source], rollRule, { shifts: totals }), x.shape);
  });
}

function triangle(name: 'tril' | 'triu') {
  return <D extends DType>(x: Tensor<D>, diagonal?: Nameable<'diagonal', number>): Tensor<D> =>
    shapeOp(name, x, () => {
      if (x.ndim < 2) fail('SHAPE', `expected the input to be [..., rows, columns], got ${formatShape(x.shape)}`);
      const [rows, columns] = [x.size(-2), x.size(-1)];
      const offset = Math.min(
        columns,
        Math.max(-rows, checkInteger(unnamed(diagonal, 'diagonal') ?? 0, 'the diagonal')),
      );
      const edges = reshapeNoGrad(sequence(rows, 'int32', x.device, offset), [rows, 1]);
      const places = sequence(columns, 'int32', x.device);
      return maskedFill(x, map('lt', 'bool', name === 'tril' ? [edges, places] : [places, edges]), 0);
    });
}

/** Zeroes each matrix above its `diagonal` (default 0, the main one), which counts upwards. */
export const tril = triangle('tril');
/** Zeroes each matrix below its `diagonal` (default 0, the main one), which counts upwards. */
export const triu = triangle('triu');

const shuffleRule: Rule<{ factor: number; toSpace: boolean }> = (gradient, { factor, toSpace }) => [
  shuffle(gradient, factor, !toSpace),
];

function shuffle<D extends DType>(x: Tensor<D>, factor: number, toSpace: boolean): Tensor<D> {
  checkRank(x, 'the input', 4, '[N, C, H, W]');
  const r = checkInteger(factor, 'the factor', 1);
  const [n, c, h, w] = x.shape as [number, number, number, number];
  const shape = toSpace ? [n, c / (r * r), h * r, w * r] : [n, c * r * r, h / r, w / r];
  if (!shape.every(Number.isInteger)) {
    const parts = toSpace
      ? `channels of ${formatShape(x.shape)} by ${r * r}`
      : `sides of ${formatShape(x.shape)} by ${r}`;
    fail('SHAPE', `cannot divide the ${parts}`);
  }
  const output = empty(Layout.dense(shape, x.layout.order), x.dtype, x.device);
  const [deep, wide] = toSpace ? [x, output] : [output, x];
  const [channels, height, width] = [at(wide.shape, 1), at(deep.shape, 2), at(deep.shape, 3)];
  // Splitting dims never copies, so both are views.
  const deepView = permuted(reshapeNoGrad(deep, [n, channels, r, r, height, width]), [0, 1, 4, 2, 5, 3]);
  const wideView = reshapeNoGrad(wide, [n, channels, height, r, width, r]);
  copyInto(toSpace ? wideView : deepView, toSpace ? deepView : wideView);
  return recordMove(output, [x], shuffleRule, { factor, toSpace });
}

/** [N, C × r², H, W] to [N, C, H × r, W × r]. */
export function pixelShuffle<D extends DType>(x: Tensor<D>, r: number): Tensor<D> {
  return shapeOp('pixelShuffle', x, () => shuffle(x, r, true));
}

/** [N, C, H × r, W × r] to [N, C × r², H, W]. */
export function pixelUnshuffle<D extends DType>(x: Tensor<D>, r: number): Tensor<D> {
  return shapeOp('pixelUnshuffle', x, () => shuffle(x, r, false));
}
