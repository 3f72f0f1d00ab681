import { noteOverwrite, passThrough, recordMove } from '../autograd/graph.js';
import { arranged, cast, transferred } from '../core/arrange.js';
import { checkChoice, checkDtype, checkTensor } from '../core/checks.js';
import { type Device, resolveDevice } from '../core/device.js';
import { type DType, dtypes, isFloat, type Widened } from '../core/dtype.js';
import { fail, formatShape, named } from '../core/errors.js';
import { broadcastsTo, rowMajor } from '../core/layout.js';
import { copyInto, map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
import { checkNumberFor } from './operands.js';

/** The engine casts a gradient, and moves it to its input's device. */
function recordCopy<D extends DType>(output: Tensor<D>, x: AnyTensor): Tensor<D> {
  return recordMove(output === x ? view(output) : output, [x], passThrough, {});
}

/** Whether the argument of a `to` means a device. */
export function namesDevice(target: unknown): target is Device {
  return typeof target === 'string' && /^(cpu|cuda|gpu)/.test(target);
}

/**
 * Converts to a dtype, or copies to a device. If nothing changes, the result is a view. A float becomes an integer by
 * dropping its fraction.
 */
export function to<D extends DType>(x: AnyTensor, dtype: D): Tensor<NoInfer<Widened<D>>>;
export function to<D extends DType>(x: Tensor<D>, device: Device): Tensor<D>;
export function to(x: AnyTensor, target: DType | Device): AnyTensor {
  return operation('to', () => {
    checkTensor(x, 'the input');
    return recordCopy(namesDevice(target) ? transferred(x, resolveDevice(target)) : cast(x, checkDtype(target)), x);
  });
}

/** A view that is outside the graph. */
export function detach<D extends DType>(x: Tensor<D>): Tensor<D> {
  return operation('detach', () => {
    checkTensor(x, 'the input');
    return view(x);
  });
}

/** A copy in memory of its own, which gradients flow through. */
export function clone<D extends DType>(x: Tensor<D>): Tensor<D> {
  return operation('clone', () => {
    checkTensor(x, 'the input');
    return recordCopy(map('copy', x.dtype, [x]), x);
  });
}

/** The same values with row-major strides. No op needs it. */
export function contiguous<D extends DType>(x: Tensor<D>): Tensor<D> {
  return operation('contiguous', () => {
    checkTensor(x, 'the input');
    return recordCopy(x.layout.isDenseIn(rowMajor(x.ndim)) ? x : arranged(x, x.dtype), x);
  });
}

export function checkWritable(x: AnyTensor, what: string): void {
  if (x.numel > 0 && x.shape.some((size, dim) => size > 1 && x.strides[dim] === 0)) {
    fail('ARGUMENT', `${what} is an expanded view, whose elements share memory; clone() it first`);
  }
}

/**
 * Overwrites `x` in place, converting and broadcasting `source`, and returns `x`. No gradient reaches `source`. If `x` is
 * an op's result, none passes through the overwritten elements either, unless this is called under `noGrad`.
 */
export function assign<D extends DType>(x: Tensor<D>, source: AnyTensor | number): Tensor<D> {
  return operation('assign', () => {
    checkTensor(x, 'the target');
    checkWritable(x, 'the target');
    if (typeof source === 'number') checkNumberFor(source, x.dtype);
    else checkTensor(source, 'the source');
    if (typeof source === 'object' && !broadcastsTo(source.shape, x.shape)) {
      fail('SHAPE', `shape ${formatShape(source.shape)} does not broadcast to ${formatShape(x.shape)}`);
    }
    const apart = (from: AnyTensor) =>
      from.storage.root === x.storage.root ? map('copy', from.dtype, [from]) : transferred(from, x.device);
    copyInto(x, typeof source === 'number' ? source : apart(source));
    noteOverwrite(x, source);
    return x;
  });
}

/** Checks the dtype, and returns the same tensor under a narrower type. */
export function narrowType(x: AnyTensor, expected: DType | 'float'): AnyTensor {
  return named('as', () => {
    checkChoice(expected, 'the dtype', ['float', ...dtypes], 'DTYPE');
    const matches = expected === 'float' ? isFloat(x.dtype) : x.dtype === expected;
    return matches ? x : fail('DTYPE', `expected a ${expected} tensor, got ${x.dtype}; to() converts`);
  });
}
