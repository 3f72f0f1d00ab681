import { type Rule, record, recordMove } from '../autograd/graph.js';
import { arranged, cast, expanded, narrowed, reshapeNoGrad } from '../core/arrange.js';
import {
  checkDtypeOf,
  checkFloat,
  checkInteger,
  checkNumeric,
  checkOptions,
  checkRank,
  checkRealDim,
  checkSameDevice,
  checkTensor,
} from '../core/checks.js';
import {
  type DType,
  type FloatType,
  type IndexType,
  isFloat,
  type NumericType,
  type Promoted,
  type Widened,
} from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { gatherNoGrad, scatterInto } from '../core/index-kernels.js';
import { at, broadcastShapes, Layout, type Order, replaced, rowMajor } from '../core/layout.js';
import { reduce } from '../core/lines.js';
import { filled, map, mapInto, sequence } from '../core/map.js';
import { commonDtype } from '../core/precision.js';
import { item } from '../core/reading.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import { launch } from '../launch/launch.js';
import { type CreateOptions, zeros } from './creation.js';
import { checkFillFor, type Operand } from './operands.js';
import { expand, flatten, recordSlice, reshape, shapeOp } from './views.js';

type Index = Tensor<IndexType>;

export interface FillOptions {
  /** Allows index -1, which gives this value. */
  fill?: number;
}

/** The shape of a vector that broadcasts along one dim of `x`. */
function alongDim(x: AnyTensor, dim: number, length: number): number[] {
  return x.shape.map((_, each) => (each === dim ? length : 1));
}

const gatherRule: Rule<{ dim: number; index: AnyTensor; order: Order }> = (gradient, { dim, index, order }, [want]) => {
  if (want === undefined) return [];
  const table = filled(Layout.dense(want.shape, order), 'float32', want.device, 0);
  scatterInto(table, dim, index, gradient, { add: true, allowPadding: true });
  return [table];
};

function recordGather<D extends DType>(x: Tensor<D>, dim: number, index: AnyTensor, options?: FillOptions): Tensor<D> {
  const { fill } = checkOptions(options, ['fill']);
  if (fill !== undefined) checkFillFor(fill, 'fill', x.dtype);
  return recordMove(gatherNoGrad(x, dim, index, fill), [x], gatherRule, { dim, index, order: x.layout.order });
}

function checkIndex(index: unknown, x?: AnyTensor): void {
  checkDtypeOf(index, 'the index', ['int32', 'int64']);
  if (x !== undefined) checkSameDevice(x, index);
}

function checkIndexWithin(index: AnyTensor, x: AnyTensor, what: string, exceptDim?: number): void {
  if (index.ndim === x.ndim && index.shape.every((size, dim) => dim === exceptDim || size <= at(x.shape, dim))) return;
  const except = exceptDim === undefined ? '' : ` outside dim ${exceptDim}`;
  fail(
    'SHAPE',
    `expected the index, ${formatShape(index.shape)}, to have the rank of ${what}, ${formatShape(x.shape)}, and be no larger${except}`,
  );
}

/** The slices of `x` at the positions along `dim` that a 1-d index lists. */
export function indexSelect<D extends DType>(
  x: Tensor<D>,
  dim: number,
  index: Index,
  options?: FillOptions,
): Tensor<D> {
  return shapeOp('indexSelect', x, () => {
    const axis = checkRealDim(dim, x);
    checkIndex(index, x);
    if (index.ndim > 1) fail('SHAPE', `expected the index to be [n], got ${formatShape(index.shape)}`);
    const alongAxis = reshapeNoGrad(index, alongDim(x, axis, index.numel));
    return recordGather(x, axis, expanded(alongAxis, replaced(x.shape, axis, index.numel)), options);
  });
}

/** The rows of a table of [entries, size] that the indices name, as [...indices.shape, size]. */
export function embedding(indices: Index, table: Tensor): Tensor {
  return operation('embedding', () => {
    checkFloat(table, 'the table');
    checkRank(table, 'the table', 2, '[entries, size]');
    checkIndex(indices, table);
    return reshape(indexSelect(table, 0, flatten(indices)), [...indices.shape, table.size(1)]);
  });
}

/** For dim 1: `result[i][j] = x[i][index[i][j]]`. */
export function gather<D extends DType>(x: Tensor<D>, dim: number, index: Index, options?: FillOptions): Tensor<D> {
  return shapeOp('gather', x, () => {
    const axis = checkRealDim(dim, x);
    checkIndex(index, x);
    checkIndexWithin(index, x, 'the input', axis);
    return recordGather(x, axis, index, options);
  });
}

/** Marks the elements of a scatter's source that no later one overwrote. */
function survivors(table: AnyTensor, dim: number, index: AnyTensor): Tensor<'bool'> {
  const positions = expanded(
    reshapeNoGrad(sequence(index.size(dim), 'int32', index.device), alongDim(index, dim, index.size(dim))),
    index.shape,
  );
  const last = empty(Layout.dense(table.shape), 'int32', table.device);
  scatterInto(last, dim, index, positions, {});
  return map('eq', 'bool', [gatherNoGrad(last, dim, index), positions]);
}

const scatterRule: Rule<{ dim: number; index: AnyTensor; add: boolean }> = (gradient, { dim, index, add }, wants) => {
  const forTable = wants[0] && (add ? gradient : map('copy', gradient.dtype, [gradient]));
  if (forTable && !add) scatterInto(forTable, dim, index, 0, {});
  const forSource = wants[1] && gatherNoGrad(gradient, dim, index);
  return [
    forTable,
    forSource && !add ? map('where', gradient.dtype, [survivors(gradient, dim, index), forSource, 0]) : forSource,
  ];
};

function recordScatter(x: AnyTensor, dim: number, index: Index, source: Operand<DType>, add: boolean): AnyTensor {
  const check: (value: unknown, what: string) => void = add ? checkNumeric : checkTensor;
  check(x, 'the input');
  if (typeof source !== 'number') check(source, 'the source');
  const axis = checkRealDim(dim, x);
  checkIndex(index, x);
  checkIndexWithin(index, x, 'the input', axis);
  let values = source;
  if (typeof values === 'object') {
    checkSameDevice(x, values);
    checkIndexWithin(index, values, 'the source');
    for (const [each, size] of index.shape.entries()) {
      if (size < at(values.shape, each)) values = recordSlice(values, each, 0, size);
    }
  }
  const common = commonDtype(typeof values === 'object' ? [x, values] : [x]);
  const dtype = add && !isFloat(common) ? 'int32' : common;
  if (typeof values === 'number') checkFillFor(values, 'the source', dtype);
  const table = map('copy', add && isFloat(dtype) ? 'float32' : dtype, [x]);
  scatterInto(table, axis, index, values, { add });
  return record(cast(table, dtype), [x, values], scatterRule, { dim: axis, index, add });
}

/** A copy of `x` where, for dim 1, `result[i][index[i][j]] = source[i][j]`. The last of repeated indices wins. */
export function scatter<D extends DType>(
  x: Tensor<D>,
  dim: number,
  index: Index,
  source: Operand<NoInfer<Widened<D>>>,
): Tensor<D> {
  return shapeOp('scatter', x, () => recordScatter(x, dim, index, source, false) as Tensor<D>);
}

/** As `scatter`, but adding. Repeated indices add up in float32 or int32, in a fixed order. Overflowing int32 is an error. */
export function scatterAdd<A extends NumericType, B extends NumericType = 'int32'>(
  x: Tensor<A>,
  dim: number,
  index: Index,
  source: Operand<B>,
): Tensor<NoInfer<Promoted<A, B>>> {
  return shapeOp('scatterAdd', x, () => recordScatter(x, dim, index, source, true) as Tensor<Promoted<A, B>>);
}

/** The row-major positions of the elements that are not 0. Waits for the device, to learn how many. */
export function flatNonzero(x: AnyTensor): Tensor<'int32'> {
  if (x.numel >= 2 ** 31) fail('SHAPE', `expected under 2^31 elements, got shape ${formatShape(x.shape)}`);
  const mask = reshapeNoGrad(arranged(x, 'bool'), [x.numel]);
  const count = item(reduce('sum', mask, [0], 'int32'));
  const positions = empty(Layout.dense([count]), 'int32', x.device);
  if (count > 0) launch('compact', { length: mask.numel, count }, { mask, positions });
  return positions;
}

/** The coordinates of the elements that are not 0, as [count, ndim] in row-major order. Waits for the GPU. */
export function nonzero(x: AnyTensor): Tensor<'int32'> {
  return shapeOp('nonzero', x, () => {
    const positions = flatNonzero(x);
    const column = reshapeNoGrad(positions, [positions.numel, 1]);
    const output = empty(Layout.dense([positions.numel, x.ndim]), 'int32', x.device);
    const { strides } = Layout.dense(x.shape);
    for (const dim of rowMajor(x.ndim)) {
      mapInto(narrowed(output, 1, dim, 1), 'remainder', [
        map('floorDiv', 'int32', [column, at(strides, dim)]),
        at(x.shape, dim),
      ]);
    }
    return output;
  });
}

/** The elements where `mask` is true, after broadcasting, as a 1-d tensor. Waits for the GPU. */
export function maskedSelect<D extends DType>(x: Tensor<D>, mask: Tensor<'bool'>): Tensor<D> {
  return shapeOp('maskedSelect', x, () => {
    checkDtypeOf(mask, 'the mask', ['bool']);
    checkSameDevice(x, mask);
    const shape = broadcastShapes(x.shape, mask.shape);
    return recordGather(flatten(expand(x, shape)), 0, flatNonzero(expanded(mask, shape)));
  });
}

/** Adds a last dim that is 1 at each index, and all zeros for index -1. Float32 by default. */
export function oneHot<D extends DType = FloatType>(
  index: Index,
  classes: number,
  options?: Pick<CreateOptions<D>, 'dtype'>,
): Tensor<NoInfer<Widened<D>>> {
  return operation('oneHot', () => {
    checkIndex(index);
    const { dtype } = checkOptions(options, ['dtype']);
    const output = zeros([...index.shape, checkInteger(classes, 'classes', 1)], { dtype, device: index.device });
    scatterInto(output, index.ndim, reshapeNoGrad(index, [...index.shape, 1]), 1, { allowPadding: true });
    return output;
  });
}
