// Every rank calls these in the same order. Their results are new tensors, outside the graph.
import { checkChoice, checkInteger, checkNumeric, checkOptions, checkTensor } from '../core/checks.js';
import { type DType, type FloatType, isFloat, type NumericType, type Promoted, type Widened } from '../core/dtype.js';
import { formatShape } from '../core/errors.js';
import { Layout, product } from '../core/layout.js';
import { filled, map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
import { max, min } from '../ops/reductions.js';
import { communicate, gatherIntegers, gatherJson, gatherRows } from './exchange.js';
import { requireWorld } from './world.js';

const reduceOps = ['sum', 'mean', 'min', 'max'] as const;

const describeTensor = (x: AnyTensor): string => `${x.dtype} ${formatShape(x.shape)}`;

function rowMajorCopy<D extends DType>(x: AnyTensor, dtype: D): Tensor<D> {
  return filled(Layout.dense(x.shape), dtype, x.device, x);
}

/** Returns once every rank has called it. It does not wait for GPUs. */
export function barrier(): void {
  operation('dist.barrier', () => void gatherIntegers('dist.barrier', new Int32Array(0)));
}

/**
 * Combines the ranks' tensors element by element, by 'sum' unless `op` says otherwise. Every rank gets the same bits.
 * Floats are added in float32, which is also the dtype of a sum of halves.
 */
export function allReduce<D extends NumericType>(x: Tensor<D>, options?: { op?: 'sum' }): Tensor<Promoted<D>>;
export function allReduce(x: Tensor<NumericType>, options: { op: 'mean' }): Tensor;
export function allReduce<D extends NumericType>(x: Tensor<D>, options: { op: 'min' | 'max' }): Tensor<Widened<D>>;
export function allReduce(x: Tensor<FloatType>, options?: { op?: (typeof reduceOps)[number] }): Tensor;
export function allReduce(x: Tensor<NumericType>, options?: { op?: (typeof reduceOps)[number] }): AnyTensor {
  return operation('dist.allReduce', () => {
    checkNumeric(x, 'the tensor');
    const op = checkChoice(checkOptions(options, ['op']).op ?? 'sum', 'op', reduceOps);
    const label = `dist.allReduce (${op}) of ${describeTensor(x)}`;
    if (op === 'min' || op === 'max') {
      // Neither MPI nor NCCL says what becomes of a NaN, so each rank compares for itself.
      const extremes = (op === 'min' ? min : max)(gatherRows(label, x).rows, { dim: 0 });
      return view(extremes, Layout.dense(x.shape));
    }
    const { worldSize } = requireWorld();
    const total = rowMajorCopy(x, isFloat(x.dtype) || op === 'mean' ? 'float32' : 'int32');
    communicate({ kind: 'sum', label }, total);
    return op === 'sum' ? total : map('div', isFloat(x.dtype) ? x.dtype : 'float32', [total, worldSize]);
  });
}

/** Every rank's tensor, by rank. Their shapes may differ, but not their dtypes. */
export function allGather<D extends DType>(x: Tensor<D>): Tensor<D>[] {
  return operation('dist.allGather', () => {
    checkTensor(x, 'the tensor');
    const label = `dist.allGather of ${x.dtype}`;
    const shapes = gatherJson(label, x.shape);
    const length = Math.max(...shapes.map(product));
    const { rows } = gatherRows(label, x, { length });
    return shapes.map((shape, rank) => view(rows, Layout.dense(shape), rank * length));
  });
}

/** The tensor of rank `root`. Every rank gives one of the same shape and dtype. */
export function broadcast<D extends DType>(x: Tensor<D>, root: number): Tensor<D> {
  return operation('dist.broadcast', () => {
    checkTensor(x, 'the tensor');
    checkInteger(root, 'the root', 0, requireWorld().worldSize - 1);
    const result = rowMajorCopy(x, x.dtype);
    communicate({ kind: 'broadcast', label: `dist.broadcast of ${describeTensor(x)} from rank ${root}`, root }, result);
    return result;
  });
}
