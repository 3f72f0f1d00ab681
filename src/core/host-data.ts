// Turns what users pass to `tensor` into a typed array that can be uploaded.
import type { HostArray } from '../native/binding.js';
import { type DType, integerRange, isFloat, isHalf, roundToOdd } from './dtype.js';
import { describe, fail, formatShape } from './errors.js';
import { maxRank, product, type Shape } from './layout.js';

type Element = number | boolean | bigint;
type TypedArray = ArrayBufferView & ArrayLike<number | bigint>;

export interface HostData {
  shape: Shape;
  dtype: DType;
  /** The elements, in order. Float32 for a half dtype, ready to be rounded there. */
  pieces: readonly HostArray[];
}

const dtypeOfArray: Readonly<Record<string, DType>> = {
  Float16Array: 'float16',
  Float32Array: 'float32',
  Float64Array: 'float32',
  Int32Array: 'int32',
  BigInt64Array: 'int64',
  Uint8Array: 'uint8',
  Uint8ClampedArray: 'uint8',
};

function isTypedArray(value: unknown): value is TypedArray {
  return ArrayBuffer.isView(value) && 'length' in value;
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || isTypedArray(value);
}

function kindOf(array: TypedArray): string {
  return (array as unknown as Float32Array)[Symbol.toStringTag];
}

export function allocateHost(dtype: DType, count: number): HostArray {
  try {
    if (isFloat(dtype)) return new Float32Array(count);
    if (dtype === 'int32') return new Int32Array(count);
    return dtype === 'int64' ? new BigInt64Array(count) : new Uint8Array(count);
  } catch {
    return fail('OUT_OF_MEMORY', `JavaScript cannot make a typed array of ${count} ${dtype} elements`);
  }
}

/** Follows first elements down, to the shape and the dtype that they suggest. */
function survey(data: unknown): { shape: number[]; suggested: DType | undefined; source: string } {
  const shape: number[] = [];
  let level = data;
  while (Array.isArray(level)) {
    if (shape.push(level.length) > maxRank) fail('SHAPE', `the data is nested over ${maxRank} deep, or is cyclic`);
    level = level[0];
  }
  if (isTypedArray(level)) {
    checkAttached(level);
    return { shape: [...shape, level.length], suggested: dtypeOfArray[kindOf(level)], source: kindOf(level) };
  }
  const suggested = typeof level === 'boolean' ? 'bool' : typeof level === 'bigint' ? 'int64' : 'float32';
  return { shape, suggested, source: typeof level };
}

function checkAttached(array: TypedArray): void {
  try {
    if (array.length === 0) new Uint8Array(array.buffer, 0, 0);
  } catch {
    fail('ARGUMENT', `the ${kindOf(array)}'s buffer is detached`);
  }
}

/** The value to store for one element. An integer dtype drops the fraction, and refuses what it cannot hold. */
export function convertElement(value: Element, dtype: DType): number | bigint {
  if (isFloat(dtype)) return isHalf(dtype) ? roundToOdd(Number(value)) : Number(value);
  if (dtype === 'bool') return Number(value) === 0 ? 0 : 1;
  if (dtype === 'int64' && typeof value === 'bigint' && BigInt.asIntN(64, value) === value) return value;
  const whole = Math.trunc(Number(value));
  const [low, high] = integerRange(dtype);
  if (!(whole >= low && whole <= high)) fail('ARGUMENT', `${describe(value)} does not fit ${dtype}`);
  return dtype === 'int64' ? BigInt(whole) : whole;
}

export function checkElement(value: unknown): Element {
  if (typeof value === 'number' || typeof value === 'boolean' || typeof value === 'bigint') return value;
  if (isList(value)) fail('SHAPE', `the data is ragged: expected a number, got ${describe(value)}`);
  return fail('ARGUMENT', `expected a number, a boolean, or arrays of them, got ${describe(value)}`);
}

/** With `onlyKind`, the dtype was taken from the first element, and would change an element of another kind. */
function flatten(data: unknown, shape: Shape, dtype: DType, onlyKind?: string): HostArray {
  const values = allocateHost(dtype, product(shape));
  let next = 0;
  const visit = (level: unknown, depth: number): void => {
    if (depth === shape.length) {
      values[next++] = convertElement(checkElement(level), dtype) as never;
      if (onlyKind !== undefined && typeof level !== onlyKind) {
        fail('DTYPE', `the data mixes ${onlyKind}s with ${describe(level)}; give a dtype to convert them to`);
      }
    } else if (!isList(level) || level.length !== shape[depth]) {
      const expected = `${shape[depth]} elements along dim ${depth} of ${formatShape(shape)}`;
      fail('SHAPE', `the data is ragged: expected ${expected}, got ${describe(level)}`);
    } else {
      for (let index = 0; index < level.length; index++) visit(level[index], depth + 1);
    }
  };
  visit(data, 0);
  return values;
}

/** Such as a batch of images. An upload for each then costs less than joining them first. */
function isListOfLongRows(data: unknown, kind: string): data is HostArray[] {
  const shortestRow = 1024;
  if (!Array.isArray(data) || !isTypedArray(data[0]) || data[0].length < shortestRow) return false;
  const { length } = data[0];
  // Unlike `every`, this also visits an array's holes.
  return data.findIndex((row) => !isTypedArray(row) || kindOf(row) !== kind || row.length !== length) < 0;
}

export function toHostData(data: unknown, requested: DType | undefined): HostData {
  const { shape, suggested, source } = survey(data);
  const dtype = requested ?? suggested ?? fail('DTYPE', `no dtype matches ${source}; give one to convert to`);
  const isReady = (isFloat(dtype) ? source === 'Float32Array' : suggested === dtype) && source in dtypeOfArray;
  if (isReady && isListOfLongRows(data, source)) return { shape, dtype, pieces: data };
  if (isTypedArray(data)) {
    if (isReady) return { shape, dtype, pieces: [data as HostArray] };
    // Narrow integers are exact in float32, and float64 rounds there just once.
    if (isFloat(dtype) && !source.startsWith('Big') && (dtype === 'float32' || data.byteLength <= 2 * data.length)) {
      return { shape, dtype, pieces: [new Float32Array(data as ArrayLike<number>)] };
    }
  }
  const onlyKind = requested === undefined && ['boolean', 'bigint'].includes(source) ? source : undefined;
  return { shape, dtype, pieces: [flatten(data, shape, dtype, onlyKind)] };
}
