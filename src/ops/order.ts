import { type Rule, record } from '../autograd/graph.js';
import { arranged, narrowed, reshapeNoGrad } from '../core/arrange.js';
import { checkBoolean, checkDim, checkInteger, checkNumeric, checkOptions, checkRealDim } from '../core/checks.js';
import { type DType, integerRange, isFloat, type NumericType, type Promoted } from '../core/dtype.js';
import { gatherNoGrad } from '../core/index-kernels.js';
import { at, Layout, replaced, withDimLast } from '../core/layout.js';
import { reduce, runningSums, sortedOrder } from '../core/lines.js';
import { copyInto, filled, map, sequence } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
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

/** Stable. NaN is the greatest value. */
export function sort<D extends NumericType>(x: Tensor<D>, options?: SortOptions): Sorted<D> {
  return operation('sort', () => {
    checkNumeric(x, 'the input');
    const { dim = -1, descending = false } = checkOptions(options, ['dim', 'descending']);
    const axis = checkDim(dim, x);
    checkBoolean(descending, 'descending');
    const lines = x.ndim === 0 ? reshape(x, [1]) : x;
    const indices = sortedOrder(lines, axis, descending);
    return { values: reshape(gather(lines, axis, indices), x.shape), indices: reshapeNoGrad(indices, x.shape) };
  });
}

/** Below this many elements for each one wanted, or in all, sorting them all costs little more. */
const [fewestPerWinner, fewestToNarrow] = [64, 4096];

/**
 * The first `count` of the descending order. A long line is cut into chunks, and only the `count` chunks with the best
 * maxima are sorted: any element outside them comes after one in each.
 */
function leadingOrder(x: AnyTensor, dim: number, count: number): Tensor<'int32'> {
  const length = x.size(dim);
  const leading = (rows: AnyTensor, along: number) => narrowed(sortedOrder(rows, along, true), along, 0, count);
  if (count === 0 || x.numel === 0 || length < Math.max(fewestToNarrow, fewestPerWinner * count))
    return leading(x, dim);

  const { dtype, device } = x;
  const size = Math.ceil(Math.sqrt(length / count));
  const chunks = Math.ceil(length / size);
  const order = withDimLast(x.ndim, dim);
  const lowest = isFloat(dtype) ? -Infinity : integerRange(dtype)[0];
  const padded = filled(Layout.dense(replaced(x.sizes, dim, chunks * size), order), dtype, device, lowest);
  copyInto(narrowed(padded, dim, 0, length), x);
  const lines = x.numel / length;
  const maxima = reduce('max', view(padded, Layout.dense([lines, chunks, size])), [2], dtype);
  const best = leading(maxima, 1);
  // In their own order again, so that equal values keep theirs.
  const starts = map('mul', 'int32', [gatherNoGrad(best, 1, sortedOrder(best, 1, false)), size]);
  const positions = reshapeNoGrad(map('add', 'int32', [starts, sequence(size, 'int32', device)]), [
    lines,
    count * size,
  ]);
  const candidates = gatherNoGrad(view(padded, Layout.dense([lines, chunks * size])), 1, positions);
  const winners = arranged(gatherNoGrad(positions, 1, leading(candidates, 1)), 'int32');
  return view(winners, Layout.dense(replaced(x.sizes, dim, count), order));
}

export interface TopkOptions {
  /** Default the last. */
  dim?: number;
  /** Default true. If false, the least come first. */
  largest?: boolean;
}

/** The `k` greatest along `dim`, or all if there are fewer. Equal values keep their order. */
export function topk<D extends NumericType>(x: Tensor<D>, k: number, options?: TopkOptions): Sorted<D> {
  return operation('topk', () => {
    checkNumeric(x, 'the input');
    const { dim: given, largest = true } = checkOptions(options, ['dim', 'largest']);
    const dim = checkRealDim(given ?? -1, x);
    const count = Math.min(checkInteger(k, 'k', 0), at(x.shape, dim));
    const indices = contiguous(
      checkBoolean(largest, 'largest')
        ? leadingOrder(x, dim, count)
        : narrowed(sortedOrder(x, dim, false), dim, 0, count),
    );
    return { values: gather(x, dim, indices), indices };
  });
}

const cumsumRule: Rule<{ dim: number }> = (gradient, { dim }, [want]) => [
  want && flip(runningSums(flip(gradient, [dim]), dim, want.dtype), [dim]),
];

/** Running sums along `dim`. A float keeps its dtype, and the rest give int32, or an error where that overflows. */
export function cumsum<D extends NumericType>(x: Tensor<D>, dim: number): Tensor<NoInfer<Promoted<D>>> {
  return operation('cumsum', () => {
    checkNumeric(x, 'the input');
    const axis = checkDim(dim, x);
    const output: AnyTensor = runningSums(x, axis, isFloat(x.dtype) ? x.dtype : 'int32');
    return record(output, [x], cumsumRule, { dim: axis }) as Tensor<Promoted<D>>;
  });
}
