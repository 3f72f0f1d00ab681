// Tensors to JavaScript values.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { context } from '../context.js';
import type { HostArray } from '../native/binding.js';
import { arranged, narrowed } from './arrange.js';
import { checkTensor } from './checks.js';
import { type DType, isFloat, isHalf, sizeOf } from './dtype.js';
import { fail, formatShape, named, translateError } from './errors.js';
import { checkFitsHeap } from './heap.js';
import { allocateHost } from './host-data.js';
import { at, rowMajor } from './layout.js';
import { operation } from './scope.js';
import type { AnyTensor, Tensor } from './tensor.js';

export type DataOf<D extends DType> = D extends 'int32'
  ? Int32Array
  : D extends 'int64'
    ? BigInt64Array
    : D extends 'uint8' | 'bool'
      ? Uint8Array
      : Float32Array;
export type ElementOf<D extends DType> = D extends 'bool' ? boolean : D extends 'int64' ? bigint : number;
export type Nested<T> = T | Nested<T>[];

const afterReadTasks = new Set<() => void>();

/** Runs `task` once, when the program next waits for a device anyway. */
export function afterNextRead(task: () => void): void {
  afterReadTasks.add(task);
}

export function runAfterReadTasks(): void {
  if (afterReadTasks.size === 0 || context.recorder !== undefined) return;
  const tasks = [...afterReadTasks];
  afterReadTasks.clear();
  for (const task of tasks) task();
}

function readable(x: AnyTensor): AnyTensor {
  checkTensor(x, 'the tensor');
  const dtype = isHalf(x.dtype) ? 'float32' : x.dtype;
  return dtype === x.dtype && x.layout.isDenseIn(rowMajor(x.ndim)) ? x : arranged(x, dtype);
}

export function data<D extends DType>(x: Tensor<D>): DataOf<D> {
  return operation('data', () => {
    checkTensor(x, 'the tensor');
    const values = allocateHost(x.dtype, x.numel);
    const source = readable(x);
    source.storage.download(values, source.offset * sizeOf(source.dtype));
    runAfterReadTasks();
    return values as DataOf<D>;
  });
}

export function read<D extends DType>(x: Tensor<D>): Promise<DataOf<D>> {
  // At once, since a compiled function could not await a rejection.
  named('read', () => context.recorder?.refuseRead());
  return readLater(x);
}

async function readLater<D extends DType>(x: Tensor<D>): Promise<DataOf<D>> {
  named('read', () => checkTensor(x, 'the tensor'));
  // A promise that is already settled would starve I/O and signal handlers in a loop that awaits nothing else.
  if (x.device === 'cpu' || x.numel === 0) return nextTurn(named('read', () => data(x)));
  const HostType = allocateHost(x.dtype, 0).constructor as new (buffer: ArrayBuffer) => HostArray;
  const bytes = operation('read', () => {
    const source = readable(x);
    const size = sizeOf(source.dtype);
    return source.storage.downloadAsync(source.offset * size, source.numel * size);
  });
  const values = new HostType(await bytes.catch((error: unknown) => Promise.reject(translateError(error, 'read'))));
  runAfterReadTasks();
  return values as DataOf<D>;
}

/** What V8 takes for an array that has no elements, and for each that it has. */
const [arrayBytes, elementBytes] = [32, 8];

function nested<T>(x: AnyTensor, convert: (value: number | bigint) => T): Nested<T> {
  checkTensor(x, 'the tensor');
  let [arrays, bytes] = [1, 0];
  for (const size of x.sizes) {
    bytes += arrays * (arrayBytes + size * elementBytes);
    arrays *= size;
  }
  checkFitsHeap(Math.max(...x.sizes), bytes, () => `arrays of shape ${formatShape(x.shape)}`, 'use data()');
  const values: ArrayLike<number | bigint> = data(x);
  let next = 0;
  const build = (dim: number): Nested<T> =>
    dim < x.ndim ? Array.from({ length: at(x.sizes, dim) }, () => build(dim + 1)) : convert(at(values, next++));
  return build(0);
}

export function toArray<D extends DType>(x: Tensor<D>): Nested<ElementOf<D>> {
  return named('toArray', () => nested(x, (value) => (x.dtype === 'bool' ? value !== 0 : value) as ElementOf<D>));
}

export function toJSON(x: AnyTensor): Nested<number | boolean | string> {
  return named('toJSON', () =>
    nested(x, (value) => {
      if (typeof value === 'number') return x.dtype === 'bool' ? value !== 0 : value;
      return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    }),
  );
}

export function item<D extends DType>(x: Tensor<D>): ElementOf<D> {
  return named('item', () => {
    checkTensor(x, 'the tensor');
    if (x.numel !== 1) fail('SHAPE', `expected one element, got shape ${formatShape(x.shape)}`);
    const value = data(x)[0];
    return (x.dtype === 'bool' ? value !== 0 : value) as ElementOf<D>;
  });
}

const printedInFull = 1000;
const printedAtEachEnd = 3;

export function formatElement(value: number | bigint, dtype: DType, digits = isHalf(dtype) ? 5 : 7): string {
  if (dtype === 'bool') return String(value !== 0);
  if (!isFloat(dtype) || Number.isSafeInteger(value)) return String(value);
  return String(Number(Number(value).toPrecision(digits)));
}

/** Reads only the rows that it shows. */
function formatFrom(x: AnyTensor, dim: number, abridge: boolean): string {
  const formatRow = (row: AnyTensor): string[] =>
    Array.from<number | bigint>(data(row)).map((value) => formatElement(value, x.dtype));
  if (x.ndim === 0) return formatRow(x).join('');
  const isLast = dim === x.ndim - 1;
  const formatRange = (start: number, length: number): string[] =>
    isLast
      ? formatRow(narrowed(x, dim, start, length))
      : Array.from({ length }, (_, index) => formatFrom(narrowed(x, dim, start + index, 1), dim + 1, abridge));
  const size = at(x.shape, dim);
  const parts =
    abridge && size > 2 * printedAtEachEnd
      ? [...formatRange(0, printedAtEachEnd), '...', ...formatRange(size - printedAtEachEnd, printedAtEachEnd)]
      : formatRange(0, size);
  return `[${parts.join(isLast ? ', ' : `,\n${' '.repeat(dim + 1)}`)}]`;
}

/** What `console.log` shows. */
export function inspect(x: AnyTensor, depth: number | null = 0): string {
  const heading = `Tensor(${x.dtype}, ${formatShape(x.shape)}, ${x.device}${x.isDisposed ? ', disposed' : ''})`;
  if (x.isDisposed || x.numel === 0 || (depth ?? 0) < 0) return heading;
  const values = operation('inspect', () => formatFrom(x, 0, x.numel > printedInFull));
  return `${heading}${x.ndim > 1 ? '\n' : ' '}${values}`;
}
