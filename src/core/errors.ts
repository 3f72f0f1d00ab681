import { types } from 'node:util';
import { context, swapOp } from '../context.js';
import { explainOtherCopy } from './copies.js';

export type ErrorCode =
  'SHAPE' | 'DTYPE' | 'DEVICE' | 'ARGUMENT' | 'DISPOSED' | 'AUTOGRAD' | 'OUT_OF_MEMORY' | 'FORMAT' | 'CUDA' | 'COMM';

/** Every error that halfcore throws. The message names the op, what it expected and what it got. */
export class HalfcoreError extends Error {
  override readonly name = 'HalfcoreError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function fail(code: ErrorCode, message: string): never {
  throw new HalfcoreError(code, context.op === undefined ? message : `${context.op}: ${message}`);
}

/** Emits a process warning at once. `process.emitWarning` waits for the event loop, which training may never reach. */
export function warn(message: string): void {
  const wasHeard = process.emit('warning', Object.assign(new Error(message), { name: 'HalfcoreWarning' }));
  // Jest's `process` is a copy without Node's listener, but its `emitWarning` reaches the real one.
  if (!wasHeard) process.emitWarning(message, 'HalfcoreWarning');
}

/** Unlike `instanceof`, true of errors from another realm, as Node's and the addon's are under Jest. */
export function isError(value: unknown): value is Error {
  return types.isNativeError(value) || value instanceof Error;
}

/** Turns the addon's errors into ours, and passes any other through. */
export function translateError(error: unknown, name = context.op): unknown {
  if (!(isError(error) && 'halfcoreCode' in error)) return error;
  return new HalfcoreError(error.halfcoreCode as ErrorCode, `${name}: ${error.message}`);
}

/** Runs `body` so that its errors carry `name`. With no name, as for a user's callback, each op inside names itself. */
export function renamed<T>(name: string | undefined, body: () => T): T {
  const outer = swapOp(name);
  try {
    return body();
  } catch (error) {
    throw translateError(error);
  } finally {
    swapOp(outer);
  }
}

/** As `renamed`, but an enclosing op keeps its name. */
export function named<T>(name: string, body: () => T): T {
  return renamed(context.op ?? name, body);
}

export function formatShape(shape: readonly number[]): string {
  return `[${shape.join(', ')}]`;
}

/** A short account of any value, for a message. It calls none of the value's methods. */
export function describe(value: unknown, depth = 0): string {
  if (typeof value === 'string') return `'${value.length > 80 ? `${value.slice(0, 80)}…` : value}'`;
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) {
    if (depth > 1 || value.length > 10) return `an array of ${value.length}`;
    return `[${Array.from(value, (element) => describe(element, depth + 1)).join(', ')}]`;
  }
  const className: unknown = Object.getPrototypeOf(value)?.constructor?.name;
  if (typeof className !== 'string' || className === 'Object') return 'an object';
  return [/^[AEIO]/.test(className) ? 'an' : 'a', className, explainOtherCopy(value) ?? []].flat().join(' ');
}

/** For a place that would otherwise pass over such an object in silence. */
export function refuseOtherCopy(value: object, what: () => string): void {
  if (explainOtherCopy(value) !== undefined) fail('ARGUMENT', `${what()} is ${describe(value)}`);
}
