import { type Rule, record } from '../autograd/graph.js';
import { arranged, narrowed, reshaped } from '../core/arrange.js';
import { checkBoolean, checkDim, checkInteger, checkNumeric, checkOptions, checkRealDim } from '../core/checks.js';
import { type DType, isFloat, type NumericType, type Promoted } from '../core/dtype.js';
import { at, Layout, withDimLast } from '../core/layout.js';
import { linesOf } from '../core/lines.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import { scan, sort as sortKernel } from '../native/general-kernels.js';
import { contiguous } from './convert.js';
import { gather } from './indexing.js';
import { flip } from './rearrange.js';
import { reshape } from './views.js';

export interface Sorted<D extends DType> {
  values: Tensor<D>;
  indices: Tensor<'int32'>;
}

export interface SortOptions {
  /** Default the last. */
  dim?: number;
  descending?: boolean;
}

export function sortedOrder(x: AnyTensor, dim: number, descending: boolean): Tensor<'int32'> {
  const order = withDimLast(x.ndim, dim);
  const rows = arranged(x, x.dtype, order);
  const indices = empty(Layout.dense(x.shape, order), 'int32', x.device);
  if (x.numel > 0) sortKernel(x.numel / at(x.shape, dim), at(x.shape, dim), descending, rows, indices);
  return indices;
}

/** Stable. NaN is the greatest value. */
export function sort<D extends NumericType>(x: Tensor<D>, options?: SortOptions): Sorted<D> {
  return operation('sort', () => {
    checkNumeric(x, 'the input');
    const { dim = -1, descending = false } = checkOptions(options, ['dim', 'descending']);
    const axis = checkDim(dim, x);
    checkBoolean(descending, 'descending');
    const lines = x.ndim === 0 ? reshape(x, [1]) : x;
    const indices = sortedOrder(lines, axis, descending);
    return { values: reshape(gather(lines, axis, indices), x.shape), indices: reshaped(indices, x.shape) };
  });
}

/** The `k` greatest along `dim` (default the last), or all if there are fewer. Equal values keep their order. */
export function topk<D extends NumericType>(x: Tensor<D>, k: number, options?: { dim?: number }): Sorted<D> {
  return operation('topk', () => {
    checkNumeric(x, 'the input');
    const dim = checkRealDim(checkOptions(options, ['dim']).dim ?? -1, x);
    const count = Math.min(checkInteger(k, 'k', 0), at(x.shape, dim));
    const indices = contiguous(narrowed(sortedOrder(x, dim, true), dim, 0, count));
    return { values: gather(x, dim, indices), indices };
  });
}

export function runningSums<D extends DType>(x: AnyTensor, dim: number, dtype: D): Tensor<D> {
  const lines = linesOf(x, x.ndim === 0 ? [] : [dim]);
  const out = empty(Layout.dense(x.shape, lines.order), dtype, x.device);
  if (out.numel > 0) scan(lines, lines.data, out);
  return out;
}

const cumsumRule: Rule<{ dim: number }> = (gradient, { dim }, [want]) => [
  want && flip(runningSums(flip(gradient, [dim]), dim, want.dtype), [dim]),
];

/** Running sums along `dim`. A float keeps its dtype, and the rest give int32. */
export function cumsum<D extends NumericType>(x: Tensor<D>, dim: number): Tensor<NoInfer<Promoted<D>>> {
  return operation('cumsum', () => {
    checkNumeric(x, 'the input');
    const axis = checkDim(dim, x);
    const output: AnyTensor = runningSums(x, axis, isFloat(x.dtype) ? x.dtype : 'int32');
    return record(output, [x], cumsumRule, { dim: axis }) as Tensor<Promoted<D>>;
  });
}
