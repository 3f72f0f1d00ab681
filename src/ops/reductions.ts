import { type Rule, record } from '../autograd/graph.js';
import { cast, expanded, reshapeNoGrad } from '../core/arrange.js';
import { checkBoolean, checkDims, checkNumber, checkNumeric, checkOptions, checkTensor } from '../core/checks.js';
import { type DType, isFloat, type NumericType, type Promoted } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, Layout, product, rowMajor, type Shape } from '../core/layout.js';
import { centerOf, keptShape, reduce } from '../core/lines.js';
import { filled, map } from '../core/map.js';
import { sensitiveDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { checkNumberFor } from './operands.js';
import { zeroRule } from './unary.js';

export interface ReduceOptions {
  /** The dims to reduce. Default all. */
  dim?: number | readonly number[];
  /** Leaves the reduced dims in the shape, at size 1. */
  keepdim?: boolean;
}

export interface VarianceOptions extends ReduceOptions {
  /** Taken off the count before dividing. Default 1. */
  correction?: number;
}

export interface ExtremumOptions extends ReduceOptions {
  /** One more candidate, which lets the input be empty. */
  initial?: number;
}

interface Reduction {
  dims: readonly number[];
  /** The elements behind each result. */
  count: number;
  kept: Shape;
  shape: Shape;
}

export function checkReduction<T extends ReduceOptions>(
  x: AnyTensor,
  options?: T,
  ...extra: (keyof T & string)[]
): Reduction {
  const { dim, keepdim = false } = checkOptions(options, ['dim', 'keepdim', ...extra]);
  const dims = dim === undefined ? rowMajor(x.ndim) : checkDims(dim, x);
  const kept = keptShape(x.shape, dims);
  const shape = checkBoolean(keepdim, 'keepdim') ? kept : x.shape.filter((_, index) => !dims.includes(index));
  return { dims, count: product(dims.map((index) => at(x.shape, index))), kept, shape };
}

function checkNotEmpty(x: AnyTensor, { dims, count }: Reduction, remedy = ''): void {
  if (count === 0) fail('SHAPE', `shape ${formatShape(x.shape)} has no elements along dims ${describe(dims)}${remedy}`);
}

// The gradient stays an expanded view, which the next rule reads at no cost.
const sumRule: Rule<{ kept: Shape; scale: number }> = (gradient, { kept, scale }, [want]) => [
  want && expanded(map('mul', want.dtype, [reshapeNoGrad(gradient, kept), scale]), want.shape),
];

function scaledSum(x: AnyTensor, { dims, kept, shape }: Reduction, dtype: DType, scale: number): AnyTensor {
  return record(reshapeNoGrad(reduce('sum', x, dims, dtype, { scale }), shape), [x], sumRule, { kept, scale });
}

/** Float32 for every float, and exact int32 for the rest, where a total that does not fit is an error. */
export function sum<D extends NumericType>(x: Tensor<D>, options?: ReduceOptions): Tensor<NoInfer<Promoted<D>>> {
  return operation('sum', () => {
    checkNumeric(x, 'the input');
    return scaledSum(x, checkReduction(x, options), isFloat(x.dtype) ? 'float32' : 'int32', 1) as Tensor<Promoted<D>>;
  });
}

const asFloat = (x: AnyTensor): AnyTensor => (isFloat(x.dtype) ? x : cast(x, 'float32'));

/** NaN over no elements. Float32 inside autocast. */
export function mean(x: Tensor<NumericType>, options?: ReduceOptions): Tensor {
  return operation('mean', () => {
    checkNumeric(x, 'the input');
    const reduction = checkReduction(x, options);
    return scaledSum(asFloat(x), reduction, sensitiveDtype(x), 1 / reduction.count) as Tensor;
  });
}

const varianceRule: Rule<{ x: AnyTensor; center: Tensor; scale: number }> = (
  gradient,
  { x, center, scale },
  [want],
) => {
  const factor = map('mul', 'float32', [reshapeNoGrad(gradient, center.shape), 2 * scale]);
  return [want && map('subMul', want.dtype, [x, center, factor])];
};

/** `sum((x - mean)²) / (count - correction)`. Float32 inside autocast. */
export function variance(x: Tensor<NumericType>, options?: VarianceOptions): Tensor {
  return operation('variance', () => {
    checkNumeric(x, 'the input');
    const { dims, count, shape } = checkReduction(x, options, 'correction');
    const scale = 1 / Math.max(0, count - checkNumber(options?.correction ?? 1, 'correction', 0));
    const values = asFloat(x);
    const center = centerOf(values, dims);
    const output = reduce('sumSquares', values, dims, sensitiveDtype(x), { scale, center });
    return record(reshapeNoGrad(output, shape), [x], varianceRule, { x, center, scale });
  });
}

const logSumExpRule: Rule<{ x: AnyTensor; center: Tensor; total: Tensor }> = (
  gradient,
  { x, center, total },
  [want],
) => {
  const factor = map('div', 'float32', [reshapeNoGrad(gradient, center.shape), total]);
  return [want && map('expGradient', want.dtype, [factor, x, center])];
};

/** `log(sum(exp(x)))`, without overflow. Float32 inside autocast. */
export function logSumExp(x: Tensor<NumericType>, options?: ReduceOptions): Tensor {
  return operation('logSumExp', () => {
    checkNumeric(x, 'the input');
    const { dims, shape } = checkReduction(x, options);
    const values = asFloat(x);
    const greatest = reduce('max', values, dims, 'float32');
    const center = map('where', 'float32', [map('isFinite', 'bool', [greatest]), greatest, 0]);
    const total = reduce('sumExp', values, dims, 'float32', { center });
    const output = map('add', sensitiveDtype(x), [map('log', 'float32', [total]), center]);
    return record(reshapeNoGrad(output, shape), [x], logSumExpRule, { x, center, total });
  });
}

const extremumRule: Rule<{ x: AnyTensor; best: AnyTensor; dims: readonly number[] }> = (gradient, saved, [want]) => {
  const ties = map('eq', 'bool', [saved.x, saved.best]);
  const share = map('div', 'float32', [
    reshapeNoGrad(gradient, saved.best.shape),
    reduce('sum', ties, saved.dims, 'float32'),
  ]);
  return [want && map('where', want.dtype, [ties, share, 0])];
};

function extremum(name: 'max' | 'min') {
  return <D extends NumericType>(x: Tensor<D>, options?: ExtremumOptions): Tensor<D> =>
    operation(name, () => {
      checkNumeric(x, 'the input');
      const reduction = checkReduction(x, options, 'initial');
      const { dims, shape } = reduction;
      const initial = options?.initial;
      if (initial === undefined) checkNotEmpty(x, reduction, '; give `initial` to allow that');
      else checkNumberFor(checkNumber(initial, 'initial', -Infinity, Infinity), x.dtype);
      if (x.numel === 0) return record(filled(Layout.dense(shape), x.dtype, x.device, initial ?? 0), [x], zeroRule, {});
      const found = reduce(name, x, dims, x.dtype);
      const best = initial === undefined ? found : map(`${name}imum`, x.dtype, [found, initial]);
      return record(reshapeNoGrad(best, shape), [x], extremumRule, { x, best, dims });
    });
}

/** The greatest values. A NaN wins, and ties share the gradient. */
export const max = extremum('max');
/** The least values. A NaN wins, and ties share the gradient. */
export const min = extremum('min');

function position(name: string, kind: 'argMax' | 'argMin') {
  return (x: Tensor<NumericType>, options?: ReduceOptions): Tensor<'int32'> =>
    operation(name, () => {
      checkNumeric(x, 'the input');
      const reduction = checkReduction(x, options);
      checkNotEmpty(x, reduction);
      return reshapeNoGrad(reduce(kind, x, reduction.dims, 'int32'), reduction.shape);
    });
}

/** Where the first greatest value is, counted row-major over the reduced dims. */
export const argmax = position('argmax', 'argMax');
/** Where the first least value is, counted row-major over the reduced dims. */
export const argmin = position('argmin', 'argMin');

function quantifier(name: 'any' | 'all') {
  return (x: AnyTensor, options?: ReduceOptions): Tensor<'bool'> =>
    operation(name, () => {
      checkTensor(x, 'the input');
      const { dims, shape } = checkReduction(x, options);
      if (x.numel === 0) return filled(Layout.dense(shape), 'bool', x.device, name === 'all' ? 1 : 0);
      return reshapeNoGrad(reduce(name === 'any' ? 'max' : 'min', cast(x, 'bool'), dims, 'bool'), shape);
    });
}

/** Whether some element is not 0. */
export const any = quantifier('any');
/** Whether no element is 0. */
export const all = quantifier('all');
