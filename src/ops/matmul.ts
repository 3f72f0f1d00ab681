import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { arrangedWeight, expanded, floatVector, permuted, reshapeNoGrad } from '../core/arrange.js';
import { checkFloat, checkOptionalVector, checkOptions, checkRank, checkSameDevice } from '../core/checks.js';
import type { FloatType } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { at, broadcastShapes, Layout, product, rowMajor, withDimLast } from '../core/layout.js';
import { filled } from '../core/map.js';
import { productDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import type { StorageView } from '../launch/description.js';
import { noEpilogue } from '../launch/families.js';
import { keepingCopies, launch, withStrides } from '../launch/launch.js';
import { reshape, squeeze, transpose, unsqueeze } from './views.js';

const swapped = (x: Tensor): Tensor => permuted(x, withDimLast(x.ndim, x.ndim - 2));

/** The row and column strides of x's matrices, if a kernel can walk them: one is 1, and the other positive. */
function matrixStrides({ layout: { shape, strides } }: Tensor): [number, number] | undefined {
  const last = shape.length - 1;
  const rows = at(shape, last - 1);
  const columns = at(shape, last);
  const down = at(strides, last - 1);
  const across = at(strides, last);
  if ((across === 1 || columns === 1) && (down > 0 || rows === 1)) return [rows === 1 ? columns : down, 1];
  if ((down === 1 || rows === 1) && across > 0) return [1, across];
  return undefined;
}

/** `x` in `dtype`, copied only if it must be. A cast keeps a transposed view transposed. */
function prepared(x: Tensor, dtype: FloatType): Tensor {
  const strides = matrixStrides(x);
  if (x.dtype === dtype && strides !== undefined) return x;
  const isTransposed = strides !== undefined && strides[1] !== 1;
  return arrangedWeight(x, dtype, isTransposed ? withDimLast(x.ndim, x.ndim - 2) : rowMajor(x.ndim));
}

/** A prepared operand as [batch, rows, columns]. That copies only a batch that is broadcast in part. */
function batched(x: Tensor, batchShape: readonly number[]): StorageView {
  const matrix = x.sizes.slice(-2);
  const flat =
    x.ndim === 2 ? x : reshapeNoGrad(expanded(x, [...batchShape, ...matrix]), [product(batchShape), ...matrix]);
  const batchStride = flat.ndim === 2 || flat.sizes[0] === 1 ? 0 : at(flat.layout.strides, 0);
  return withStrides(flat, [batchStride, ...(matrixStrides(flat) ?? [])]);
}

function multiply(a: Tensor, b: Tensor, dtype: FloatType, bias?: Tensor, reuseB = false): Tensor {
  const batchShape = broadcastShapes(a.sizes.slice(0, -2), b.sizes.slice(0, -2));
  const [m, n, k] = [a.size(-2), b.size(-1), a.size(-1)];
  const layout = Layout.dense([...batchShape, m, n]);
  if (layout.numel === 0 || k === 0) return filled(layout, dtype, a.device, bias ?? 0);
  const [left, right] = [batched(a, batchShape), batched(b, batchShape)];
  const out = empty(layout, dtype, a.device);
  launch(
    'matmul',
    { batch: product(batchShape), m, n, k, epilogue: noEpilogue },
    { a: left, b: reuseB ? keepingCopies(right) : right, bias, out },
  );
  return out;
}

interface Saved {
  a: Tensor | undefined;
  b: Tensor | undefined;
  /** Whether each operand is a transposed view, whose gradient is best made the same way. */
  transposed: readonly boolean[];
}

const matmulRule: Rule<Saved> = (gradient, { a, b, transposed }, [forA, forB, forBias]) => {
  const upstream = prepared(gradient, gradient.dtype);
  const gradientOf = (want: Want, left: Tensor, right: Tensor, isTransposed?: boolean): Tensor => {
    const isSummed = product(want.shape.slice(0, -2)) !== product(gradient.sizes.slice(0, -2));
    const dtype = isSummed || want.dtype !== gradient.dtype ? 'float32' : want.dtype;
    return isTransposed ? swapped(multiply(swapped(right), swapped(left), dtype)) : multiply(left, right, dtype);
  };
  return [
    forA && b && gradientOf(forA, upstream, swapped(b), transposed[0]),
    forB && a && gradientOf(forB, swapped(a), upstream, transposed[1]),
    forBias && upstream,
  ];
};

function recordProduct(a: Tensor, b: Tensor, bias?: Tensor): Tensor {
  if (a.ndim > 2 && b.ndim === 2) {
    // One tall product is faster than many, and sums b's gradient in its accumulators.
    const leading = a.sizes.slice(0, -1);
    return reshape(recordProduct(reshape(a, [product(leading), a.size(-1)]), b, bias), [...leading, b.size(1)]);
  }
  const dtype = productDtype(a, b, bias);
  const [left, right] = [prepared(a, dtype), prepared(b, dtype)];
  const output = multiply(
    left,
    right,
    dtype,
    floatVector(bias),
    b.ndim === 2 && right.storage.isWeight && !needsGrad(b),
  );
  return record(output, [a, b, bias], matmulRule, {
    a: needsGrad(b) ? left : undefined,
    b: needsGrad(a) ? right : undefined,
    transposed: [left, right].map((x) => matrixStrides(x)?.[1] !== 1),
  });
}

/** Batched, with broadcasting. A 1-d operand is a row on the left, or a column on the right. Transposes cost no copy. */
export function matmul(a: Tensor, b: Tensor): Tensor {
  return operation('matmul', () => {
    checkFloat(a, 'the first operand');
    checkFloat(b, 'the second operand');
    checkSameDevice(a, b);
    const batchesFit = a.sizes
      .slice(0, -2)
      .every((size, dim) => [size, 1].includes(b.sizes[dim + b.ndim - a.ndim] ?? 1) || size === 1);
    if (a.ndim === 0 || b.ndim === 0 || a.size(-1) !== b.size(Math.max(b.ndim - 2, 0)) || !batchesFit) {
      fail('SHAPE', `expected [..., m, k] and [..., k, n], got ${formatShape(a.shape)} and ${formatShape(b.shape)}`);
    }
    const output = recordProduct(a.ndim === 1 ? unsqueeze(a, 0) : a, b.ndim === 1 ? unsqueeze(b, 1) : b);
    const withoutRow = a.ndim === 1 ? squeeze(output, -2) : output;
    return b.ndim === 1 ? squeeze(withoutRow, -1) : withoutRow;
  });
}

/** `x · weightᵀ + bias`, for x of [..., in] and a weight of [out, in]. */
export function linear(x: Tensor, weight: Tensor, options?: { bias?: Tensor }): Tensor {
  return operation('linear', () => {
    const { bias } = checkOptions(options, ['bias']);
    checkFloat(x, 'the input');
    checkFloat(weight, 'the weight');
    checkRank(weight, 'the weight', 2, '[out, in]');
    checkSameDevice(x, weight);
    if (x.sizes.at(-1) !== weight.size(1)) {
      const expected = `[..., ${weight.size(1)}] for a weight of ${formatShape(weight.shape)}`;
      fail('SHAPE', `expected an input of ${expected}, got ${formatShape(x.shape)}`);
    }
    checkOptionalVector(bias, 'the bias', weight.size(0), x);
    const output = recordProduct(x.ndim === 1 ? unsqueeze(x, 0) : x, transpose(weight, 0, 1), bias);
    return x.ndim === 1 ? squeeze(output, 0) : output;
  });
}
