// Indexing by tensors, with NumPy's rules. The indexed dims are merged into one, which one gather or scatter then walks.
import { expanded, reshapeNoGrad } from '../core/arrange.js';
import {
  checkArray,
  checkBoolean,
  checkBroadcastsTo,
  checkDtypeOf,
  checkOptions,
  checkSameDevice,
  checkShapeOf,
  checkTensor,
} from '../core/checks.js';
import { type DType, type IndexType, isFloat, type Widened } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { gatherNoGrad } from '../core/index-kernels.js';
import { product, replaced, rowMajor, type Shape } from '../core/layout.js';
import { map, scalar, sequence } from '../core/map.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { maskedFill } from './binary.js';
import { flatNonzero, indexSelect, scatter, scatterAdd } from './indexing.js';
import { checkFillFor, type Operand } from './operands.js';
import { expand, permute, reshape, shapeOp } from './views.js';

/** For each leading dim: positions, a mask that covers as many dims as it has, or `null` for the whole dim. */
export type Indices = readonly (Tensor<IndexType | 'bool'> | null)[];

interface Entry {
  picks: AnyTensor;
  dims: readonly number[];
}

function checkIndices(x: AnyTensor, indices: Indices): Entry[] {
  checkArray(indices, 'the indices');
  const entries: Entry[] = [];
  let dim = 0;
  for (const [position, picks] of indices.entries()) {
    if (picks !== null) checkDtypeOf(picks, `index ${position}, unless it is null,`, ['int32', 'int64', 'bool']);
    const span = picks?.dtype === 'bool' ? picks.ndim : 1;
    if (dim + span > x.ndim) fail('SHAPE', `the indices cover more dims than shape ${formatShape(x.shape)} has`);
    if (picks !== null) {
      checkSameDevice(x, picks);
      if (picks.dtype === 'bool') checkShapeOf(picks, `the mask at dim ${dim}`, x.sizes.slice(dim, dim + span));
      entries.push({ picks, dims: rowMajor(x.ndim).slice(dim, dim + span) });
    }
    dim += span;
  }
  return entries;
}

/** One that is out of range stays as it is, for the error to name. */
function countedFromFront(picks: AnyTensor, size: number): AnyTensor {
  const isFromEnd = map('logicalAnd', 'bool', [map('lt', 'bool', [picks, 0]), map('le', 'bool', [-size, picks])]);
  return map('where', picks.dtype, [isFromEnd, map('add', picks.dtype, [picks, size]), picks]);
}

/** The row-major positions within the indexed dims. */
function flatPositions(x: AnyTensor, entries: readonly Entry[]): AnyTensor {
  let positions: AnyTensor = scalar(0, 'int32', x.device);
  for (const { picks, dims } of entries) {
    const size = product(dims.map((dim) => x.size(dim)));
    const along = picks.dtype === 'bool' ? flatNonzero(picks) : countedFromFront(picks, size);
    if (entries.length === 1) return along;
    // Merged, a position past the end of its dim would pass for one in the next row. This gather refuses it.
    const checked = gatherNoGrad(sequence(size, 'int32', x.device), 0, reshapeNoGrad(along, [along.numel]));
    positions = map('add', 'int64', [map('mul', 'int64', [positions, size]), reshapeNoGrad(checked, along.sizes)]);
  }
  return positions;
}

interface Selection<D extends DType> {
  /** The dims of `x` as `table` has them. */
  order: number[];
  /** `x`, with the indexed dims merged into `dim`. */
  table: Tensor<D>;
  dim: number;
  positions: Tensor<IndexType>;
  shape: Shape;
}

function selectionOf<D extends DType>(x: Tensor<D>, entries: readonly Entry[]): Selection<D> {
  const indexed = entries.flatMap(({ dims }) => dims);
  const others = rowMajor(x.ndim).filter((dim) => !indexed.includes(dim));
  const first = indexed[0] ?? 0;
  const dim = indexed.every((each, place) => each === first + place) ? first : 0;
  const order = others.toSpliced(dim, 0, ...indexed);
  const sizesOf = (dims: readonly number[]): number[] => dims.map((each) => x.size(each));
  const table = reshape(permute(x, order), sizesOf(others).toSpliced(dim, 0, product(sizesOf(indexed))));
  const picked = flatPositions(x, entries);
  const positions = reshapeNoGrad(picked, [picked.numel]) as Tensor<IndexType>;
  return { order, table, dim, positions, shape: replaced(table.sizes, dim, ...picked.sizes) };
}

/**
 * `x[mask]` is `index(x, [mask])`, and `x[b, :, labels]` is `index(x, [b, null, labels])`. The index tensors broadcast,
 * and their shape takes the place of their dims or, if a `null` parts those, comes first. Negative positions count from
 * the end. A mask waits for the GPU.
 */
export function index<D extends DType>(x: Tensor<D>, indices: Indices): Tensor<D> {
  return shapeOp('index', x, () => {
    const { table, dim, positions, shape } = selectionOf(x, checkIndices(x, indices));
    return reshape(indexSelect(table, dim, positions), shape);
  });
}

export interface IndexPutOptions {
  /** Adds the values, also those of repeated indices. Otherwise the last of them wins. */
  accumulate?: boolean;
}

/**
 * A copy of `x` with `values`, which broadcast, at the elements that `index` would give. A mask waits for the GPU, unless
 * it is the only index and a number replaces what it selects.
 */
export function indexPut<D extends DType>(
  x: Tensor<D>,
  indices: Indices,
  values: Operand<NoInfer<Widened<D>>>,
  options?: IndexPutOptions,
): Tensor<D> {
  return shapeOp('indexPut', x, () => {
    const { accumulate = false } = checkOptions(options, ['accumulate']);
    if (checkBoolean(accumulate, 'accumulate') && !isFloat(x.dtype) && x.dtype !== 'int32')
      fail('DTYPE', `accumulate needs floats or int32, got ${x.dtype}`);
    if (typeof values === 'number') checkFillFor(values, 'the value', x.dtype);
    else checkTensor(values, 'the values, unless they are a number,');
    checkSameDevice(x, values);
    const entries = checkIndices(x, indices);
    const only = entries.length === 1 ? entries[0] : undefined;
    if (only?.picks.dtype === 'bool' && typeof values === 'number' && !accumulate) {
      const spread = x.sizes.map((size, dim) => (only.dims.includes(dim) ? size : 1));
      return maskedFill(x, reshapeNoGrad(only.picks as Tensor<'bool'>, spread), values);
    }

    const { order, table, dim, positions, shape } = selectionOf(x, entries);
    const slices = replaced(table.sizes, dim, positions.numel);
    const places = expanded(reshapeNoGrad(positions, slices.slice(dim).fill(1, 1)), slices);
    if (typeof values !== 'number') checkBroadcastsTo(values, 'the values', shape);
    const source = typeof values === 'number' ? values : reshape(expand(values, shape), slices);
    const put = (accumulate ? scatterAdd : scatter) as typeof scatter;
    const result = put(table, dim, places, source);
    const restored = order.map((_, each) => order.indexOf(each));
    return permute(
      reshape(
        result,
        order.map((each) => x.size(each)),
      ),
      restored,
    ) as Tensor<D>;
  });
}
