import * as hc from 'halfcore';
import { build, Nd, range } from '../reference/array.ts';
import { isFloat } from '../reference/rounding.ts';
import { shapes } from '../reference/shape.ts';

export type AnyTensor = hc.Tensor<hc.DType>;

export const VIEWS = ['strided', 'offset', 'transposed', 'channelsLast'] as const;
export type Layout = 'contiguous' | 'swapped' | (typeof VIEWS)[number];

function upload({ shape, data }: Nd, dtype: string): AnyTensor {
  if (isFloat(dtype)) return hc.tensor(data, { shape, dtype });
  if (dtype === 'int64') return hc.tensor(BigInt64Array.from(data, BigInt), { shape });
  return hc.tensor(dtype === 'int32' ? Int32Array.from(data) : Uint8Array.from(data), { shape, dtype });
}

function storageOrder(layout: Layout, rank: number): number[] {
  const dims = range(rank);
  if (layout === 'transposed') return dims.toReversed();
  if (rank < 2) return dims;
  return layout === 'swapped' ? [...dims.slice(0, -2), rank - 1, rank - 2] : [0, ...dims.slice(2), 1];
}

/** A tensor of these values, laid out on the host. What a view skips is NaN, so that reading it shows. */
export function toTensor(array: Nd, dtype: string, layout: Layout = 'contiguous'): AnyTensor {
  const { shape, data } = array;
  const gap = isFloat(dtype) ? NaN : 1;
  if (layout === 'contiguous') return upload(array, dtype);
  if (layout === 'offset') {
    const stored = upload(new Nd([data.length + 2], [gap, ...data, gap]), dtype);
    return stored.slice(0, 1, data.length + 1).reshape(shape);
  }
  if (layout === 'strided') {
    // Every other element of the last dim, and all but the first of the rest.
    const steps = shape.map((_, dim) => (dim === shape.length - 1 ? 2 : 1));
    const padded = shape.map((size, dim) => 1 + size * steps[dim]);
    const stored = build(padded, (index) => {
      const source = index.map((i, dim) => (i - 1) / steps[dim]);
      return source.every((i) => i >= 0 && Number.isInteger(i)) ? array.at(source) : gap;
    });
    return steps.reduce((view, step, dim) => view.slice(dim, 1, padded[dim], step), upload(stored, dtype));
  }
  const order = storageOrder(layout, shape.length);
  return upload(shapes.permute(array, order), dtype).permute(order.map((_, dim) => order.indexOf(dim)));
}

export const values = (tensor: AnyTensor): number[] => Array.from(tensor.data(), Number);

export const toNd = (tensor: AnyTensor) => new Nd([...tensor.shape], values(tensor));

/** A leaf that shares the tensor's storage and layout, and wants a gradient. */
export function leaf(tensor: AnyTensor): hc.Tensor {
  const result = tensor.detach();
  result.requiresGrad = true;
  return result;
}

export const float16 = (data: unknown, options = {}) => hc.tensor(data, { dtype: 'float16', ...options });
export const int32 = (data: unknown, options = {}) => hc.tensor(data, { dtype: 'int32', ...options });
export const variable = (data: unknown, dtype = 'float32') => hc.tensor(data, { dtype, requiresGrad: true });
export const parameter = (data: unknown, dtype = 'float32') => hc.nn.parameter(hc.tensor(data, { dtype }));
