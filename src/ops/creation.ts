import { setRequiresGrad } from '../autograd/properties.js';
import { cast, narrowed } from '../core/arrange.js';
import {
  checkChoice,
  checkDtype,
  checkFloat,
  checkInteger,
  checkNumber,
  checkOptions,
  checkShape,
  checkTensor,
} from '../core/checks.js';
import { type Device, resolveDevice } from '../core/device.js';
import { type DType, type FloatType, floatTypes, isFloat, isHalf, type Widened } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { checkElement, convertElement, toHostData } from '../core/host-data.js';
import { Layout, product } from '../core/layout.js';
import { sortedOrder } from '../core/lines.js';
import { copyInto, filled, map, sequence } from '../core/map.js';
import { draw } from '../core/random.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor, view } from '../core/tensor.js';
import { checkNumberFor } from './operands.js';

export interface CreateOptions<D extends DType = DType> {
  dtype?: D;
  /** Default `defaultDevice()`. */
  device?: Device;
  requiresGrad?: boolean;
}

export interface TensorOptions<D extends DType = DType> extends CreateOptions<D> {
  /** Reads the data, in row-major order, at this shape. */
  shape?: readonly number[];
}

type Created<D extends DType> = Tensor<NoInfer<Widened<D>>>;
export type NestedData<T> = T | readonly NestedData<T>[];
export type FloatData = NestedData<number | Float32Array | Float64Array>;
export type TensorData = NestedData<number | boolean | bigint | (ArrayBufferView & ArrayLike<number | bigint>)>;

function create<T extends CreateOptions>(
  options: T | undefined,
  make: (dtype: DType | undefined, device: Device) => AnyTensor,
  extra: (keyof T & string)[] = [],
  defaultDevice?: Device,
): never {
  const known: (keyof T & string)[] = ['dtype', 'device', 'requiresGrad', ...extra];
  const { dtype, device = defaultDevice, requiresGrad = false } = checkOptions(options, known);
  const result = make(dtype === undefined ? dtype : checkDtype(dtype), resolveDevice(device));
  if (requiresGrad !== false) setRequiresGrad(result, requiresGrad);
  return result as never;
}

function fromData(data: unknown, shape: unknown, dtype: DType | undefined, device: Device): AnyTensor {
  const host = toHostData(data, dtype);
  const sizes = shape === undefined ? host.shape : checkShape(shape);
  if (product(sizes) !== product(host.shape)) {
    fail('SHAPE', `shape ${formatShape(sizes)} needs ${product(sizes)} elements, got ${product(host.shape)}`);
  }
  const staged = empty(Layout.dense(sizes), isHalf(host.dtype) ? 'float32' : host.dtype, device);
  for (const [index, piece] of host.pieces.entries()) staged.storage.upload(piece, index * piece.byteLength);
  return cast(staged, host.dtype);
}

/**
 * Copies a number, boolean, nested array or typed array. Numbers and `Float64Array` default to float32, booleans to
 * bool, and other typed arrays to their own type. Each value is rounded once, straight to the dtype.
 */
export function tensor<D extends DType>(data: TensorData, options: TensorOptions<D> & { dtype: D }): Created<D>;
export function tensor(data: FloatData, options?: TensorOptions<never>): Tensor;
export function tensor(data: NestedData<boolean>, options?: TensorOptions<never>): Tensor<'bool'>;
export function tensor(data: NestedData<Int32Array>, options?: TensorOptions<never>): Tensor<'int32'>;
export function tensor(data: NestedData<bigint | BigInt64Array>, options?: TensorOptions<never>): Tensor<'int64'>;
export function tensor(
  data: NestedData<Uint8Array | Uint8ClampedArray>,
  options?: TensorOptions<never>,
): Tensor<'uint8'>;
export function tensor(data: FloatData, options?: TensorOptions<FloatType>): Tensor;
export function tensor(data: TensorData, options?: TensorOptions): AnyTensor;
export function tensor(data: TensorData, options?: TensorOptions): AnyTensor {
  return operation('tensor', () =>
    create(options, (dtype, device) => fromData(data, options?.shape, dtype, device), ['shape']),
  );
}

function constant(name: string, shape: unknown, value: number | boolean | bigint, options?: CreateOptions): never {
  return operation(name, () =>
    create(options, (dtype = 'float32', device) => {
      const layout = Layout.dense(checkShape(shape));
      const element = convertElement(checkElement(value), dtype);
      // A bigint may hold more than the kernel's constant can.
      return filled(
        layout,
        dtype,
        device,
        typeof element === 'bigint' ? fromData(element, [], dtype, device) : element,
      );
    }),
  );
}

/** All 0, in float32 by default. */
export function zeros<D extends DType = FloatType>(shape: readonly number[], options?: CreateOptions<D>): Created<D> {
  return constant('zeros', shape, 0, options);
}

/** All 1, in float32 by default. */
export function ones<D extends DType = FloatType>(shape: readonly number[], options?: CreateOptions<D>): Created<D> {
  return constant('ones', shape, 1, options);
}

/** Float32 unless `dtype` says otherwise. */
export function full<D extends DType = FloatType>(
  shape: readonly number[],
  value: number | boolean | bigint,
  options?: CreateOptions<D>,
): Created<D> {
  return constant('full', shape, value, options);
}

function constantLike(name: string, value: number) {
  return <Like extends DType, D extends DType = Like>(x: Tensor<Like>, options?: CreateOptions<D>): Created<D> =>
    operation(name, () => {
      checkTensor(x, 'the input');
      return create(
        options,
        (dtype = x.dtype, device) => filled(x.layout.compacted(), dtype, device, value),
        [],
        x.device,
      );
    });
}

/** Zeros with `x`'s shape and order, and by default its dtype and device. */
export const zerosLike = constantLike('zerosLike', 0);
/** Ones with `x`'s shape and order, and by default its dtype and device. */
export const onesLike = constantLike('onesLike', 1);

function random(name: string, kind: 'uniform' | 'normal') {
  return (shape: readonly number[], options?: CreateOptions<FloatType>): Tensor =>
    operation(name, () =>
      create(options, (dtype = 'float32', device) =>
        draw(kind, Layout.dense(checkShape(shape)), checkChoice(dtype, 'the dtype', floatTypes, 'DTYPE'), device),
      ),
    );
}

/** Uniform in [0, 1). */
export const rand = random('rand', 'uniform');
/** Normal, with mean 0 and variance 1. */
export const randn = random('randn', 'normal');

const significantBits = { float16: 11, bfloat16: 8, float32: 24 };

function checkHoldsWholeNumber(dtype: DType, value: number): void {
  checkNumberFor(value, dtype);
  if (isFloat(dtype) && Math.abs(value) > 2 ** significantBits[dtype]) {
    fail('ARGUMENT', `${dtype} holds whole numbers only up to ${2 ** significantBits[dtype]}, not ${value}; use int32`);
  }
}

/** The numbers 0 to n - 1 in random order, as int32 by default. */
export function randperm<D extends DType = 'int32'>(n: number, options?: CreateOptions<D>): Created<D> {
  return operation('randperm', () =>
    create(options, (dtype = 'int32', device) => {
      const layout = Layout.dense([checkInteger(n, 'n', 0, 2 ** 31 - 1, 'SHAPE')]);
      checkHoldsWholeNumber(dtype, Math.max(n - 1, 0));
      return cast(sortedOrder(draw('bits', layout, 'int32', device), 0, false), dtype);
    }),
  );
}

/** `start`, `start + step` and so on, up to but not including `stop`. Float32 by default. */
export function arange<D extends DType = FloatType>(
  start: number,
  stop: number,
  options?: CreateOptions<D> & { step?: number },
): Created<D> {
  const make = (dtype: DType = 'float32', device: Device): AnyTensor => {
    const step = checkNumber(options?.step ?? 1, 'step');
    if (step === 0) fail('ARGUMENT', 'expected a step other than 0');
    const count = Math.max(0, Math.ceil((checkNumber(stop, 'stop') - checkNumber(start, 'start')) / step));
    if (count > 0)
      for (const index of [0, Math.min(1, count - 1), count - 1]) checkNumberFor(start + index * step, dtype);
    return sequence(count, dtype, device, start, step);
  };
  return operation('arange', () => create(options, make, ['step']));
}

/** `count` evenly spaced numbers from `start` to `stop`, both included. Float32 by default. */
export function linspace(start: number, stop: number, count: number, options?: CreateOptions<FloatType>): Tensor {
  return operation('linspace', () =>
    create(options, (dtype = 'float32', device) => {
      const span = checkNumber(stop, 'stop') - checkNumber(start, 'start');
      const steps = checkInteger(count, 'the count', 0, undefined, 'SHAPE') - 1;
      const output = sequence(
        count,
        checkChoice(dtype, 'the dtype', floatTypes, 'DTYPE'),
        device,
        start,
        span / (steps || 1),
      );
      // Steps that are rounded would miss it.
      if (steps > 0) copyInto(narrowed(output, 0, steps, 1), stop);
      return output;
    }),
  );
}

/** Ones on the diagonal and zeros elsewhere. Square and float32 by default. */
export function eye<D extends DType = FloatType>(rows: number, options?: CreateOptions<D>): Created<D>;
export function eye<D extends DType = FloatType>(rows: number, columns: number, options?: CreateOptions<D>): Created<D>;
export function eye(rows: number, second?: number | CreateOptions, third?: CreateOptions): AnyTensor {
  const [columns, options] = typeof second === 'number' ? [second, third] : [rows, second];
  return operation('eye', () =>
    create(options, (dtype = 'float32', device) => {
      const output = filled(Layout.dense(checkShape([rows, columns])), dtype, device, 0);
      copyInto(view(output, new Layout([Math.min(rows, columns)], [columns + 1])), 1);
      return output;
    }),
  );
}

/** Whole numbers from `low` up to but not including `high`, which span at most 2³², as int32 by default. */
export function randint<D extends DType = 'int32'>(
  low: number,
  high: number,
  shape: readonly number[],
  options?: CreateOptions<D>,
): Created<D> {
  return operation('randint', () =>
    create(options, (dtype = 'int32', device) => {
      checkInteger(high, 'high', checkInteger(low, 'low') + 1, low + 2 ** 32);
      for (const value of [low, high - 1]) checkHoldsWholeNumber(dtype, value);
      const layout = Layout.dense(checkShape(shape));
      const [upper, lower] = [draw('bits', layout, 'int32', device), draw('bits', layout, 'int32', device)];
      // With 64 bits, the remainder favours no value by more than a part in 2^32.
      const word = map('add', 'int64', [map('mul', 'int64', [upper, 2 ** 32]), lower]);
      return cast(map('add', 'int64', [map('remainder', 'int64', [word, high - low]), low]), dtype);
    }),
  );
}

/** 1 with the chance that each element gives, and 0 otherwise, in the same dtype. */
export function bernoulli(chances: Tensor): Tensor {
  return operation('bernoulli', () => {
    checkFloat(chances, 'the chances');
    return map('lt', chances.dtype, [draw('uniform', Layout.dense(chances.sizes), 'float32', chances.device), chances]);
  });
}
