import * as hc from 'halfcore';
import { expect } from 'vitest';
import { eachIndex, Nd } from '../reference/array.ts';
import { isFloat, roundoff, roundTo } from '../reference/rounding.ts';
import { type AnyTensor, values } from './tensors.ts';

/** How far the unrounded result may be from an element's float64 value. */
export type Slack = (expected: number, position: number) => number;

export const EXACT: Slack = () => 0;

/** Float32 arithmetic on values of order one: a few roundings for the formula, and two for each term of a sum. */
export function float32Slack(terms = 0): Slack {
  return (expected) => roundoff('float32') * (8 * (Math.abs(expected) + 1) + 2 * terms);
}

export function relativeSlack(share: number): Slack {
  return (expected) => share * Math.abs(expected);
}

/** Whether `actual` is one rounding to `dtype` of something within `slack` of `expected`. */
export function agrees(actual: number, expected: number, dtype: string, slack: number): boolean {
  if (!isFloat(dtype) || !Number.isFinite(expected)) return actual === expected || Object.is(actual, expected);
  return actual >= roundTo(expected - slack, dtype) && actual <= roundTo(expected + slack, dtype);
}

/** Compares element by element, and reports how many differ and where the first few are. */
export function expectArray(actual: AnyTensor | null, expected: Nd, slack: Slack, label = 'result'): void {
  expect(actual, label).toBeInstanceOf(hc.Tensor);
  const { shape, dtype } = actual;
  expect([...shape], `shape of ${label}`).toEqual(expected.shape);
  const got = values(actual);
  const faults: string[] = [];
  eachIndex(expected.shape, (index, i) => {
    const wanted = expected.data[i];
    if (!agrees(got[i], wanted, dtype, slack(wanted, i))) faults.push(`[${index}] is ${got[i]}, not ${wanted}`);
  });
  if (faults.length === 0) return;
  expect.fail(`${label}: ${faults.length} of ${got.length} ${dtype} values differ\n${faults.slice(0, 6).join('\n')}`);
}

/** Compares with a number or a list in row-major order, each rounded to the tensor's dtype. */
export function expectValues(actual: AnyTensor | null, expected: number | number[], slack: Slack = EXACT): void {
  expect(actual).toBeInstanceOf(hc.Tensor);
  expectArray(actual, new Nd([...actual.shape], [expected].flat()), slack);
}

export function expectSameBits(a: AnyTensor, b: AnyTensor, label = 'tensors'): void {
  expect({ dtype: a.dtype, shape: [...a.shape] }, label).toEqual({ dtype: b.dtype, shape: [...b.shape] });
  const [first, second] = [a, b].map((tensor) => Buffer.from(tensor.data().buffer));
  expect(first.equals(second), `${label} hold the same bits`).toBe(true);
}

function checkError(error: unknown, code: string | undefined, mentions: (string | RegExp)[]): void {
  expect(error, `expected a HalfcoreError with code ${code ?? 'of any kind'}`).toBeInstanceOf(hc.HalfcoreError);
  if (code) expect(error.code, error.message).toBe(code);
  for (const mention of mentions) expect(error.message).toMatch(mention);
}

/** Checks that `work` throws a HalfcoreError with this code, whose message has each of `mentions`. */
export function expectError(work: () => unknown, code?: string, ...mentions: (string | RegExp)[]): void {
  let thrown: unknown;
  try {
    work();
  } catch (error) {
    thrown = error;
  }
  checkError(thrown, code, mentions);
}

export async function expectRejection(work: Promise<unknown>, code?: string, ...mentions: (string | RegExp)[]) {
  const thrown = await work.then(
    () => undefined,
    (error) => error,
  );
  checkError(thrown, code, mentions);
}
