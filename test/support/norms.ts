import { total } from '../reference/array.ts';

/** The relative L2 error, for whole networks, where no bound holds element by element. */
export function relativeError(actual: number[], expected: number[]): number {
  if (actual.length !== expected.length) throw new Error(`${actual.length} values, not ${expected.length}`);
  return Math.sqrt(total(expected.map((x, i) => (actual[i] - x) ** 2)) / total(expected.map((x) => x * x)));
}
