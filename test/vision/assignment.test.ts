import fc from 'fast-check';
import { cheapestAssignment } from 'halfcore/vision';
import { expect, test } from 'vitest';

/** By trying every way, for no more rows than columns. */
function leastCost([row, ...rest]: number[][], taken: number[] = []): number {
  if (row === undefined) return 0;
  return Math.min(
    ...row.map((cost, column) => (taken.includes(column) ? Infinity : cost + leastCost(rest, [...taken, column]))),
  );
}

test('the assignment is the cheapest, with ties, negative costs, and more rows than columns', () => {
  const side = fc.integer({ min: 1, max: 6 });
  const costs = fc.array(fc.integer({ min: -5, max: 9 }), { minLength: 36, maxLength: 36 });
  const property = fc.property(side, side, costs, (rows, columns, table) => {
    const costOf = (row: number, column: number) => table[6 * row + column];
    const found = cheapestAssignment(rows, columns, costOf);
    const [few, many] = [Math.min(rows, columns), Math.max(rows, columns)];
    expect(new Set(found.filter((column) => column >= 0)).size).toBe(few);
    const wide = Array.from({ length: few }, (_, a) =>
      Array.from({ length: many }, (_, b) => (rows > columns ? costOf(b, a) : costOf(a, b))),
    );
    expect(found.reduce((sum, column, row) => sum + (column < 0 ? 0 : costOf(row, column)), 0)).toBe(leastCost(wide));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('costs that are not finite still give each row a column', () => {
  expect(cheapestAssignment(3, 3, () => Number.NaN).sort()).toEqual([0, 1, 2]);
  expect(cheapestAssignment(0, 3, () => 0)).toEqual([]);
});
