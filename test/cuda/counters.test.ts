import { beforeAll, describe, expect, test } from 'vitest';
import { isMatrixKernel, simulate } from './simulate.ts';

const SECTOR_BYTES = 32;
const ACCESSES = ['globalLoad', 'globalStore'];

/** The least bytes that a design can move for each 16-bit element, forward and backward. */
const LEAST_BYTES = {
  'norm, add and ReLU': [8.1, 12.1],
  'norm and ReLU': [6, 10],
  'statistics in the epilogue': [4],
};

const total = (launches, ...names: string[]): number =>
  launches.reduce((sum, { counters }) => names.reduce((inner, name) => inner + counters[name], sum), 0);
const bytesOf = (launches) => total(launches, 'globalLoadBytes', 'globalStoreBytes');

function expectFullSectors(name: string, launches): void {
  for (const access of ACCESSES) {
    const [bytes, sectors] = ['Bytes', 'Sectors'].map((counter) => total(launches, access + counter));
    expect.soft(bytes, `${access} of ${name}`).toBeGreaterThanOrEqual(0.9 * SECTOR_BYTES * sectors);
  }
}

describe.each([
  { profile: 'sm_75', plans: 4 },
  { profile: 'sm_80', plans: 4 },
  { profile: 'sm_90', plans: 28 },
])('products of aligned shapes on $profile', ({ profile, plans }) => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('aligned-shapes.js', { profile });
    // Four layouts for each plan of halves and of float32, and three passes of seven convolutions.
    expect(sections).toHaveLength(4 * (plans + 2) + 3 * 7);
  });

  test('have no bank conflicts', () => {
    for (const { name, launches } of sections.filter((section) => section.name.startsWith('matrix'))) {
      const kernels = launches.filter(isMatrixKernel);
      expect(kernels, name).not.toEqual([]);
      // Tensor-core kernels have none at all. The float32 kernel stages its output, after its main loop, with some.
      const stores = name.includes('float32') ? [] : ['storeConflicts'];
      expect(total(kernels, 'loadConflicts', 'matrixLoadConflicts', 'asyncCopyConflicts', ...stores), name).toBe(0);
    }
  });

  test('use 90% of the sectors that they touch, in the loads and in the stores of every launch', () => {
    for (const { name, launches } of sections) {
      expect(bytesOf(launches), name).toBeGreaterThan(0);
      for (const launch of launches) expectFullSectors(`${launch.kernel} in ${name}`, [launch]);
    }
  });
});

describe.each([
  { profile: 'sm_80', tile: 'mma.128x64' },
  { profile: 'sm_90', tile: 'wgmma.128x64' },
])('a product on $tile that has an epilogue, or adds its own splits,', ({ profile, tile }) => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('epilogue-traffic.js', { profile }, [tile]);
    expect(sections.map(({ launches }) => launches.length)).toEqual([1, 1, 1]);
  });

  test('uses whole sectors, and has no bank conflicts', () => {
    for (const { name, launches } of sections) {
      expectFullSectors(name, launches);
      expect(total(launches, 'loadConflicts', 'storeConflicts'), name).toBe(0);
    }
  });

  test('moves the further bytes that its profile says', () => {
    const [plain, ...others] = sections;
    for (const { name, launches, facts } of others) {
      const reported = facts.bytes[0] - plain.facts.bytes[0];
      expect((bytesOf(launches) - bytesOf(plain.launches)) / reported, name).toBeCloseTo(1, 2);
    }
  });
});

describe.each([
  { profile: 'sm_75', multiprocessors: 40 },
  { profile: 'sm_90', multiprocessors: 132 },
])('norm kernels on $profile with $multiprocessors multiprocessors', (card) => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('norm-traffic.js', card);
    expect(sections).toHaveLength(10);
  });

  test('use 90% of the sectors that they touch', () => {
    for (const { name, launches } of sections) expectFullSectors(name, launches);
  });

  test('move no more than 1.1 times the least bytes', () => {
    for (const { name, launches, facts } of sections) {
      // What a convolution stores beyond its output counts against the norm.
      const products = launches.filter(isMatrixKernel);
      const ofEpilogue = products.length > 0 ? total(products, 'globalStoreBytes') - 2 * facts.elements : 0;
      const bytes = bytesOf(launches.filter((launch) => !isMatrixKernel(launch))) + ofEpilogue;
      const ratio = bytes / facts.elements / LEAST_BYTES[facts.design][facts.pass];
      expect.soft(ratio, name).toBeGreaterThan(0.99);
      expect.soft(ratio, name).toBeLessThanOrEqual(1.1);
    }
  });
});

test.each(['sm_75', 'sm_90'])('attention on %s has no bank conflicts', (profile) => {
  const sections = simulate('attention-counters.js', { profile });
  expect(sections).toHaveLength(3);
  for (const { name, launches } of sections) {
    const kernels = launches.filter(({ symbol }) => symbol.includes('MmaEngine'));
    expect(kernels, name).toHaveLength(3);
    expect(total(kernels, 'loadConflicts', 'matrixLoadConflicts', 'asyncCopyConflicts', 'storeConflicts'), name).toBe(
      0,
    );
  }
});

describe('on sm_90 with 132 multiprocessors', () => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('sample-traffic.js', { profile: 'sm_90', multiprocessors: 132 });
    expect(sections).toHaveLength(10);
  });

  test.each(['roiAlign', 'gridSample'])('%s uses 90% of the sectors that it touches, over both passes', (op) => {
    const launches = sections.flatMap((section) => (section.facts.op === op ? section.launches : []));
    expect(bytesOf(launches)).toBeGreaterThan(0);
    expect(bytesOf(launches)).toBeGreaterThanOrEqual(
      0.9 * SECTOR_BYTES * total(launches, 'globalLoadSectors', 'globalStoreSectors'),
    );
  });

  test('layer and group norm move no more than 1.1 times the bytes of two passes', () => {
    for (const { name, launches, facts } of sections.filter((section) => section.facts.op.endsWith('Norm'))) {
      expect
        .soft(bytesOf(launches) / facts.elements / LEAST_BYTES['norm and ReLU'][facts.pass], name)
        .toBeLessThanOrEqual(1.1);
    }
  });
});
