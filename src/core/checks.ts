// Checks of what users pass. Each throws under the name of the op that is running.
import { types } from 'node:util';
import { type DType, dtypes, type FloatType, isFloat } from './dtype.js';
import { describe, type ErrorCode, fail, formatShape, named, renamed, warn } from './errors.js';
import { broadcastsTo, rowMajor, type Shape, sameNumbers } from './layout.js';
import { type AnyTensor, Tensor } from './tensor.js';

export function checkTensor(value: unknown, what: string): asserts value is AnyTensor {
  if (!Tensor.is(value)) fail('ARGUMENT', `expected ${what} to be a tensor, got ${describe(value)}`);
  if (value.isDisposed)
    fail('DISPOSED', `${what}, of shape ${formatShape(value.shape)}, is disposed${value.disposalHint}`);
}

export function checkFloat(value: unknown, what: string): asserts value is Tensor<FloatType> {
  checkTensor(value, what);
  if (!isFloat(value.dtype)) fail('DTYPE', `expected ${what} to be float16, bfloat16 or float32, got ${value.dtype}`);
}

export function checkNumeric(value: unknown, what: string): asserts value is AnyTensor {
  checkTensor(value, what);
  if (value.dtype === 'int64') {
    fail('DTYPE', `${what} is int64, which can only be stored, cast, compared and used as an index; use to('int32')`);
  }
}

export function checkDtypeOf(value: unknown, what: string, allowed: readonly DType[]): asserts value is AnyTensor {
  checkTensor(value, what);
  if (!allowed.includes(value.dtype))
    fail('DTYPE', `expected ${what} to be ${allowed.join(' or ')}, got ${value.dtype}`);
}

export function checkSameDevice(first: AnyTensor, ...others: (AnyTensor | number | undefined)[]): void {
  for (const other of others) {
    if (typeof other === 'object' && other.device !== first.device) {
      fail('DEVICE', `expected tensors on one device, got ${first.device} and ${other.device}`);
    }
  }
}

/** `expected` spells the dims, as in '[N, C, H, W]'. */
export function checkRank(x: AnyTensor, what: string, rank: number, expected: string): void {
  if (x.ndim !== rank) fail('SHAPE', `expected ${what} to be ${expected}, got ${formatShape(x.shape)}`);
}

export function checkShapeOf(x: AnyTensor, what: string, shape: Shape): void {
  if (!sameNumbers(x.sizes, shape)) {
    fail('SHAPE', `expected ${what} to have shape ${formatShape(shape)}, got ${formatShape(x.shape)}`);
  }
}

export function checkBroadcastsTo(x: AnyTensor, what: string, shape: Shape): void {
  if (!broadcastsTo(x.sizes, shape)) {
    fail('SHAPE', `expected ${what} to broadcast to ${formatShape(shape)}, got ${formatShape(x.shape)}`);
  }
}

/** Floats that go with `partner`, if given. */
export function checkOptionalFloats(value: unknown, what: string, shape: Shape, partner: AnyTensor): void {
  if (value === undefined) return;
  checkFloat(value, what);
  checkShapeOf(value, what, shape);
  checkSameDevice(partner, value);
}

export function checkOptionalVector(value: unknown, what: string, size: number, partner: AnyTensor): void {
  if (value !== undefined) checkOptionalFloats(value, what, [size], partner);
}

const noOptions = Object.freeze({});

/** Returns the options, or an empty set for none. */
export function checkOptions<T extends object>(
  options: T | undefined,
  known: readonly (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return noOptions;
  if (typeof options !== 'object' || options === null || Array.isArray(options) || options instanceof Tensor) {
    fail('ARGUMENT', `expected an options object with any of ${known.join(', ')}, got ${describe(options)}`);
  }
  for (const key in options) {
    if (!known.includes(key)) fail('ARGUMENT', `unknown option '${key}'; the options are ${known.join(', ')}`);
  }
  return options;
}

/** A last argument that may also come by name, as in `chunk(x, 2, 1)` and `chunk(x, 2, { dim: 1 })`. */
export type Nameable<Name extends string, T> = T | { readonly [Key in Name]?: T };

export function unnamed(argument: unknown, name: string): unknown {
  return isRecord(argument) ? checkOptions(argument, [name])[name] : argument;
}

function describeRange(low: number, high: number, unbounded: number): string {
  if (high >= unbounded) return low <= -unbounded ? '' : ` of at least ${low}`;
  return ` from ${low} to ${high}`;
}

/** Never NaN; infinite only if a bound is. */
export function checkNumber(value: unknown, what: string, low = -Number.MAX_VALUE, high = Number.MAX_VALUE): number {
  if (typeof value === 'number' && value >= low && value <= high) return value;
  const kind = high === Number.MAX_VALUE ? 'a finite number' : 'a number';
  const range = describeRange(low, high, Number.MAX_VALUE);
  return fail('ARGUMENT', `expected ${what} to be ${kind}${range}, got ${describe(value)}`);
}

export function checkInteger(
  value: unknown,
  what: string,
  low = Number.MIN_SAFE_INTEGER,
  high = Number.MAX_SAFE_INTEGER,
  code: ErrorCode = 'ARGUMENT',
): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= low && value <= high) return value + 0;
  const range = describeRange(low, high, Number.MAX_SAFE_INTEGER);
  return fail(code, `expected ${what} to be a whole number${range}, got ${describe(value)}`);
}

export function checkBoolean(value: unknown, what: string): boolean {
  if (typeof value === 'boolean') return value;
  return fail('ARGUMENT', `expected ${what} to be true or false, got ${describe(value)}`);
}

export function checkChoice<T>(value: unknown, what: string, choices: readonly T[], code: ErrorCode = 'ARGUMENT'): T {
  if (choices.includes(value as T)) return value as T;
  const list = choices.map((choice) => describe(choice)).join(', ');
  return fail(code, `expected ${what} to be one of ${list}, got ${describe(value)}`);
}

export function checkDtype(value: unknown): DType {
  return checkChoice(value, 'the dtype', dtypes, 'DTYPE');
}

export function checkFunction(value: unknown, what: string): void {
  if (typeof value !== 'function') fail('ARGUMENT', `expected ${what} to be a function, got ${describe(value)}`);
}

export function checkArray(value: unknown, what: string, code: ErrorCode = 'ARGUMENT'): asserts value is unknown[] {
  if (!Array.isArray(value)) fail(code, `expected ${what} to be an array, got ${describe(value)}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // Any realm's Object.prototype has none of its own.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function checkRecord(value: unknown, what: string): asserts value is Record<string, unknown> {
  if (!isRecord(value)) fail('ARGUMENT', `expected ${what} to be a plain object, got ${describe(value)}`);
}

/** Returns a copy. `lowest` is -1 where that stands for a size to be worked out. */
export function checkShape(value: unknown, lowest = 0): number[] {
  checkArray(value, 'the shape', 'SHAPE');
  rowMajor(value.length);
  return Array.from(value, (size) => {
    if (typeof size === 'number' && Number.isSafeInteger(size) && size >= lowest) return size + 0;
    return fail('SHAPE', `expected a shape of whole numbers, none below ${lowest}, got ${describe(value)}`);
  });
}

/** Returns the dim counted from the front. `rank` is given where a dim is being added. */
export function checkDim(dim: unknown, x: AnyTensor, rank = x.ndim): number {
  const bound = Math.max(rank, 1);
  if (typeof dim === 'number' && Number.isInteger(dim) && dim >= -bound && dim < bound) return (dim + bound) % bound;
  const range = `from ${-bound} to ${bound - 1}`;
  return fail('SHAPE', `expected a dim ${range} for shape ${formatShape(x.shape)}, got ${describe(dim)}`);
}

/** As `checkDim`, for ops that a 0-d tensor cannot take. */
export function checkRealDim(dim: unknown, x: AnyTensor): number {
  if (x.ndim === 0) fail('SHAPE', `a tensor of shape [] has no dim ${describe(dim)}`);
  return checkDim(dim, x);
}

/** One dim or several, with none twice. */
export function checkDims(dims: unknown, x: AnyTensor): number[] {
  const checked = Array.from(Array.isArray(dims) ? dims : [dims], (dim) => checkDim(dim, x));
  if (new Set(checked).size < checked.length) fail('SHAPE', `a dim appears twice in ${describe(dims)}`);
  return x.ndim === 0 ? [] : checked;
}

const reportedGenerators = new WeakSet<object>();
const warnedOfGenerators = new Set<string>();

/** Once for each `name`, and only for the innermost call that a generator is returned through. */
export function warnOfGenerator(name: string, result: unknown): void {
  if (typeof result !== 'object' || Tensor.is(result) || !types.isGeneratorObject(result)) return;
  const isNews = !reportedGenerators.has(result) && !warnedOfGenerators.has(name);
  reportedGenerators.add(result);
  if (!isNews) return;
  warnedOfGenerators.add(name);
  warn(
    `${name}: the function returned a generator, whose body runs only later, so ${name} has no effect on it. ` +
      `Call ${name} inside the generator, between its yields.`,
  );
}

/** Calls a user's function on behalf of `name`, whose state would be gone before a promise settled. */
export function runSynchronous<T>(name: string, fn: () => T): T {
  if (typeof fn !== 'function') named(name, () => checkFunction(fn, 'the argument'));
  const result = renamed(undefined, fn);
  warnOfGenerator(name, result);
  if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return result;
  // The throw below reports the mistake; what the abandoned function then trips over would only hide it.
  if (types.isPromise(result)) result.catch(() => {});
  return named(name, () => fail('ARGUMENT', 'expected a synchronous function, but it returned a promise'));
}
