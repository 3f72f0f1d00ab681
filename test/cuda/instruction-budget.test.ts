// At an H100's 3 TB/s, a kernel has about 30 instructions for each 16-bit element that it reads and writes. These are
// counts of PTX, whose moves and conversions the assembler partly removes.
import { beforeAll, expect, test } from 'vitest';
import { simulate } from './simulate.ts';

const WARP = 32;
/** A section's name, the most instructions for each element, and the most bytes that it may load for each. */
const BUDGETS = [
  [/^(bias|gate) on/, 31, 4.1],
  [/^sum over (pixels|96)/, 14, 2.1],
  [/^sum over (90|21)/, 54, 2.1],
  [/^max over/, 36, 2.1],
  [/^sigmoid.*forward/, 36, 2.1],
  [/^sigmoid.*backward/, 47, 4.1],
  [/^(softmax|cross entropy).*forward/, 60, 2.4],
  [/^softmax.*backward/, 80, 4.1],
  [/^cross entropy.*backward/, 71, 2.5],
  [/^max pool/, 31, 4.5],
  [/^average pool/, 12, 2.1],
  [/^nearest/, 30, 2.1],
  [/^depthwise 3×3, forward/, 30, 3.4],
  [/^depthwise 3×3, backward/, 66, 8.6],
  [/^depthwise 5×5, forward/, 56, 5],
  [/^depthwise 5×5, backward/, 122, 11.4],
  [/^focal loss/, 113, 7.4],
  [/^indexSelect, forward/, 17, 2.1],
  [/^indexSelect, backward/, 71, 13],
  [/^eval-mode norm/, 13, 2.1],
  [/^a product 36 wide/, 43, 2.8],
  [/^a product 819 wide/, 36, 1.9],
] as const;

let sections: ReturnType<typeof simulate>;
beforeAll(() => {
  sections = simulate('instruction-budget.js', { profile: 'sm_90', multiprocessors: 4 });
});

test.each(BUDGETS)(
  '%s takes at most %i instructions, and loads at most %d bytes, for each element',
  (pattern, instructions, bytes) => {
    const matching = sections.filter(({ name }) => pattern.test(name));
    expect(matching).not.toEqual([]);
    for (const { name, facts, launches } of matching) {
      const each = (counter: string) =>
        launches.reduce((sum, { counters }) => sum + counters[counter], 0) / Math.max(facts.inputs, facts.outputs);
      expect.soft(WARP * each('instructions'), name).toBeGreaterThan(1);
      expect.soft(WARP * each('instructions'), name).toBeLessThanOrEqual(instructions);
      expect.soft(each('globalLoadBytes'), name).toBeLessThanOrEqual(bytes);
    }
  },
);

test("an eval-mode norm is one launch, and a depthwise convolution takes its norm's moments", () => {
  const kernelsOf = (wanted: string) =>
    sections.find(({ name }) => name === wanted).launches.map(({ kernel }) => kernel);
  expect(kernelsOf('eval-mode norm, forward')).toHaveLength(1);
  const { launches, facts } = sections.find(({ name }) => name === 'a norm after a depthwise filter, forward');
  const readers = launches.filter(({ counters }) => counters.globalLoadBytes >= 2 * facts.outputs);
  expect(readers.map(({ kernel }) => kernel.match(/filterSlides|normaliseRows/)?.[0])).toEqual([
    'filterSlides',
    'normaliseRows',
  ]);
});

test.each([
  [4, 0.45, 0.44],
  [8, 1, 0.94],
  [16, 1, 1],
  [32, 0.5, 0.42],
])('groups of %i use %d of their multiplies forward, and %d backward', (size, ...shares) => {
  for (const [index, pass] of ['forward', 'backward'].entries()) {
    const { facts, launches } = sections.find(({ name }) => name === `groups of ${size}, ${pass}`);
    const issued = launches.reduce((sum, { counters }) => sum + counters.matrixFlops, 0);
    const share = ((index + 1) * 2 * 9 * size * facts.outputs) / issued;
    expect(share, pass).toBeGreaterThanOrEqual(shares[index]);
    expect(share, pass).toBeLessThanOrEqual(1);
  }
});
