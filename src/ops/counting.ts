// Between values and how often each occurs.
import { narrowed } from '../core/arrange.js';
import {
  checkDtypeOf,
  checkInteger,
  checkOptionalVector,
  checkOptions,
  checkRank,
  checkRealDim,
  checkSameDevice,
  type Nameable,
  unnamed,
} from '../core/checks.js';
import type { DType, IndexType } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { replaced } from '../core/layout.js';
import { reduce } from '../core/lines.js';
import { item } from '../core/reading.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { clone, to } from './convert.js';
import { zeros } from './creation.js';
import { indexSelect, scatterAdd } from './indexing.js';
import { cumsum } from './order.js';
import { expand, flatten, reshape, shapeOp, unsqueeze } from './views.js';

const largestCount = 2 ** 31 - 2;

/** The greatest of a vector's values, or -1 if it has none. Waits for the device. */
function checkCounts(values: AnyTensor, what: string): number {
  if (values.numel === 0) return -1;
  const extreme = (kind: 'min' | 'max'): number => Number(item(reduce(kind, values, [0], values.dtype)));
  checkInteger(extreme('min'), what, 0, largestCount);
  return checkInteger(extreme('max'), what, 0, largestCount);
}

export interface BincountOptions {
  /** The least length of the result. Default 0. */
  minLength?: number;
  /** One for each value. They are summed, in float32, in place of a count. */
  weights?: Tensor;
}

export type BinnedType = IndexType | 'uint8';

/** How often each whole number from 0 to the greatest occurs in a vector. Waits for the GPU. */
export function bincount(x: Tensor<BinnedType>, options: BincountOptions & { weights: Tensor }): Tensor;
export function bincount(x: Tensor<BinnedType>, options?: Omit<BincountOptions, 'weights'>): Tensor<'int32'>;
export function bincount(x: Tensor<BinnedType>, options?: BincountOptions): AnyTensor {
  return operation('bincount', () => {
    const { minLength = 0, weights } = checkOptions(options, ['minLength', 'weights']);
    checkDtypeOf(x, 'the input', ['int32', 'int64', 'uint8']);
    checkRank(x, 'the input', 1, '[n]');
    checkOptionalVector(weights, 'the weights', x.numel, x);
    const length = Math.max(checkInteger(minLength, 'minLength', 0), checkCounts(x, 'each value') + 1);
    const bins = zeros([length], { dtype: weights ? 'float32' : 'int32', device: x.device });
    return scatterAdd(bins, 0, to(x, 'int32'), weights ?? 1);
  });
}

/** 0 as often as the first count says, then 1 as often as the second, and so on. */
function runsOf(counts: Tensor<IndexType>): Tensor<'int32'> {
  checkCounts(counts, 'each repeat');
  const ends = cumsum(to(counts, 'int32'), 0);
  const total = ends.numel && item(narrowed(ends, 0, ends.numel - 1, 1));
  const steps = scatterAdd(zeros([total + 1], { dtype: 'int32', device: counts.device }), 0, ends, 1);
  return cumsum(narrowed(steps, 0, 0, total), 0);
}

/**
 * Repeats each slice along `dim` in place: a, a, b, b. Without a dim, `x` counts as flat. A tensor gives each slice its
 * own count, and waits for the GPU.
 */
export function repeatInterleave<D extends DType>(
  x: Tensor<D>,
  repeats: number | Tensor<IndexType>,
  dim?: Nameable<'dim', number>,
): Tensor<D> {
  return shapeOp('repeatInterleave', x, () => {
    const given = unnamed(dim, 'dim');
    const source = given === undefined ? flatten(x) : x;
    const axis = checkRealDim(given ?? 0, source);
    const size = source.size(axis);
    if (!Tensor.is(repeats)) {
      const count = checkInteger(repeats, 'the repeats, unless they are a tensor,', 0);
      const copies = expand(unsqueeze(source, axis + 1), replaced(source.sizes, axis, size, count));
      return reshape(clone(copies), replaced(source.sizes, axis, size * count));
    }
    checkDtypeOf(repeats, 'the repeats', ['int32', 'int64']);
    checkSameDevice(x, repeats);
    if (repeats.ndim > 1 || ![1, size].includes(repeats.numel))
      fail('SHAPE', `expected the repeats to be [${size}], one for each slice, got ${formatShape(repeats.shape)}`);
    return indexSelect(source, axis, runsOf(expand(repeats, [size])));
  });
}
