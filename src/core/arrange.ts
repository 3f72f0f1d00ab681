// Gives kernels their operands in the dtype and order that they need. No autograd. Each function returns its input
// itself when that already serves, so a public op must not hand the result on as its own.
import { context, within } from '../context.js';
import type { Storage } from '../launch/storage.js';
import type { Device } from './device.js';
import { type DType, dtypes, sizeOf } from './dtype.js';
import { onHost } from './host-state.js';
import { at, Layout, type Order, replaced, rowMajor, type Shape } from './layout.js';
import { filled, map } from './map.js';
import { type AnyTensor, empty, type Tensor, tensorOn, view } from './tensor.js';

const vectorBytes = 16;
const transferBytes = 2 ** 26;

export function isAligned(x: AnyTensor): boolean {
  return (x.offset * sizeOf(x.dtype)) % vectorBytes === 0;
}

export function cast<D extends DType>(x: AnyTensor, dtype: D): Tensor<D> {
  return x.dtype === dtype ? (x as Tensor<D>) : map('copy', dtype, [x]);
}

function isArranged<D extends DType>(x: AnyTensor, dtype: D, order: Order): x is Tensor<D> {
  return x.dtype === dtype && x.layout.isDenseIn(order) && isAligned(x);
}

/** Dense in `order`, aligned, and of `dtype`. */
export function arranged<D extends DType>(x: AnyTensor, dtype: D, order: Order = rowMajor(x.ndim)): Tensor<D> {
  return isArranged(x, dtype, order) ? x : filled(Layout.dense(x.sizes, order), dtype, x.device, x);
}

/** As `arranged`, but a parameter's copy is cached until the parameter is next written, or its device runs short. */
export function arrangedWeight<D extends DType>(x: AnyTensor, dtype: D, order: Order): Tensor<D> {
  const { storage } = x;
  if (!storage.isWeight || isArranged(x, dtype, order)) return arranged(x, dtype, order);
  // The key lists dims in memory order, so that a weight and its transpose share one copy.
  const key = [dtypes.indexOf(dtype), x.offset];
  for (const dim of order) if (x.sizes[dim] !== 1) key.push(at(x.sizes, dim), at(x.layout.strides, dim));
  // A recording must see it made, so it has a cache of its own.
  const { recorder } = context;
  const cached = recorder ? recorder.findCopy(storage, key) : storage.findCopy(key, x.numel * sizeOf(dtype));
  if (cached !== undefined) return tensorOn(cached, Layout.dense(x.sizes, order), dtype);
  // The copy outlives any checkpoint that is open, so it is made outside them.
  const copy = within({ tapes: [] }, () => arranged(x, dtype, order));
  if (recorder) recorder.keepCopy(storage, key, copy.storage);
  else storage.keepCopy(key, copy.storage);
  return copy;
}

/** An optional per-channel vector, as kernels take it. */
export function floatVector(x: AnyTensor | undefined): Tensor | undefined {
  return x && arrangedWeight(x, 'float32', rowMajor(1));
}

/** Always a new tensor object: a view where strides allow, or else a copy. */
export function reshapeNoGrad<D extends DType>(x: Tensor<D>, shape: Shape): Tensor<D> {
  const layout = x.layout.reshaped(shape);
  return layout === undefined ? view(arranged(x, x.dtype), Layout.dense(shape)) : view(x, layout);
}

export function permuted<D extends DType>(x: Tensor<D>, dims: Order): Tensor<D> {
  const pick = (values: readonly number[]): number[] => dims.map((dim) => at(values, dim));
  return view(x, new Layout(pick(x.sizes), pick(x.layout.strides)));
}

export function expanded<D extends DType>(x: Tensor<D>, shape: Shape): Tensor<D> {
  return view(x, new Layout([...shape], x.layout.stridesFor(shape)));
}

/** `length` elements along `dim`, from `start`, each `step` apart. */
export function narrowed<D extends DType>(
  x: Tensor<D>,
  dim: number,
  start: number,
  length: number,
  step = 1,
): Tensor<D> {
  const stride = at(x.layout.strides, dim);
  const layout = new Layout(
    replaced(x.sizes, dim, length),
    replaced(x.layout.strides, dim, length > 1 ? stride * step : stride),
  );
  return view(x, layout, layout.numel === 0 ? 0 : x.offset + start * stride);
}

const transferFrom =
  (byteOffset: number) =>
  (storages: readonly Storage[]): void => {
    const [source, target] = storages as [Storage, Storage];
    const staging = new Uint8Array(Math.min(target.bytes, transferBytes));
    for (let done = 0; done < target.bytes; done += transferBytes) {
      const part = staging.subarray(0, target.bytes - done);
      source.download(part, byteOffset + done);
      target.upload(part, done);
    }
  };

export function transferred<D extends DType>(x: Tensor<D>, device: Device): Tensor<D> {
  if (x.device === device) return x;
  const source = x.layout.isDense ? x : map('copy', x.dtype, [x]);
  const target = empty(source.layout, x.dtype, device);
  const byteOffset = source.offset * sizeOf(x.dtype);
  const work = { label: `a copy from byte ${byteOffset}`, reads: [source.storage], writes: [target.storage] };
  if (x.numel > 0) onHost(work, transferFrom(byteOffset));
  return target;
}
