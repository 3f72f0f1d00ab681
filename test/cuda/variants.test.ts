import * as hc from 'halfcore';
import { beforeAll, describe, expect, test } from 'vitest';
import { buildProducts } from './build-products.ts';
import { type Card, simulate } from './simulate.ts';
import { CASES } from './workloads.js';

type Sections = ReturnType<typeof simulate>;

/** The kernels that were built for an architecture, and that no section launched. */
function unreached(architecture: string, sections: Sections): string[] {
  const launched = new Set(sections.flatMap(({ launches }) => launches.map(({ symbol }) => symbol)));
  const built = buildProducts().flatMap(({ kernels }) => kernels.filter((one) => one.architecture === architecture));
  expect(built.length).toBeGreaterThan(100);
  // CUB's empty kernel only tells it which architecture it was compiled for.
  return built.map(({ symbol }) => symbol).filter((symbol) => !launched.has(symbol) && !symbol.includes('EmptyKernel'));
}

/** Declares the test that the workloads give the CPU's results on the cards, and returns what they launched. */
function compareOn(...cards: Card[]): Sections {
  const sections: Sections = [];
  beforeAll(() => {
    sections.push(...cards.flatMap((card) => simulate('compare-with-cpu.js', { ...card, poison: true })));
  });
  test("give the CPU's results", () => {
    const compared = sections.filter(({ facts }) => facts.differences);
    expect(compared).toHaveLength(CASES.length * cards.length);
    expect(compared.flatMap(({ facts }) => facts.differences)).toEqual([]);
  });
  return sections;
}

describe('on sm_90, with the Hopper kernels on and off, the workloads', () => {
  const sections = compareOn({ profile: 'sm_90' }, { profile: 'sm_90', kernels: 'sm_80' });

  test('reach every kernel', () => {
    expect(unreached('90a', sections)).toEqual([]);
  });

  test('use clusters in each family, and split k', () => {
    const notes = sections.flatMap((section) => section.notes);
    for (const family of ['matmul', 'conv.forward', 'conv.data', 'conv.weight']) {
      expect(notes).toContainEqual(expect.stringMatching(`^${family}.wgmma.*cluster`));
    }
    for (const family of ['matmul', 'conv.weight']) {
      expect(notes).toContainEqual(expect.stringMatching(`^${family}.wgmma.*split`));
    }
  });
});

// Of the cards that run sm_80's code, this one has the least shared memory.
describe('on sm_86, the workloads', () => {
  const sections = compareOn({ profile: 'sm_86' });

  test('reach every kernel of sm_80', () => {
    expect(unreached('80', sections)).toEqual([]);
  });
});

describe('on sm_75, the workloads', () => {
  const sections = compareOn({ profile: 'sm_75' });

  test('reach every kernel but those of bfloat16 tensor cores, which it lacks', () => {
    const needsBFloat16 = /(gemmMma|peakLoop)ILNS_5DTypeE1E/;
    expect(unreached('75', sections).filter((symbol) => !needsBFloat16.test(symbol))).toEqual([]);
  });
});

describe.runIf(!process.env.HALFCORE_SIM && hc.devices().length > 1)("on this machine's GPU, the workloads", () => {
  compareOn({}, { kernels: 'sm_80' });
});
