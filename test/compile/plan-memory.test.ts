import { expect, test } from 'vitest';
import { planMemory } from '../../dist/compile/plan-memory.js';
import { Random } from '../support/random.ts';
import { times } from './oracle.ts';

const lifetime = (bytes: number, first: number, last: number) => ({ slot: { bytes }, first, last });

test.each([40, 3000])('no two of %i slots share memory while both are alive', (count) => {
  const random = new Random(`${count} slots`);
  const lifetimes = times(count, () => {
    const first = random.integer(0, count);
    return lifetime(Math.ceil(2 ** random.uniform(0, 16)), first, first + Math.floor(2 ** random.uniform(-1, 7)));
  });
  const { arenaBytes, offsets } = planMemory(lifetimes);
  const placed = lifetimes.map((each) => ({ ...each, start: offsets.get(each.slot) }));
  const collides = (a, b) =>
    a.first <= b.last && b.first <= a.last && a.start < b.start + b.slot.bytes && b.start < a.start + a.slot.bytes;
  expect(placed.filter((a) => placed.some((b) => a !== b && collides(a, b)))).toEqual([]);
  expect(placed.filter(({ start, slot }) => start % 256 !== 0 || start + slot.bytes > arenaBytes)).toEqual([]);
});

test('a chain takes the room of its largest neighbouring pair', () => {
  const sizes = [4, 16, 8, 12, 2].map((kibibytes) => 1024 * kibibytes);
  expect(planMemory(sizes.map((bytes, step) => lifetime(bytes, step, step + 1))).arenaBytes).toBe(24 * 1024);
});
